"""The annotations of compiled functions, and the Numba types that they stand for.

Every array is C-contiguous. A `Real` one is in the precision of the pass, float32 or float64, and
a `Given` one may be the user's own, so it is read-only.
"""

from collections.abc import Callable, Sequence
from itertools import product
from types import UnionType
from typing import Annotated, Any, TypeAlias, Union, get_args, get_origin

from numba import types

from ..types import Array

Typed: TypeAlias = Any  # a Numba type or signature

_REAL = types.undefined  # stands for the precision, until a signature is made


def _given(dtype: Typed, n_axes: int) -> Typed:
    return types.Array(dtype, n_axes, "C", readonly=True)


Vector: TypeAlias = Annotated[Array, types.float64[::1]]
Grid: TypeAlias = Annotated[Array, types.float64[:, ::1]]
Stack: TypeAlias = Annotated[Array, types.float64[:, :, ::1]]
RealVector: TypeAlias = Annotated[Array, _REAL[::1]]
RealGrid: TypeAlias = Annotated[Array, _REAL[:, ::1]]
RealStack: TypeAlias = Annotated[Array, _REAL[:, :, ::1]]
ShortVector: TypeAlias = Annotated[Array, types.float32[::1]]
Positions: TypeAlias = Annotated[Array, types.intp[::1]]
Lookups: TypeAlias = Annotated[Array, types.intp[:, ::1]]
GivenVector: TypeAlias = Annotated[Array, _given(types.float64, 1)]
GivenShortVector: TypeAlias = Annotated[Array, _given(types.float32, 1)]
GivenGrid: TypeAlias = Annotated[Array, _given(types.float64, 2)]
GivenShortGrid: TypeAlias = Annotated[Array, _given(types.float32, 2)]
GivenRealVector: TypeAlias = Annotated[Array, _given(_REAL, 1)]
GivenIndices: TypeAlias = Annotated[Array, _given(types.uint32, 1)]
Indices: TypeAlias = Annotated[Array, types.uintp[::1]]  # unsigned, so never tested for wrapping

_SCALARS = {
    int: types.intp,
    float: types.float64,
    bool: types.boolean,
    range: types.range_state64_type,
    None: types.void,
}


def signatures(function: Callable[..., Any], precisions: Sequence[Typed]) -> list[Typed]:
    """Return a signature for each precision, and for each member of an annotation's union."""
    found = []
    for real in precisions:
        choices = [_choices(annotation, real) for annotation in function.__annotations__.values()]
        found += [returned(*parameters) for *parameters, returned in product(*choices)]
    return list(dict.fromkeys(found))


def _choices(annotation: Any, real: Typed) -> list[Typed]:
    """Return all the Numba types that an annotation allows."""
    if annotation in _SCALARS:
        return [_SCALARS[annotation]]
    origin = get_origin(annotation)
    if origin is Annotated:
        array = annotation.__metadata__[0]
        return [array.copy(dtype=real) if array.dtype is _REAL else array]
    if origin in (Union, UnionType):
        return [kind for member in get_args(annotation) for kind in _choices(member, real)]
    fields = get_args(annotation) if origin is tuple else annotation.__annotations__.values()
    record = None if origin is tuple else annotation
    combinations = product(*(_choices(field, real) for field in fields))
    return [types.BaseTuple.from_types(kinds, record) for kinds in combinations]
