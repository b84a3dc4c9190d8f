"""Pointers, and a vector type as wide as the host's registers, for use inside kernels.

Vectors take the arithmetic and comparison operators, with each other and with numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
VECTOR_REGISTERS = 32 if "+avx512f" in _FEATURES or "+neon" in _FEATURES else 16
MAX_LANES = VECTOR_BYTES // 4

I32 = ir.IntType(32)
CONTRACT = ("contract",)  # allows fused multiply-add, and no reordering


class Vector(types.Type):
    """A register of `dtype` values, or with `is_mask` the result of comparing two."""

    def __init__(self, dtype: Any, is_mask: bool = False) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        element = ir.DoubleType() if dtype.bitwidth == 64 else ir.FloatType()
        self.ir = ir.VectorType(ir.IntType(1) if is_mask else element, self.lanes)
        super().__init__(f"{'mask' if is_mask else 'vector'}({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def emit_broadcast(builder: Any, scalar: Any, n_lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, n_lanes)(None)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(I32, n_lanes)(None))


def emit_address(builder: Any, pointer: Any, n_lanes: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, n_lanes).as_pointer())


def emit_load(builder: Any, pointer: Any, n_lanes: int) -> Any:
    return builder.load(emit_address(builder, pointer, n_lanes), align=1)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, emit_address(builder, pointer, value.type.count), align=1)


def emit_convert(builder: Any, value: Any, element: Any) -> Any:
    convert = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return convert(value, ir.VectorType(element, value.type.count))


def _emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _emit_masked(builder: Any, action: str, pointer: Any, count: Any, n_lanes: int) -> Any:
    """The name, address and mask for a load or store of the first `count` lanes."""
    index = ir.VectorType(count.type, n_lanes)(list(range(n_lanes)))
    mask = builder.icmp_signed("<", index, emit_broadcast(builder, count, n_lanes))
    name = f"llvm.masked.{action}.v{n_lanes}{pointer.type.pointee.intrinsic_name}.p0"
    return name, emit_address(builder, pointer, n_lanes), mask


def _as_vectors(context: Any, builder: Any, kinds: Any, values: Any, vector: Vector) -> list[Any]:
    return [
        value
        if isinstance(kind, Vector)
        else emit_broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(kinds, values, strict=True)
    ]


def _define(operation: Any, emit: Callable[..., Any], is_mask: bool = False) -> None:
    def result(left: Any, right: Any) -> Any:
        vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
        return Vector(vectors.pop().dtype, is_mask) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_vectors(context, builder, signature.args, args, signature.return_type)
        return emit(builder, *operands)

    type_callable(operation)(lambda _: result)
    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *operands)(lower)


for _operation in (operator.add, operator.iadd):
    _define(_operation, lambda b, x, y: b.fadd(x, y, flags=CONTRACT))
_define(operator.sub, lambda b, x, y: b.fsub(x, y, flags=CONTRACT))
_define(operator.mul, lambda b, x, y: b.fmul(x, y, flags=CONTRACT))
_define(operator.truediv, lambda b, x, y: b.fdiv(x, y))
_define(operator.lt, lambda b, x, y: b.fcmp_ordered("<", x, y), is_mask=True)
_define(operator.eq, lambda b, x, y: b.fcmp_ordered("==", x, y), is_mask=True)


@intrinsic
def where(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        choices = _as_vectors(context, builder, signature.args, args, signature.return_type)
        return builder.select(*choices)

    return Vector(mask.dtype)(mask, if_true, if_false), emit


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements into a contiguous array, or past another pointer."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        is_array = isinstance(base, types.Array)
        start = context.make_array(base)(context, builder, args[0]).data if is_array else args[0]
        return builder.gep(start, [args[1]])

    return types.CPointer(base.dtype)(base, types.intp), emit


@intrinsic
def aligned(_: Any, pointer: Any) -> Any:
    """The next address that starts a cache line."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        word = context.get_value_type(types.intp)
        address = builder.add(builder.ptrtoint(args[0], word), word(63))
        return builder.inttoptr(builder.and_(address, word(-64)), args[0].type)

    return pointer(pointer), emit


@intrinsic
def lanes(_: Any, like: Any) -> Any:
    """How many of `like`'s elements fill a vector."""
    count = Vector(like.dtype).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    vector = Vector(like.dtype)
    return vector(like), lambda *_: vector.ir(None)


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    vector = Vector(pointer.dtype)
    return vector(pointer), lambda _, builder, __, args: emit_load(builder, args[0], vector.lanes)


@intrinsic
def store(_: Any, pointer: Any, value: Any) -> Any:
    return types.void(pointer, value), lambda _, builder, __, args: emit_store(builder, *args)


@intrinsic
def load_some(_: Any, pointer: Any, count: Any, like: Any) -> Any:
    """Read at most `count` values, in `like`'s precision; the other lanes are zero."""
    vector = Vector(like.dtype)

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        name, address, mask = _emit_masked(builder, "load", args[0], args[1], vector.lanes)
        stored = ir.VectorType(args[0].type.pointee, vector.lanes)
        value = _emit_call(builder, name, stored, address, I32(1), mask, stored(None))
        return emit_convert(builder, value, vector.ir.element)

    return vector(pointer, types.intp, like), emit


@intrinsic
def store_some(_: Any, pointer: Any, count: Any, value: Any) -> Any:
    """Write at most `count` lanes, in the pointer's precision."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> None:
        name, address, mask = _emit_masked(builder, "store", args[0], args[1], value.lanes)
        converted = emit_convert(builder, args[2], args[0].type.pointee)
        _emit_call(builder, name, ir.VoidType(), converted, address, I32(1), mask)

    return types.void(pointer, types.intp, value), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of the lanes, in float64."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        double = ir.DoubleType()
        name = f"llvm.vector.reduce.fadd.v{value.lanes}f64"
        return _emit_call(builder, name, double, double(0), emit_convert(builder, args[0], double))

    return types.float64(value), emit


def emit_prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, cgutils.voidptr_t)
    _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""
    return types.void(pointer), lambda _, builder, __, args: emit_prefetch(builder, args[0])
