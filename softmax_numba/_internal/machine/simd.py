"""Pointers, and a vector type as wide as the host's registers, for use inside kernels.

Vectors take the arithmetic and comparison operators, with each other and with numbers. Each
intrinsic's first parameter is Numba's, and callers leave it out. A `like` argument is any pointer:
it gives the precision, and is not read.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .unstable import alloca_once_value, get_or_insert_function

Lanes: TypeAlias = Any  # a vector, in compiled code
Ir: TypeAlias = Any  # an LLVM value, type or builder
Typed: TypeAlias = Any  # a Numba type, signature or context


def register_file(machine: str, features: str) -> tuple[int, int]:
    """The bytes in a vector register, and how many there are."""
    if machine.lower() in ("arm64", "aarch64"):  # LLVM lists no features on Apple's chips
        return 16, 32
    if "+avx512f" in features:
        return 64, 32
    return (32, 16) if "+avx" in features else (16, 16)


def _host_features() -> str:
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return binding.get_host_cpu_features().flatten() if is_x86 and config.ENABLE_AVX else ""


CPU = f"{config.CPU_NAME or binding.get_host_cpu_name()} {_host_features()}"
VECTOR_BYTES, VECTOR_REGISTERS = register_file(platform.machine(), CPU)
MAX_LANES = VECTOR_BYTES // 4
CACHE_LINE = 64

I32 = ir.IntType(32)
POINTER = ir.PointerType()
CONTRACT = ("contract",)  # allows fused multiply-add, and no reordering


class Vector(types.Type):
    """A register of `dtype` values, or with `is_mask` the result of comparing two."""

    def __init__(self, dtype: Typed, is_mask: bool = False) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        self.element = ir.DoubleType() if dtype.bitwidth == 64 else ir.FloatType()
        self.ir = ir.VectorType(ir.IntType(1) if is_mask else self.element, self.lanes)
        super().__init__(f"{'mask' if is_mask else 'vector'}({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Typed, vector: Vector) -> None:
        super().__init__(manager, vector, vector.ir)


def emit_broadcast(builder: Ir, scalar: Ir, n_lanes: int) -> Ir:
    empty = ir.VectorType(scalar.type, n_lanes)(None)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(I32, n_lanes)(None))


def _opaque(builder: Ir, pointer: Ir) -> Ir:
    """llvmlite skips a cast from Numba's typed pointers, so choose the pointer as an opaque one."""
    return builder.select(ir.IntType(1)(0), POINTER(None), pointer)


def emit_load(builder: Ir, pointer: Ir, kind: Ir) -> Ir:
    return builder.load(pointer, align=1, typ=kind)


def emit_store(builder: Ir, pointer: Ir, value: Ir) -> None:
    builder.store(value, _opaque(builder, pointer), align=1)


def emit_call(builder: Ir, name: str, result: Ir, *args: Ir) -> Ir:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, signature, name), args)


def emit_prefetch(builder: Ir, pointer: Ir, level: int = 1) -> None:
    """Into the cache of this level."""
    address = _opaque(builder, pointer)
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(4 - level), I32(1))


def _emit_convert(builder: Ir, value: Ir, element: Ir) -> Ir:
    convert = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return convert(value, ir.VectorType(element, value.type.count))


def _as_vectors(context: Typed, builder: Ir, signature: Typed, args: Ir) -> list[Ir]:
    vector = signature.return_type
    return [
        value
        if isinstance(kind, Vector)
        else emit_broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _define(operation: Callable[..., Any], emit: Callable[..., Ir], is_mask: bool = False) -> None:
    def result(left: Typed, right: Typed) -> Typed:
        vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
        return Vector(vectors.pop().dtype, is_mask) if len(vectors) == 1 else None

    def lower(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        return emit(builder, *_as_vectors(context, builder, signature, args))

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
def where(_: Typed, mask: Typed, if_true: Typed, if_false: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, signature: Typed, args: Ir) -> Ir:
        return builder.select(*_as_vectors(context, builder, signature, args))

    return Vector(mask.dtype)(mask, if_true, if_false), emit


@intrinsic
def magnitude(_: Typed, x: Typed) -> Typed:
    """|x|, lane by lane."""
    name = f"llvm.fabs.v{x.lanes}f{x.dtype.bitwidth}"
    return x(x), lambda _, builder, __, args: emit_call(builder, name, x.ir, *args)


@intrinsic
def at(_: Typed, base: Typed, offset: Typed) -> Typed:
    """A pointer `offset` elements past another."""

    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        # Every compiled function comes here. Their loops are already vectors, and unrolling them
        # would only slow the compiler.
        builder.function.attributes.add("optsize")
        return builder.gep(args[0], [args[1]], source_etype=context.get_value_type(base.dtype))

    return types.CPointer(base.dtype)(base, types.intp), emit


@intrinsic
def viewed(_: Typed, pointer: Typed, kind: Typed) -> Typed:
    """The same address, as a pointer to another Numba type."""
    result = types.CPointer(kind.dtype)

    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(pointer, kind), emit


@intrinsic
def address(_: Typed, pointer: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        return builder.ptrtoint(args[0], context.get_value_type(types.intp))

    return types.intp(pointer), emit


@intrinsic
def aligned(_: Typed, pointer: Typed) -> Typed:
    """The next address that starts a cache line."""

    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        word = context.get_value_type(types.intp)
        address = builder.add(builder.ptrtoint(args[0], word), word(CACHE_LINE - 1))
        return builder.inttoptr(builder.and_(address, word(-CACHE_LINE)), args[0].type)

    return pointer(pointer), emit


@intrinsic
def lanes(_: Typed, like: Typed) -> Typed:
    """How many of `like`'s elements fill a vector."""
    count = Vector(like.dtype).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def least(_: Typed, a: Typed, b: Typed) -> Typed:
    """min(a, b) of two integers. Numba's own `min` is slow to compile."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        return builder.select(builder.icmp_signed("<", *args), *args)

    return types.intp(types.intp, types.intp), emit


@intrinsic
def round_up(_: Typed, count: Typed, n_lanes: Typed) -> Typed:
    """The first multiple of `n_lanes`, a power of two, that is at least `count`."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        low_bits = builder.sub(args[1], args[1].type(1))
        return builder.and_(builder.add(args[0], low_bits), builder.not_(low_bits))

    return types.intp(types.intp, types.intp), emit


@intrinsic
def zeros(_: Typed, like: Typed) -> Typed:
    vector = Vector(like.dtype)
    return vector(like), lambda *_: vector.ir(None)


@intrinsic
def load(_: Typed, pointer: Typed) -> Typed:
    vector = Vector(pointer.dtype)
    return vector(pointer), lambda _, builder, __, args: emit_load(builder, args[0], vector.ir)


@intrinsic
def store(_: Typed, pointer: Typed, value: Typed) -> Typed:
    return types.void(pointer, value), lambda _, builder, __, args: emit_store(builder, *args)


def _emit_first_lanes(builder: Ir, count: Ir, n_lanes: int) -> Ir:
    count = builder.select(builder.icmp_signed("<", count, count.type(0)), count.type(0), count)
    limit = emit_broadcast(builder, builder.trunc(count, I32), n_lanes)
    return builder.icmp_signed("<", limit.type(list(range(n_lanes))), limit)


@intrinsic
def store_some(_: Typed, pointer: Typed, count: Typed, value: Typed) -> Typed:
    """Write at most `count` values."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> None:
        target, count, values = args
        is_whole = builder.icmp_signed(">=", count, count.type(value.lanes))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                emit_store(builder, target, values)
            with part:
                name = f"llvm.masked.store.v{value.lanes}f{pointer.dtype.bitwidth}.p0"
                mask = _emit_first_lanes(builder, count, value.lanes)
                emit_call(
                    builder, name, ir.VoidType(), values, _opaque(builder, target), I32(1), mask
                )

    return types.void(pointer, types.intp, value), emit


@intrinsic
def load_some(_: Typed, pointer: Typed, count: Typed, like: Typed) -> Typed:
    """Read at most `count` values, in `like`'s precision; the other lanes are zero."""
    vector = Vector(like.dtype)
    stored = ir.VectorType(Vector(pointer.dtype).element, vector.lanes)

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        count = args[1]
        value = alloca_once_value(builder, stored(None))
        is_whole = builder.icmp_signed(">=", count, count.type(vector.lanes))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(emit_load(builder, args[0], stored), value)
            with part:
                mask = _emit_first_lanes(builder, count, vector.lanes)
                name = f"llvm.masked.load.v{vector.lanes}f{pointer.dtype.bitwidth}.p0"
                operands = _opaque(builder, args[0]), I32(1), mask, stored(None)
                builder.store(emit_call(builder, name, stored, *operands), value)
        value = emit_load(builder, value, stored)
        return _emit_convert(builder, value, vector.element)

    return vector(pointer, types.intp, like), emit


@intrinsic
def total(_: Typed, value: Typed) -> Typed:
    """The sum of the lanes, in float64."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        double = ir.DoubleType()
        name = f"llvm.vector.reduce.fadd.v{value.lanes}f64"
        return emit_call(builder, name, double, double(0), _emit_convert(builder, args[0], double))

    return types.float64(value), emit


@intrinsic
def prefetch(_: Typed, pointer: Typed) -> Typed:
    """Start fetching a cache line. Any address is safe."""
    return types.void(pointer), lambda _, builder, __, args: emit_prefetch(builder, args[0])
