"""A numba type for one value in each of `LANES` helicopters, held in vector registers.

Lanes take Python's arithmetic and comparison operators, and a plain number beside them counts for every
lane. Each function here takes plain numbers too, so one source serves a single helicopter and a block of
them, in either precision. Spelling the vectors out, instead of hoping that LLVM vectorises a loop, keeps
a helicopter's state in registers across the physics steps.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from hilkit.state import Array

LANES = 32
Value: TypeAlias = Any  # lanes or a plain number

_CACHE_LINE = 64
_INDEX = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Lanes({element})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def empty_blocks(blocks: int, rows: int, dtype: DTypeLike) -> Array:
    """Zeros of shape [blocks, rows, LANES], aligned so that no load straddles two cache lines."""
    size = blocks * rows * LANES * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(blocks, rows, LANES)


def to_blocks(table: Array, dtype: DTypeLike) -> Array:
    """A table [N, rows] as blocks. Spare lanes repeat its last row."""
    count, rows = table.shape
    blocks = empty_blocks(-(-count // LANES), rows, dtype)
    whole = count // LANES
    blocks[:whole] = table[: whole * LANES].reshape(whole, LANES, rows).transpose(0, 2, 1)
    blocks[whole:] = table[np.minimum(np.arange(whole * LANES, (whole + 1) * LANES), count - 1)].T
    return blocks


def from_blocks(blocks: Array, count: int) -> Array:
    """The first `count` lanes of blocks, as a new table [count, rows]."""
    return blocks.transpose(0, 2, 1).copy().reshape(len(blocks) * LANES, blocks.shape[1])[:count]


def _element(kind: Any) -> Any:
    return kind.element if isinstance(kind, Lanes) else kind


def _common(*kinds: Any) -> Any:
    """The type that operands are brought to: that of the first lanes among them, or else float64."""
    return next((kind for kind in kinds if isinstance(kind, Lanes)), types.float64)


def _bring(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Convert a value, spreading a plain number over the lanes."""
    if source == target or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    vector = context.get_value_type(target)
    if isinstance(source, Lanes):
        if isinstance(source.element, types.Integer):  # only ever small enough to pass as signed
            return builder.sitofp(value, vector)
        widening = target.element.bitwidth > source.element.bitwidth
        return (builder.fpext if widening else builder.fptrunc)(value, vector)
    scalar = context.cast(builder, value, source, target.element)
    first = builder.insert_element(vector(ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    common = _common(*kinds)
    return [_bring(context, builder, value, kind, common) for kind, value in zip(kinds, values, strict=True)]


def _define(operation: Any, on_floats: str | None, on_integers: str | None = None) -> None:
    """Give lanes a binary operator, by the names of LLVM's instructions or by a comparison's sign."""
    compares = on_floats is not None and not on_floats.isalpha()

    def result(first: Any, second: Any) -> Any:
        common = _common(first, second)
        if not isinstance(common, Lanes):
            return None
        return Lanes(types.boolean) if compares else common

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values)
        if compares:
            return builder.fcmp_ordered(on_floats, *operands)
        is_float = isinstance(_common(*signature.args).element, types.Float)
        return getattr(builder, str(on_floats if is_float else on_integers))(*operands)

    type_callable(operation)(lambda context: result)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *pair)(emit)


for _name, *_instructions in (
    ("add", "fadd", "add"),
    ("sub", "fsub", "sub"),
    ("mul", "fmul", "mul"),
    ("truediv", "fdiv", None),
    ("and", None, "and_"),
    ("or", None, "or_"),
    ("xor", None, "xor"),
    ("lshift", None, "shl"),
    ("rshift", None, "lshr"),
):
    _define(getattr(operator, f"__{_name}__"), *_instructions)
    _define(getattr(operator, f"__i{_name}__"), *_instructions)
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _define(getattr(operator, _name), _sign)


def _call(builder: Any, name: str, value: Any) -> Any:
    """Call one of LLVM's own functions of one float or vector."""
    is_vector = isinstance(value.type, ir.VectorType)
    suffix = f"v{LANES}{value.type.element.intrinsic_name}" if is_vector else value.type.intrinsic_name
    kind = ir.FunctionType(value.type, [value.type])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}"), [value]
    )


def _define_unary(operation: Any, emit: Callable[[Any, Any], Any]) -> None:
    type_callable(operation)(lambda context: lambda kind: kind if isinstance(kind, Lanes) else None)
    lower_builtin(operation, Lanes)(lambda context, builder, signature, values: emit(builder, values[0]))


_define_unary(operator.neg, lambda builder, value: builder.fneg(value))
_define_unary(operator.invert, lambda builder, value: builder.not_(value))
_define_unary(abs, lambda builder, value: _call(builder, "fabs", value))


def _unary(name: str) -> Callable[[Value], Value]:
    def typer(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _call(builder, name, *_operands(context, builder, [value], values))

        return _common(value)(value), emit

    return intrinsic(typer)


sqrt = _unary("sqrt")
nearest_whole = _unary("rint")


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where the condition holds. If it is lanes, one of the choices must be too."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_operands(context, builder, signature.args[1:], values[1:]))

    return _common(chosen, otherwise)(condition, chosen, otherwise), emit


@intrinsic
def like(typing: Any, value: Any, model: Any) -> Any:
    """The value in the type of `model`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _bring(context, builder, values[0], value, model)

    return model(value, model), emit


@intrinsic
def is_single(typing: Any, value: Any) -> Any:
    """Whether the value is float32, known when compiling."""
    return types.boolean(value), lambda *_: ir.IntType(1)(int(_element(value) == types.float32))


@intrinsic
def any_lane(typing: Any, condition: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packed = ir.IntType(LANES if isinstance(condition, Lanes) else 1)
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], packed), packed(0))

    return types.boolean(condition), emit


@intrinsic
def reinterpret(typing: Any, value: Any) -> Any:
    """The bits of float32 lanes as uint32, or the other way round."""
    other = Lanes(types.uint32 if value.element == types.float32 else types.float32)
    return other(value), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(other)
    )


@intrinsic
def align_stack(typing: Any) -> Any:
    """Make the calling function keep its spilled registers on cache lines, which LLVM otherwise does not."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            slot = builder.alloca(_INDEX)
        slot.align = _CACHE_LINE
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)
        return context.get_dummy_value()

    return types.none(), emit


def _row_access(element: Any = None) -> tuple[Callable[..., Value], Callable[..., None]]:
    """`load(array, row)` and `store(array, row, value)`: lanes of a contiguous [rows, LANES], or one
    number of a contiguous [rows]. With an `element`, the row's memory holds that type instead."""

    def kind_of(array: Any) -> Any:
        if not isinstance(array, types.Array) or array.layout != "C" or array.ndim > 2:
            raise TypeError(f"rows are read from contiguous arrays of one or two dimensions, not {array}")
        return Lanes(element or array.dtype) if array.ndim == 2 else array.dtype

    def address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, row = signature.args[:2]
        data = context.make_array(array)(context, builder, values[0]).data
        index = context.cast(builder, values[1], row, types.intp)
        pointer = builder.gep(data, [builder.mul(index, index.type(LANES if array.ndim == 2 else 1))])
        return builder.bitcast(pointer, context.get_value_type(kind_of(array)).as_pointer())

    def load_row(typing: Any, array: Any, row: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(address(context, builder, signature, values), align=4)

        return kind_of(array)(array, row), emit

    def store_row(typing: Any, array: Any, row: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            brought = _bring(context, builder, values[2], value, kind_of(array))
            builder.store(brought, address(context, builder, signature, values), align=4)
            return context.get_dummy_value()

        return types.none(array, row, value), emit

    return intrinsic(load_row), intrinsic(store_row)


load, store = _row_access()
load_words, store_words = _row_access(types.uint32)
