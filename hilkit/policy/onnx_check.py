"""Parses an ONNX file and checks it against the policy contract."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from google.protobuf.message import DecodeError, Message  # type: ignore[import-untyped]
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from hilkit.errors import InputError
from hilkit.state import ACTIONS, OBSERVATIONS

MAX_STATES = 4096
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Signature:
    """A graph's names for the contract's signals, empty for those that it lacks."""

    obs: str
    last_action: str
    state: str
    action: str
    next_state: str
    states: int
    single: bool  # whether the batch size is fixed at 1
    loops: bool  # whether it has a Loop, the one operator that may never end


def parse(content: bytes) -> ModelProto:
    if not content:
        raise InputError("the file is empty")
    if content.startswith(_LFS_POINTER):
        raise InputError("it is a Git LFS pointer, not the file: run `git lfs pull`")
    model = ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        model.Clear()
    if not model.graph.output or not model.opset_import:
        raise InputError("it is not an ONNX file, or is cut short")
    return model


def check_weights(model: ModelProto) -> None:
    """Refuse weights that are in other files or are not finite."""
    for part in _parts(model):
        if isinstance(part, TensorProto):
            name, values = part.name, _tensor_values(part)
        elif isinstance(part, AttributeProto):
            name, values = part.name, np.array(part.floats or part.f)
        else:
            continue
        # A lone infinity is how exporters write the open side of a Clip.
        if (
            values.dtype.kind == "f"
            and (np.isnan(values) if values.size == 1 else ~np.isfinite(values)).any()
        ):
            raise InputError(f"its weights {name[:60]!r} hold NaN or infinity")


def _parts(message: Message) -> Iterator[Message]:
    """Every message inside one, at any depth: subgraphs and functions hold tensors too."""
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield part
                yield from _parts(part)


def _tensor_values(tensor: TensorProto) -> np.ndarray:
    if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
        raise InputError("its weights are external data: save it as one file (PyTorch: external_data=False)")
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"its tensor {tensor.name[:60]!r} is damaged") from None


def mend_column_output(model: ModelProto) -> bool:
    """skl2onnx ends a regressor by reshaping all its outputs into one column. Make that rows of actions."""
    graph = model.graph
    last = next((node for node in reversed(graph.node) if node.op_type not in ("Identity", "Cast")), None)
    if model.producer_name != "skl2onnx" or not last or last.op_type != "Reshape":
        return False
    for tensor in graph.initializer:
        if tensor.name in last.input[1:] and numpy_helper.to_array(tensor).tolist() == [-1, 1]:
            tensor.CopyFrom(numpy_helper.from_array(np.array([-1, len(ACTIONS)], np.int64), tensor.name))
            graph.output[0].type.tensor_type.ClearField("shape")
            return True
    return False


def signature_of(model: ModelProto) -> Signature:
    """Check the inputs and outputs. A lone input or output may have any name."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = _by_role([item for item in model.graph.input if item.name not in constants], "obs")
    outputs = _by_role(list(model.graph.output), "action")
    unknown = [name for name in inputs if name not in ("obs", "last_action", "state")]
    if unknown or "obs" not in inputs:
        found = ", ".join(map(repr, inputs))[:80] or "none"
        raise InputError(f"its inputs are {found}, not `obs` with optional `last_action` and `state`")
    if "action" not in outputs:
        raise InputError(f"its outputs are {', '.join(map(repr, outputs))[:80]}, and none is `action`")
    if ("state" in inputs) != ("next_state" in outputs):
        raise InputError("it must have both an input `state` and an output `next_state`, or neither")

    states = (_shape(inputs["state"]) or [0])[-1] if "state" in inputs else 0
    if "state" in inputs and not 0 < states <= MAX_STATES:
        raise InputError(f"its input `state` must have shape [N, k] with a fixed k of 1 to {MAX_STATES}")
    widths = {
        "obs": len(OBSERVATIONS),
        "last_action": len(ACTIONS),
        "state": states,
        "action": len(ACTIONS),
        "next_state": states,
    }
    signals = inputs | {role: outputs[role] for role in ("action", "next_state") if role in outputs}
    for role, signal in signals.items():
        _check_signal(signal, widths[role])
    names = {role: signals[role].name if role in signals else "" for role in widths}
    single = any(_shape(signal)[:1] == [1] for signal in signals.values())
    loops = any(isinstance(part, NodeProto) and part.op_type == "Loop" for part in _parts(model))
    return Signature(**names, states=states, single=single, loops=loops)


def _by_role(signals: list[ValueInfoProto], lone: str) -> dict[str, ValueInfoProto]:
    return {lone: signals[0]} if len(signals) == 1 else {signal.name: signal for signal in signals}


def _shape(signal: ValueInfoProto) -> list[int]:
    """With 0 for a size that is left open."""
    return [max(0, size.dim_value) for size in signal.type.tensor_type.shape.dim]


def _check_signal(signal: ValueInfoProto, width: int) -> None:
    if signal.type.tensor_type.elem_type != TensorProto.FLOAT:
        raise InputError(f"{signal.name[:60]!r} is not float32")
    shape = _shape(signal)
    if shape and (len(shape) != 2 or shape[0] > 1 or shape[1] not in (0, width)):
        shown = ", ".join(str(size or "N") for size in shape)
        raise InputError(f"{signal.name[:60]!r} has shape [{shown}], not [N, {width}]")
