"""Checks for single values and for vectors of numbers.

Each takes the argument's name, for its error, and returns the value in the form that is needed.
"""

import math
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np

from ..errors import RowError, listing
from ..types import Array

NO_INDEX = "rows without labels"  # names the index given to a Polars or Arrow table


def is_instance(value: Any, package: str, *kinds: str) -> bool:
    """isinstance, without importing a package for users who have not."""
    module = sys.modules.get(package)
    return module is not None and isinstance(value, attrgetter(*kinds)(module))


def is_pandas(value: Any, *kinds: str) -> bool:
    return is_instance(value, "pandas", *kinds)


def is_sparse(value: Any) -> bool:
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(value, "to_delayed")


def is_blank(values: Array) -> Array:
    """Which values are text with nothing but spaces. Arrow and Stata give a gap in text so."""
    if values.dtype.kind not in "OSU":
        return np.zeros(len(values), bool)
    return np.array([isinstance(v, str | bytes) and not v.strip() for v in values.tolist()], bool)


def positions_in(known: Iterable[Any], wanted: Iterable[Any]) -> Array:
    """Where each wanted value is among the known, or -1."""
    places = {value: place for place, value in enumerate(known)}
    return np.array([places.get(value, -1) for value in wanted], np.intp)


def number(name: str, value: Any, high: float = math.inf, *, exclusive: bool = False) -> float:
    """A finite number from 0 to `high`, or with `exclusive` strictly between them."""
    if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
        result = float(value)
        is_in_range = 0 < result < high if exclusive else 0 <= result <= high
        if is_in_range:
            return result
    if high < math.inf:
        wanted = f"a number {'strictly ' if exclusive else ''}between 0 and {high:g}"
    else:
        wanted = f"a finite number {'above 0' if exclusive else 'that is 0 or more'}"
    raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def integer(name: str, value: Any, low: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < low:
        raise ValueError(f"{name} must be a whole number, at least {low}, not {value!r}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, *options: str) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {listing(options)}, not {value!r}.")
    return value


def refuse_unmade_table(name: str, value: Any) -> None:
    """Say how to make a table of a query, or of records, which NumPy would take for objects."""
    if is_instance(value, "polars", "LazyFrame"):
        raise ValueError(f"{name} is a LazyFrame. Pass `{name}.collect()`.")
    if isinstance(value, Mapping) and not is_sparse(value):  # SciPy's DOK format is a dict
        has_columns = any(np.ndim(each) for each in value.values())
        rows = name if has_columns else f"[{name}]"
        raise ValueError(f"{name} is a dict. Pass `pandas.DataFrame({rows})`.")
    is_list = isinstance(value, list | tuple) and len(value) > 0
    is_structured = isinstance(value, np.ndarray) and value.dtype.names
    if is_structured or (is_list and isinstance(value[0], Mapping)):
        raise ValueError(f"{name} holds records. Pass `pandas.DataFrame({name})`.")


def as_array(name: str, value: Any) -> Array:
    """np.asarray, except where that would drop a mask, gather a Dask collection or never end."""
    array = value if type(value) is np.ndarray else _converted(name, value)
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # such as bfloat16
        return array.astype(np.float32)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _converted(name: str, value: Any) -> Array:
    """Anything but a plain array as one, or an error that says how to convert it."""
    if isinstance(value, np.ma.MaskedArray):
        raise ValueError(
            f"{name} is a masked array, and its mask would be ignored. "
            "Drop or fill the masked entries, and pass a plain array."
        )
    if is_dask(value):
        raise ValueError(
            f"{name} is a Dask collection, which cannot be used here. "
            f"If it fits in memory, pass {name}.compute()."
        )
    refuse_unmade_table(name, value)
    refusal = f"{name} is of type {type(value).__name__}, which NumPy cannot read"
    is_readable = hasattr(value, "__array__") or isinstance(value, memoryview)
    if hasattr(value, "shape") and not is_readable:  # NumPy would take it apart row by row
        raise ValueError(f"{refusal}. Pass the array that it holds, such as an AnnData's .X.")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if not is_readable:
            raise ValueError(f"{name} must be rectangular: its rows differ in length.") from error
        raise ValueError(
            f"{refusal} ({error}). Convert it, such as by tensor.detach().float().cpu().numpy()."
        ) from error


def as_floats(name: str, value: Any) -> Array:
    """A float32 or float64 array, copied only if it is neither."""
    if is_instance(value, "polars", "Series") and value.dtype.is_integer():
        value = value.cast(float)  # NumPy has no integers of 128 bits
    array = as_array(name, value)
    kind = array.dtype.kind
    if kind == "O" and "pandas" in sys.modules:
        array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
    if kind in "biufO":
        is_narrow = kind == "f" and array.itemsize <= 4
        with suppress(TypeError, ValueError):
            return array.astype(np.float32 if is_narrow else np.float64, copy=False)
        with suppress(TypeError, ValueError):  # looking for blanks is slow, so it comes second
            is_gap = is_blank(array.ravel()).reshape(array.shape)
            return np.where(is_gap, np.nan, array).astype(float)
    raise ValueError(
        f"{name} must hold real numbers, not values of type {array.dtype}. Convert them. A table, "
        "such as a pandas.DataFrame, may hold text; numpy.stack makes a matrix of a column of "
        "vectors."
    )


def non_negative(name: str, value: Any, first_row: int = 0, nan_is_gap: bool = False) -> Array:
    """A new float64 array of finite numbers, none negative.

    `nan_is_gap` says that `missing="drop"` would have left out a row with NaN.
    """
    array = np.array(as_floats(name, value), dtype=float, ndmin=1)
    if array.size and not (array.min() >= 0 and array.max() < np.inf):
        place = np.argwhere(~((array >= 0) & (array < np.inf)))[0]
        wrong = array[tuple(place)]
        remedy = "Every value must be finite and not negative."
        row = first_row + place[0]
        is_gap = nan_is_gap and np.isnan(wrong)
        raise RowError(f"{name} is {wrong} at position", row, "", remedy, is_gap)
    return array


def require_length(name: str, array: Array, length: int, each: str = "row of X") -> None:
    if array.shape != (length,):
        raise ValueError(
            f"{name} must have one value for each {each} ({length:,}), "
            f"but its shape is {array.shape}."
        )


def require_same_index(**values: Any) -> None:
    """Rows are paired by position, which is a mistake if pandas would pair them otherwise."""
    indexes = {name: value.index for name, value in values.items() if _has_row_labels(value)}
    if not indexes:
        return
    (first, expected), *others = indexes.items()
    for name, index in others:
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"{first} and {name} have different indexes, so their rows may not match. Pass "
                f"{name}.loc[{first}.index] to pair by label, or {name}.to_numpy() by position."
            )


def _has_row_labels(value: Any) -> bool:
    if not hasattr(value, "iloc"):  # a quick answer for arrays
        return False
    return is_pandas(value, "Series", "DataFrame") and value.index.name != NO_INDEX
