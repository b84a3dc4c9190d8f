"""A model's state, and the file that holds it. docs/file-format.md describes the format."""

import datetime
import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from .._inputs.arguments import is_pandas
from .._inputs.schema import Column, Schema
from .state import State

_FORMAT, _VERSION = "softmax-numba model", 1


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    columns, has_objects = state.schema.columns, state.classes.dtype == object
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "objective": state.objective,
        "converged": state.converged,
        "n_iter": state.n_iter,
        "classes": [_encode(label) for label in state.classes] if has_objects else None,
        "columns": None if columns is None else [_encode_column(column) for column in columns],
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays["theta"] = state.full_theta()
    if not has_objects:
        arrays["classes"] = state.classes

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read_state(path: str | os.PathLike[str]) -> State:
    with open(path, "rb") as file:
        try:
            archive = np.load(file, allow_pickle=False)
            header = json.loads(archive["header"].tobytes())
            if header["format"] != _FORMAT:
                raise ValueError("another format")
            if header["version"] <= _VERSION:
                return _decode_state(header, archive)
        except Exception as error:  # damaged bytes can raise nearly anything
            raise ValueError(
                f"{path} is not a model saved by softmax_numba, or it is truncated or damaged. "
                "Restore it from a copy, or save the model again."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this release's "
        f"{_VERSION}. Upgrade softmax-numba to read it."
    )


def _decode_state(header: dict[str, Any], archive: Any) -> State:
    theta = np.ascontiguousarray(archive["theta"], dtype=float)
    if header["classes"] is None:
        classes = archive["classes"]
    else:
        classes = np.fromiter(map(_decode, header["classes"]), dtype=object)
    schema = Schema(len(theta) - 1)
    if header["columns"] is not None:
        columns = header["columns"]
        schema = Schema.of(
            [Column(_decode(c["name"]), _decode(c["levels"]), c["boolean"]) for c in columns]
        )
    # The kernels trust these shapes.
    if theta.shape != (schema.n_features + 1, *classes.shape) or not np.isfinite(theta).all():
        raise ValueError("the coefficients do not match the header")
    if theta.ndim != 2 or len(theta) < 1 or len(classes) < 2:
        raise ValueError("not a model's shape")
    return State(theta, classes, schema, header["objective"], header["converged"], header["n_iter"])


def _encode_column(column: Column) -> dict[str, Any]:
    name, levels, is_boolean = column
    return {"name": _encode(name), "levels": _encode(levels), "boolean": is_boolean}


def _encode(value: Any) -> Any:
    """A label as JSON. Types that JSON lacks become {"type": ..., "value": ...}."""
    if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) is tuple:
        return [_encode(item) for item in value]
    if type(value) is bytes:
        return {"type": "bytes", "value": value.hex()}
    if type(value) in (datetime.date, datetime.datetime):
        return {"type": type(value).__name__, "value": value.isoformat()}
    if is_pandas(value, "Timestamp"):
        return {"type": "timestamp", "value": value.isoformat()}
    if is_pandas(value, "Period"):
        return {"type": "period", "value": [str(value), value.freqstr]}
    if is_pandas(value, "Interval"):
        return {"type": "interval", "value": _encode((value.left, value.right, value.closed))}
    raise ValueError(
        f"Cannot save the label {value!r} of type {type(value).__name__}. "
        "Convert such classes, levels or column names to text or numbers before fitting."
    )


def _decode(item: Any) -> Any:
    if isinstance(item, list):
        return tuple(map(_decode, item))
    if not isinstance(item, dict):
        return item
    import pandas as pd

    readers: dict[str, Any] = {
        "bytes": bytes.fromhex,
        "date": datetime.date.fromisoformat,
        "datetime": datetime.datetime.fromisoformat,
        "timestamp": pd.Timestamp,
        "period": lambda parts: pd.Period(*parts),
        "interval": lambda parts: pd.Interval(*parts),
    }
    return readers[item["type"]](_decode(item["value"]))
