"""A DataFrame of our own making, to and from plain data.

pandas 3 keeps text in pyarrow where that is installed, so the frame's own pickle would need
pyarrow to open, if only for the names of its columns.
"""

from ..types import DataFrame
from .versions import Plain


def store_table(table: DataFrame) -> Plain:
    return {
        "index": table.index.to_numpy(),
        "index_name": table.index.name,
        "columns": {name: column.to_numpy() for name, column in table.items()},
    }


def restore_table(stored: Plain) -> DataFrame:
    import pandas as pd

    index = pd.Index(stored["index"], name=stored["index_name"])
    return pd.DataFrame(stored["columns"], index)
