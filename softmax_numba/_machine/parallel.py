"""The one parallel loop. It runs the parts of any kernel, which it knows only by address."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from llvmlite import ir
from numba import njit, prange, types
from numba.extending import intrinsic

from .._types import Array
from . import threads
from .cache import compiled
from .simd import POINTER, Ir, Typed, at, emit_load, emit_store
from .unstable import emit_indirect_call, unpack_tuple


@njit(parallel=True, nogil=True)
def run_parts(entry: int, frame: Array, n_parts: int, n_threads: int) -> None:
    for thread in prange(n_threads):
        for part in range(thread * n_parts // n_threads, (thread + 1) * n_parts // n_threads):
            _run_part(entry, frame, part, thread)


@cache
def parallel_loop() -> Callable[..., None]:
    """`run_parts`, from the disk cache."""
    signature = types.intp, types.intp[::1], types.intp, types.intp
    job = partial(compiled, run_parts.py_func, signature, parallel=True, nogil=True)
    return threads.compiling(job)


def launch_parts(address: int, args: tuple[Any, ...], frame: Array, n_parts: int) -> int:
    """Save a kernel's arguments in `frame`, run `n_parts` parts, and return the way to run more."""
    entry: int = _save_call(at(frame, 0), address, args)
    for part in range(n_parts):
        _run_part(entry, frame, part, 0)
    return entry


@intrinsic
def _save_call(_: Typed, frame: Typed, address: Typed, args: Typed) -> Typed:
    """Returns the address of entry(frame, part, thread), which makes the saved call."""

    def emit(_: Typed, builder: Ir, __: Typed, values: Ir) -> Ir:
        word, call = values[1].type, builder.insert_value
        record = ir.LiteralStructType([word, values[2].type])
        emit_store(builder, values[0], call(call(record(None), values[1], 0), values[2], 1))
        kind = ir.FunctionType(ir.VoidType(), [POINTER, word, word])
        entry = ir.Function(builder.module, kind, "entry")
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        target, saved = unpack_tuple(inner, emit_load(inner, entry.args[0], record))
        emit_indirect_call(inner, target, POINTER, *entry.args[1:], *unpack_tuple(inner, saved))
        inner.ret_void()
        return builder.ptrtoint(entry, word)

    return types.intp(frame, address, args), emit


@intrinsic
def _run_part(_: Typed, entry: Typed, frame: Typed, part: Typed, thread: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> None:
        saved = context.make_array(frame)(context, builder, args[1]).data
        emit_indirect_call(builder, args[0], ir.VoidType(), saved, *args[2:])

    return types.void(types.intp, frame, types.intp, types.intp), emit
