"""What every pickle shares: its version, the steps from earlier ones, and its form of a table.

To change what is stored, raise `VERSION`, and add a step to `up_to_date` that turns the previous
version's dict into the new one's.
"""

from ...types import DataFrame, Plain

VERSION = 2


def with_version(fields: Plain) -> Plain:
    return {"version": VERSION} | fields


def require_known_version(stored: Plain, class_name: str) -> None:
    """Raise ValueError if a later release wrote this, since its fields may mean something else."""
    version = stored.get("version", VERSION)
    if version > VERSION:
        raise ValueError(
            f"This {class_name} was pickled by a later release of softmax-numba: it has version "
            f"{version}, and this release reads up to version {VERSION}. Upgrade softmax-numba "
            "to open it."
        )


def up_to_date(stored: Plain, class_name: str) -> Plain:
    """Return what `__setstate__` was given, as the current version would have stored it."""
    require_known_version(stored, class_name)
    if "version" not in stored:
        from .old.results import TO_VERSION_1

        stored = TO_VERSION_1[class_name](stored)
    if stored["version"] == 1:
        stored = _to_version_2(stored, class_name)
    return stored


def _to_version_2(stored: Plain, class_name: str) -> Plain:
    """An estimate gained `shares`. Until then, rows of shares were read as counts."""
    if class_name == "Inference":
        stored = stored | {"estimate": stored["estimate"] | {"shares": None}}
    return stored | {"version": 2}


def store_table(table: DataFrame) -> Plain:
    """A DataFrame's own pickle may need pyarrow to open, if only for the names of its columns."""
    return {
        "index": table.index.to_numpy(),
        "index_name": table.index.name,
        "columns": {name: column.to_numpy() for name, column in table.items()},
    }


def restore_table(stored: Plain) -> DataFrame:
    import pandas as pd

    index = pd.Index(stored["index"], name=stored["index_name"])
    return pd.DataFrame(stored["columns"], index)
