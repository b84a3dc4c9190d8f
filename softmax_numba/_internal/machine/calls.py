"""Calls a kernel from Python, through a frame that holds a word for each of its arguments.

Numba's own way into a function would take as long to compile as most kernels do. One way in serves
them all: every argument is a word or a record of words, which LLVM passes word by word, and a C
function ignores the words after its last.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .cache import c_function
from .simd import POINTER, Ir, Typed, address, at, emit_load
from .unstable import emit_indirect_call, unpack_tuple

# A kernel's parameters are described by a byte each. A record's fields follow its own byte.
INTEGER, RECORD, END, INT32S, INT64S, FLOAT32S, FLOAT64S, ANY_FLOATS, OTHER_ARRAY = range(9)

_CONTIGUOUS_WITH_FORMAT = 0x3C  # PyBUF_C_CONTIGUOUS | PyBUF_FORMAT
_DATA = 0  # these four are places among the words of a Py_buffer
_ITEM_SIZE = 3
_READONLY_AND_NDIM = 4  # two C ints, the second in the high half
_FORMAT = 5
_LITTLE_ENDIAN, _UNALIGNED, _FLOAT, _DOUBLE, _INT, _LONG, _LONG_LONG = b"<=fdilq"  # its letters

Frame: TypeAlias = Any
_WORD = ctypes.c_ssize_t
_INTP = types.intp
_WORDS = types.CPointer(types.intp)
_BYTES = types.CPointer(types.uint8)
MAX_WORDS = 40  # after them is room for a Py_buffer
new_frame: Callable[[], Frame] = _WORD * (MAX_WORDS + 16)

_tuple_size = types.ExternalFunction("PyTuple_Size", _INTP(_INTP))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _INTP(_INTP, _INTP))
_as_integer = types.ExternalFunction("PyNumber_AsSsize_t", _INTP(_INTP, _INTP))
_get_buffer = types.ExternalFunction("PyObject_GetBuffer", types.intc(_INTP, _WORDS, types.intc))
_release_buffer = types.ExternalFunction("PyBuffer_Release", types.void(_WORDS))
_has_failed = types.ExternalFunction("PyErr_Occurred", _INTP())
_refuse = types.ExternalFunction("PyErr_BadArgument", types.intc())
_release_gil = types.ExternalFunction("PyEval_SaveThread", _INTP())
_take_gil = types.ExternalFunction("PyEval_RestoreThread", types.void(_INTP))


@intrinsic
def call_part(_: Typed, kernel: Typed, frame: Typed, part: Typed, thread: Typed) -> Typed:
    """Call a kernel with a part, a thread and the words of a frame. Both are given by address."""

    def emit(_: Typed, builder: Ir, __: Typed, args: Ir) -> Ir:
        words = ir.ArrayType(args[1].type, MAX_WORDS)
        saved = emit_load(builder, builder.inttoptr(args[1], POINTER), words)
        return emit_indirect_call(
            builder, args[0], ir.DoubleType(), *args[2:], *unpack_tuple(builder, saved)
        )

    return types.float64(_INTP, _INTP, _INTP, _INTP), emit


@intrinsic
def _text_at(_: Typed, place: Typed) -> Typed:
    def emit(context: Typed, builder: Ir, _: Typed, args: Ir) -> Ir:
        return builder.inttoptr(args[0], context.get_value_type(_BYTES))

    return _BYTES(_INTP), emit


def _enter(args: int, kinds: Any, frame: Any, kernel: int, n_parts: int) -> float:
    buffer = at(frame, MAX_WORDS)
    n_kinds = 0
    n_words = 0
    for i in range(_tuple_size(args)):
        argument = _tuple_item(args, i)
        is_record = kinds[n_kinds] == RECORD
        n_fields = 1
        if is_record:
            n_fields = _tuple_size(argument)
            n_kinds += 1
        for field in range(n_fields):
            value = _tuple_item(argument, field) if is_record else argument
            wanted = kinds[n_kinds]
            if wanted == INTEGER:
                frame[n_words] = _as_integer(value, 0)
            elif wanted == END or _get_buffer(value, buffer, _CONTIGUOUS_WITH_FORMAT):
                return _refuse()
            else:
                frame[n_words] = buffer[_DATA]
                text = _text_at(buffer[_FORMAT])
                has_prefix = (text[0] == _LITTLE_ENDIAN) | (text[0] == _UNALIGNED)
                letter = text[1] if has_prefix else text[0]
                found = OTHER_ARRAY
                if (letter == _FLOAT) | (letter == _DOUBLE):
                    found = FLOAT32S if letter == _FLOAT else FLOAT64S
                    found = ANY_FLOATS if wanted == ANY_FLOATS else found
                elif (letter == _INT) | (letter == _LONG) | (letter == _LONG_LONG):
                    found = INT32S if buffer[_ITEM_SIZE] == 4 else INT64S
                is_scalar = buffer[_READONLY_AND_NDIM] >> 32 == 0
                _release_buffer(buffer)
                if is_scalar or found != wanted:
                    return _refuse()
            n_kinds += 1
            n_words += 1
    if kinds[n_kinds] != END or _has_failed():
        return _refuse()

    python_state = _release_gil()
    result = 0.0
    for part in range(n_parts):
        result += call_part(kernel, address(frame), part, 0)
    _take_gil(python_state)
    return result


@cache
def entrance() -> Callable[[tuple[Any, ...], bytes, Frame, int, int], float]:
    """Return enter(args, kinds, frame, kernel, n_parts), which fills the frame and runs the parts.

    That returns the sum of their results, or raises TypeError if an argument is of another kind.
    """
    signature = types.float64(_INTP, _BYTES, _WORDS, _INTP, _INTP)
    words = ctypes.py_object, ctypes.c_char_p, ctypes.c_void_p, _WORD, _WORD
    return ctypes.PYFUNCTYPE(ctypes.c_double, *words)(c_function(_enter, signature).address)
