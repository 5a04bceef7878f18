"""Fixed-width vectors for Numba loops.

LLVM's automatic vectoriser gives up on the hot loops, so they name their vectors. LLVM lowers
these to whatever the machine has. Arithmetic, bitwise and comparison operators work lane by lane,
and a scalar on the right is broadcast. Offsets count elements of a C-contiguous array of any
shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpuid.backend.cpu.jit import Builder, Context, Signature, Typed, Value, Values

_intrinsic: Any = intrinsic(prefer_literal=True)
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = types.unliteral(dtype), lanes
        super().__init__(f"Vector({self.dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffled(builder: Builder, value: Any, lanes: list[int]) -> Value:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(lanes))(lanes))


def _broadcast(context: Context, builder: Builder, value: Any, kind: Any, vector: Vector) -> Value:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(None), scalar, _INT32(0))
    return _shuffled(builder, first, [0] * vector.lanes)


def _address(
    context: Context, builder: Builder, signature: Signature, args: Values, vector: Vector
) -> Value:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    offset = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(vector).as_pointer())


@_intrinsic
def load(
    typer: object, array: types.Array, offset: types.Integer, lanes: types.IntegerLiteral
) -> Typed:
    """``array.flat[offset : offset + lanes]``; ``lanes`` is a compile-time constant."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, offset, lanes), emit


@_intrinsic
def store(typer: object, array: types.Array, offset: types.Integer, vector: Any) -> Typed:
    """``array.flat[offset : offset + lanes] = vector``."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)

    return (types.none(array, offset, vector), emit) if array.dtype == vector.dtype else None


@_intrinsic
def prefetch(typer: object, array: types.Array, offset: types.Integer) -> Typed:
    """Start to bring ``array.flat[offset]`` into the cache. It may lie outside the array."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> None:
        address = _address(context, builder, signature, args, Vector(types.uint8, 1))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        callee = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        flags = _INT32(0), _INT32(3), _INT32(1)  # to read, into every level, data
        builder.call(callee, [builder.bitcast(address, cgutils.voidptr_t), *flags])

    return types.none(array, offset), emit


@_intrinsic
def splat(typer: object, scalar: Any, lanes: types.IntegerLiteral) -> Typed:
    """A vector with ``scalar`` in every lane."""
    vector = Vector(scalar, lanes.literal_value)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return _broadcast(context, builder, args[0], scalar, vector)

    return vector(scalar, lanes), emit


@_intrinsic
def convert(typer: object, vector: Vector, dtype: Any) -> Typed:
    """``vector.astype(dtype)``, between integers, or between signed integers and floats."""
    source, target = vector.dtype, dtype.instance_type
    result = Vector(target, vector.lanes)
    if source in types.real_domain:
        wider = target.bitwidth > source.bitwidth
        instruction = ("fpext" if wider else "fptrunc") if target in types.real_domain else "fptosi"
    elif target in types.real_domain:
        instruction = "sitofp"
    elif source != types.boolean and target.bitwidth < source.bitwidth:
        instruction = "trunc"
    else:
        instruction = "sext" if source in types.signed_domain else "zext"

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return getattr(builder, instruction)(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@_intrinsic
def bitcast(typer: object, vector: Vector, dtype: Any) -> Typed:
    """``vector.view(dtype)``: the same bits as lanes of another type."""
    target = dtype.instance_type
    result = Vector(target, vector.lanes * vector.dtype.bitwidth // target.bitwidth)

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@_intrinsic
def where(typer: object, mask: Vector, chosen: Any, other: Any) -> Typed:
    """``np.where`` on vectors; ``other`` may be a scalar."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.select(
            args[0], args[1], _broadcast(context, builder, args[2], other, chosen)
        )

    return chosen(mask, chosen, other), emit


@_intrinsic
def bits(typer: object, mask: Vector) -> Typed:
    """A comparison's lanes as the bits of an integer, lane 0 lowest."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.lanes)), ir.IntType(64))

    return types.int64(mask), emit


@_intrinsic
def fma(typer: object, a: Any, b: Any, c: Any) -> Typed:
    """``a * b + c`` on floats, fused where the machine can; ``b`` and ``c`` may be scalars."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        values = [
            _broadcast(context, builder, *pair, a) for pair in zip(args, (a, b, c), strict=True)
        ]
        kind = values[0].type
        name = f"llvm.fmuladd.v{a.lanes}f{a.dtype.bitwidth}"
        callee = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 3), name
        )
        return builder.call(callee, values)

    return a(a, b, c), emit


@_intrinsic
def lane(typer: object, vector: Vector, index: types.Integer) -> Typed:
    """``vector[index]``."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.extract_element(*args)

    return vector.dtype(vector, index), emit


@_intrinsic
def least(typer: object, vector: Vector) -> Typed:
    """``vector.min()``, for floats in a power of two of lanes."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        value, half = args[0], vector.lanes
        while half := half // 2:
            a, b = (_shuffled(builder, value, list(range(at, at + half))) for at in (0, half))
            value = builder.select(builder.fcmp_ordered("<", a, b), a, b)
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


def _unary(name: str, *flags: Any) -> Any:
    """One of LLVM's functions of a number, or of each lane of a vector."""

    def function(typer: object, value: Any) -> Typed:
        element, prefix = (
            (value.dtype, f"v{value.lanes}") if isinstance(value, Vector) else (value, "")
        )
        suffix = f"{prefix}{'f' if element in types.real_domain else 'i'}{element.bitwidth}"

        def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
            values = [*args, *flags]
            kind = ir.FunctionType(args[0].type, [value.type for value in values])
            callee = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
            return builder.call(callee, values)

        return value(value), emit

    return _intrinsic(function)


absolute = _unary("fabs")
rint = _unary("rint")
count_bits = _unary("ctpop")
lowest_bit = _unary("cttz", ir.IntType(1)(0))


@_intrinsic
def shift_in(typer: object, earlier: Any, vector: Any) -> Typed:
    """``[earlier[-1], *vector[:-1]]``."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        lanes = list(range(vector.lanes - 1, 2 * vector.lanes - 1))
        return builder.shuffle_vector(*args, ir.VectorType(_INT32, vector.lanes)(lanes))

    return vector(earlier, vector), emit


def _rearranging(order: Callable[[int, int], list[int]]) -> Any:
    """An intrinsic of a vector and a constant that picks lanes ``order(lanes, constant)``."""

    @_intrinsic
    def rearrange(typer: object, vector: Vector, constant: types.IntegerLiteral) -> Typed:
        lanes = order(vector.lanes, constant.literal_value)

        def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
            return _shuffled(builder, args[0], lanes)

        return Vector(vector.dtype, len(lanes))(vector, constant), emit

    return rearrange


# As np.repeat(v, n) and np.tile(v, n)
repeat = _rearranging(lambda lanes, n: [i // n for i in range(lanes * n)])
tile = _rearranging(lambda lanes, n: list(range(lanes)) * n)


@_intrinsic
def interleave(typer: object, a: Any, b: Any) -> Typed:
    """``a[0], b[0], a[1], b[1]`` and so on."""
    lanes = [i // 2 + i % 2 * a.lanes for i in range(2 * a.lanes)]

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        return builder.shuffle_vector(*args, ir.VectorType(_INT32, len(lanes))(lanes))

    return Vector(a.dtype, len(lanes))(a, b), emit


@_intrinsic
def add_saturating(typer: object, a: Any, b: Any) -> Typed:
    """``a + b`` on unsigned lanes, which stop at their largest value."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        kind = args[0].type
        name = f"llvm.uadd.sat.v{a.lanes}i{a.dtype.bitwidth}"
        callee = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind, [kind] * 2), name
        )
        return builder.call(callee, args)

    return a(a, b), emit


@_intrinsic
def high_square(typer: object, vector: Vector) -> Typed:
    """``vector ** 2 >> 16`` for lanes of int16, as uint16."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        wide = builder.sext(args[0], ir.VectorType(_INT32, vector.lanes))
        high = builder.lshr(builder.mul(wide, wide), wide.type([16] * vector.lanes))
        return builder.trunc(high, args[0].type)

    return Vector(types.uint16, vector.lanes)(vector), emit


def has_dot_pairs() -> bool:
    """Whether the processor that Numba compiles for has the instruction."""
    return "+avx2" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


@_intrinsic
def dot_pairs(typer: object, vector: Vector, scalar: types.Integer) -> Typed:
    """For 16 lanes of int32 that each hold two int16, their dot products with another such pair."""

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        halves, sums = ir.VectorType(ir.IntType(16), 16), ir.VectorType(_INT32, 8)
        callee = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(sums, [halves] * 2), "llvm.x86.avx2.pmadd.wd"
        )
        other = _broadcast(context, builder, args[1], scalar, Vector(types.int32, 8))
        parts = (_shuffled(builder, args[0], list(range(first, first + 8))) for first in (0, 8))
        products = (
            builder.call(callee, [builder.bitcast(side, halves) for side in (part, other)])
            for part in parts
        )
        return builder.shuffle_vector(*products, ir.VectorType(_INT32, 16)(list(range(16))))

    return vector(vector, scalar), emit


def _lanewise(operation: Callable[..., Any], *functions: Any, gives_mask: bool = False) -> None:
    """Teach Numba ``functions`` of a vector and a vector or scalar.

    They are lowered in place: an overload would compile a function for each operator and type.
    """

    def result(a: Any, b: Any) -> Vector | None:
        if not isinstance(a, Vector) or (isinstance(b, Vector) and a != b):
            return None
        return Vector(types.boolean, a.lanes) if gives_mask else a

    def emit(context: Context, builder: Builder, signature: Signature, args: Values) -> Value:
        a, b = signature.args
        return operation(builder, a.dtype, args[0], _broadcast(context, builder, args[1], b, a))

    for function in functions:
        type_callable(function)(lambda context: result)
        lower_builtin(function, Vector, types.Any)(emit)


def _compared(builder: Builder, dtype: Any, symbol: str, a: Any, b: Any) -> Value:
    if dtype in types.real_domain:
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, a, b)


def _arithmetic(name: str, on_floats: str, on_integers: str) -> None:
    def operation(builder: Builder, dtype: Any, a: Any, b: Any) -> Value:
        return getattr(builder, on_floats if dtype in types.real_domain else on_integers)(a, b)

    _lanewise(operation, getattr(operator, name), getattr(operator, "i" + name.rstrip("_")))


def _comparison(function: Any, symbol: str) -> None:
    def operation(builder: Builder, dtype: Any, a: Any, b: Any) -> Value:
        return _compared(builder, dtype, symbol, a, b)

    _lanewise(operation, function, gives_mask=True)


def _extreme(function: Any, symbol: str) -> None:
    def operation(builder: Builder, dtype: Any, a: Any, b: Any) -> Value:
        return builder.select(_compared(builder, dtype, symbol, a, b), a, b)

    _lanewise(operation, function)


def maximum(a: Any, b: Any) -> Any:
    """The larger of each pair of lanes. It exists only in compiled code."""


def minimum(a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes. It exists only in compiled code."""


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "")
_arithmetic("and_", "", "and_")
_arithmetic("or_", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "lshr")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.eq, "==")
_extreme(maximum, ">")
_extreme(minimum, "<")
