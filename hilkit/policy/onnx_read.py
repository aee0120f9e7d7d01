"""Reads an ONNX graph into a network by running it on one row of symbols.

A tensor is a numpy array: of numbers where it is constant, and of `Sum` objects where it depends on
the inputs. Operators that only move elements about therefore need nothing beyond numpy.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from hilkit.errors import InputError
from hilkit.policy.network import Activation, Network
from hilkit.policy.onnx_check import Signature
from hilkit.policy.onnx_write import UNARY_OPERATORS
from hilkit.policy.symbolic import MAX_LINKS, Sum, Tracer
from hilkit.state import ACTIONS, OBSERVATIONS, Array

Operator = Callable[..., Any]  # takes a node's inputs by position and its attributes by name


def read_network(model: ModelProto, signature: Signature) -> Network:
    """The network that a graph computes, or an InputError that names what stands in the way."""
    tracer = Tracer(signature.states)
    operators = _MOVES | _Arithmetic(tracer).operators()
    nodes = _needed_nodes(model, {signature.action, signature.next_state})
    if unsupported := sorted(set(map(_operator_name, nodes)) - operators.keys()):
        raise InputError(f"it uses the unsupported operator {', '.join(unsupported)[:200]}")

    values: dict[str, Any] = {item.name: numpy_helper.to_array(item) for item in model.graph.initializer}
    values[signature.obs] = np.array([tracer.inputs[: len(OBSERVATIONS)]], object)
    values[signature.last_action] = np.array([tracer.inputs[len(OBSERVATIONS) :]], object)
    values[signature.state] = np.array([tracer.state], object)
    read = {name for node in nodes for name in node.input}
    for node in nodes:
        try:
            inputs = [values[name] if name else None for name in node.input]
            # Whoever runs a network clips its outputs, so the graph's own last clip would be a wasted node.
            if (
                node.output == [signature.action]
                and signature.action not in read
                and _unit_clip(node, inputs)
            ):
                results = inputs[:1]
            else:
                results = _run(operators[_operator_name(node)], node, inputs)
            values.update(zip(node.output, results, strict=False))
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise InputError(f"its operator {node.op_type} is unsupported as used: {error}") from None

    def row(name: str, width: int) -> list[Sum]:
        if name and values[name].shape != (1, width):
            raise InputError(f"{name[:60]!r} does not come out with shape [N, {width}]")
        return [Sum.of(value) for value in values[name][0]] if name else []

    return tracer.build(row(signature.action, len(ACTIONS)), row(signature.next_state, signature.states))


def _needed_nodes(model: ModelProto, needed: set[str]) -> list[NodeProto]:
    """The nodes behind these outputs, so that a critic's head in the same file does no harm."""
    nodes = []
    for node in reversed(model.graph.node):
        if any(name and name in needed for name in node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1]


def _operator_name(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _unit_clip(node: NodeProto, inputs: list[Any]) -> bool:
    return node.op_type == "Clip" and [np.ravel(bound).tolist() for bound in inputs[1:]] == [[-1], [1]]


def _run(operator: Operator, node: NodeProto, inputs: list[Any]) -> list[Any]:
    attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    result = operator(*inputs, **attributes)
    results = [np.asarray(part) for part in (result if isinstance(result, list) else [result])]
    if any(part.size > 4 * MAX_LINKS for part in results):
        raise ValueError("its result is too large")
    return results


def _constant(**attributes: Any) -> Array:
    (value,) = attributes.values()
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.array(value)


def _cast(data: Array, to: int, **_: Any) -> Array:
    if data.dtype != object:
        return data.astype(helper.tensor_dtype_to_np_dtype(to))
    if to not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        raise ValueError("a signal may only be cast to float or double")
    return data


def _slice(data: Array, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Array:
    index = [slice(None)] * data.ndim
    for at, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(int(starts[at]), int(ends[at]), 1 if steps is None else int(steps[at]))
    return data[tuple(index)]


def _split(data: Array, split: Any = None, axis: int = 0, num_outputs: int = 1) -> list[Array]:
    sizes = [math.ceil(data.shape[axis] / num_outputs)] * num_outputs if split is None else split
    return np.split(data, np.cumsum(sizes)[:-1], axis)


def _reshape(data: Array, shape: Array, allowzero: int = 0) -> Array:
    return data.reshape([size or data.shape[axis] for axis, size in enumerate(shape.tolist())])


_MOVES: dict[str, Operator] = {
    "Cast": _cast,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Constant": _constant,
    "Flatten": lambda data, axis=1: data.reshape(math.prod(data.shape[:axis]), -1),
    "Gather": lambda data, indices, axis=0: np.take(data, indices, axis),
    "Identity": lambda data: data,
    "Reshape": _reshape,
    "Shape": lambda data, start=0, end=None: np.array(data.shape[start:end], np.int64),
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda data, axes=None: np.squeeze(data, None if axes is None else tuple(axes)),
    "Transpose": lambda data, perm=None: np.transpose(data, perm),
    "Unsqueeze": lambda data, axes: np.expand_dims(data, tuple(np.ravel(axes))),
}


def _each(function: Callable[..., Sum], *tensors: Any) -> Any:
    """Apply a function of sums to each element, with broadcasting."""
    return np.frompyfunc(lambda *values: function(*map(Sum.of, values)), len(tensors), 1)(*tensors)


def _numbers(tensor: Any, role: str) -> Array:
    if np.asarray(tensor).dtype == object:
        raise ValueError(f"{role} must be constant")
    return np.asarray(tensor, float)


class _Arithmetic:
    """The operators that compute. Parameters are named as ONNX names the attributes."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer

    def operators(self) -> dict[str, Operator]:
        return {
            "Add": self.add,
            "BatchNormalization": self.normalize,
            "Clip": self.clip,
            "Div": lambda first, second: self.multiply(first, self._reciprocal(second)),
            "Gemm": self.gemm,
            "LeakyRelu": self.leaky_relu,
            "MatMul": self.matmul,
            "Max": lambda data, bound: self.clip(data, bound, None),
            "Min": lambda data, bound: self.clip(data, None, bound),
            "Mul": self.multiply,
            "Neg": lambda data: self.multiply(data, -1.0),
            "Sqrt": lambda data: np.sqrt(_numbers(data, "its argument")),
            "Sub": partial(self.add, sign=-1.0),
            "ai.onnx.ml.Scaler": lambda data, offset, scale: self.multiply(self.add(data, offset, -1), scale),
            **{name: partial(self.activate, kind) for kind, name in UNARY_OPERATORS.items()},
        }

    def add(self, first: Any, second: Any, sign: float = 1.0) -> Any:
        if _constants(first, second):
            return first + second if sign > 0 else first - second
        return _each(lambda a, b: self._tracer.combine([(a, 1.0), (b, sign)]), first, second)

    def multiply(self, first: Any, second: Any) -> Any:
        return first * second if _constants(first, second) else _each(self._tracer.multiply, first, second)

    def activate(self, activation: Activation, data: Any) -> Any:
        return _each(lambda value: self._tracer.activate(value, activation), data)

    def leaky_relu(self, data: Array, alpha: float = 0.01) -> Any:
        data = _each(self._tracer.settle, data)
        positive = self.activate(Activation.RELU, data)
        return self.add(self.multiply(positive, 1 - alpha), self.multiply(data, alpha))

    def clip(self, data: Array, min: Any = None, max: Any = None) -> Any:
        low = _numbers(-math.inf if min is None else min, "the lower bound")
        high = _numbers(math.inf if max is None else max, "the upper bound")
        if _constants(data):
            return np.clip(data, low, high)
        return np.frompyfunc(lambda value, *bounds: self._tracer.clip(Sum.of(value), *bounds), 3, 1)(
            data, low, high
        )

    def normalize(
        self, data: Array, scale: Array, bias: Array, mean: Array, variance: Array, **attributes: Any
    ) -> Any:
        if data.ndim != 2 or attributes.get("training_mode"):
            raise ValueError("only inference on rows is supported")
        factor = scale / np.sqrt(_numbers(variance, "the variance") + attributes.get("epsilon", 1e-5))
        return self.add(self.multiply(self.add(data, mean, -1.0), factor), bias)

    def matmul(self, first: Array, second: Array) -> Any:
        if _constants(first, second):
            return first @ second
        if _constants(first) and first.ndim == 2 and second.ndim <= 2:  # weights times a column
            return self.matmul(second.T, first.T).T
        matrix = _numbers(second, "one factor")
        if matrix.ndim != 2:
            raise ValueError("the weights must be a matrix")
        result = []
        for row in _each(self._tracer.settle, first).reshape(-1, first.shape[-1]):
            for column in matrix.T:
                used = np.flatnonzero(column)
                result.append(self._tracer.combine(zip(row[used], column[used].tolist(), strict=True)))
        return np.array(result, object).reshape(*first.shape[:-1], matrix.shape[1])

    def gemm(self, first: Array, second: Array, bias: Array | None = None, **attributes: Any) -> Any:
        product = self.matmul(
            first.T if attributes.get("transA") else first, second.T if attributes.get("transB") else second
        )
        if (alpha := attributes.get("alpha", 1.0)) != 1:
            product = self.multiply(product, alpha)
        return (
            product if bias is None else self.add(product, self.multiply(bias, attributes.get("beta", 1.0)))
        )

    @staticmethod
    def _reciprocal(divisor: Array) -> Array:
        if divisor.dtype.kind in "iu" or not np.all(_numbers(divisor, "the divisor")):
            raise ValueError("the divisor is zero or an integer")
        return 1 / divisor.astype(float)


def _constants(*tensors: Any) -> bool:
    return all(np.asarray(tensor).dtype != object for tensor in tensors)
