"""What Python must pass to a kernel, and the error when it passes something else."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numba import types

from .calls import ANY_FLOATS, FLOAT32S, FLOAT64S, INT32S, INT64S, INTEGER, RECORD
from .simd import Typed

_POINTEE_KINDS = {
    types.int32: INT32S,
    types.int64: INT64S,
    types.float32: FLOAT32S,
    types.float64: FLOAT64S,
    types.uint8: ANY_FLOATS,
}
_DTYPES = {
    INT32S: ["int32"],
    INT64S: ["int64"],
    FLOAT32S: ["float32"],
    FLOAT64S: ["float64"],
    ANY_FLOATS: ["float32", "float64"],
}


class Parameter(NamedTuple):
    name: str
    kind: int  # one of those in `calls.py`

    def accepts(self, value: Any) -> bool:
        if self.kind == RECORD:
            return isinstance(value, tuple)
        if self.kind == INTEGER:
            return isinstance(value, Integral)
        is_array = isinstance(value, np.ndarray) and value.ndim > 0
        return is_array and value.flags.c_contiguous and value.dtype in _DTYPES[self.kind]

    def describe(self) -> str:
        if self.kind in _DTYPES:
            return f"a C-contiguous array of {' or '.join(_DTYPES[self.kind])}"
        return "a record" if self.kind == RECORD else "an integer"


def parameters_of(kernel: str, name: str, numba_type: Typed) -> Iterator[Parameter]:
    """Yield a kernel's parameter and then, if it is a record, its fields."""
    if isinstance(numba_type, types.BaseNamedTuple):
        yield Parameter(name, RECORD)
        for field, field_type in zip(numba_type.fields, numba_type, strict=True):
            yield from parameters_of(kernel, f"{name}.{field}", field_type)
    elif isinstance(numba_type, types.CPointer):
        yield Parameter(name, _POINTEE_KINDS[numba_type.dtype])
    elif numba_type == types.intp:
        yield Parameter(name, INTEGER)
    else:
        raise TypeError(
            f"The kernel {kernel} cannot take {name} as a {numba_type}: Python passes only "
            "integers, arrays and records of them. Pass it in an array."
        )


def mismatch(kernel: str, parameters: Sequence[Parameter], args: Sequence[Any]) -> TypeError:
    """Return an error that names the first argument of the wrong kind."""
    values = []
    for argument in args:
        values.append(argument)
        if isinstance(argument, tuple):
            values.extend(argument)
    for parameter, value in zip(parameters, values, strict=False):
        if not parameter.accepts(value):
            return TypeError(
                f"The kernel {kernel} takes {parameter.describe()} for {parameter.name}, "
                f"but was given {_describe(value)}."
            )
    names = ", ".join(parameter.name for parameter in parameters)
    return TypeError(f"The kernel {kernel} was given too few or too many values. It takes {names}.")


def _describe(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return f"a {type(value).__name__}"
    return f"{'an' if value.flags.c_contiguous else 'a strided'} array of {value.dtype}"
