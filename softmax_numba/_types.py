"""Names for the types that every layer passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A contiguous float32 or float64 array, or a CSR array of those types without duplicates.
Matrix: TypeAlias = Any
