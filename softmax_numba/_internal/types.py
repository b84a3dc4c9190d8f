"""Names for the types that every layer passes around."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
# A contiguous float32 or float64 array, or a CSR array of those types without duplicates.
Matrix: TypeAlias = Any
# What a pickle or a file holds: builtins, arrays, the user's labels and our public classes.
Plain: TypeAlias = dict[str, Any]


class Table(Protocol):
    """A pandas, Polars or Dask DataFrame, or an Arrow table, without importing any of them."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array, of any format."""

    def tocsr(self) -> Any: ...


if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from pandas import DataFrame as DataFrame
else:  # both are slow to import, and `typing.get_type_hints` needs something to find
    Axes = Any
    DataFrame = Table

# The public arguments. Text names a column of X.
Features: TypeAlias = ArrayLike | SparseMatrix | Table
PerRow: TypeAlias = ArrayLike | str  # weights, groups, clusters
Response: TypeAlias = PerRow | SparseMatrix | Table  # y: labels, counts, or their columns' names
Offset: TypeAlias = ArrayLike | Table | Sequence[str]
Names: TypeAlias = Iterable[Hashable]
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float]
PathOrFile: TypeAlias = str | PathLike[str] | IO[bytes]
Unseen: TypeAlias = Literal["error", "ignore"]
