"""The file that holds a model. docs/file-format.md describes the format."""

import datetime
import json
import math
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import NoneType
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from ..inputs.arguments import is_pandas
from ..inputs.columns import Column, require_unique
from ..inputs.imputation import ImputingSchema
from ..inputs.schema import Schema
from .state import State

_FORMAT, _VERSION = "softmax-numba model", 3
_HEADER_TYPES = {
    (int,): ["version", "n_iter", "n_features"],
    (bool,): ["converged", "needs_offset"],
    (float, int, NoneType): ["objective", "gap"],
    (list, NoneType): ["classes", "columns"],
}


def write_state(state: State, path: str | os.PathLike[str]) -> None:
    if state.schema.has_formula:
        raise ValueError(
            "A model with a formula cannot be saved: a formula is code, which load must never "
            "run. Fit it again when needed, or build its columns yourself and fit on those."
        )
    if not np.isfinite(state.theta).all():
        raise ValueError("Cannot save a model whose coefficients are not all finite. Fit it again.")
    state = state.compacted()
    columns, has_objects = state.schema.columns, state.classes.dtype == object
    header = {
        "format": _FORMAT,
        "version": _least_version(state),
        "objective": None if math.isnan(state.objective) else float(state.objective),
        "gap": None if math.isnan(state.gap) else float(state.gap),
        "converged": bool(state.converged),
        "n_iter": int(state.n_iter),
        "needs_offset": state.needs_offset,
        "n_features": int(state.schema.n_plain_features),
        "classes": [_encode(label) for label in state.classes] if has_objects else None,
        "columns": None if columns is None else [_encode_column(column) for column in columns],
    }
    # JSON has no Infinity, but a number too large for a float reads back as one.
    text = re.sub(r'("(?:\\.|[^"\\])*")|Infinity', lambda m: m[1] or "1e999", json.dumps(header))
    arrays: Any = {"header": np.frombuffer(text.encode(), np.uint8), "theta": state.theta}
    if not has_objects:
        arrays["classes"] = state.classes
    if state.features is not None:
        arrays["features"] = state.features
    if isinstance(state.schema, ImputingSchema):
        arrays["fills"] = state.schema.fills
        arrays["flagged"] = state.schema.flagged

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    temporary, is_new = target.with_name(f".{os.urandom(8).hex()}.tmp"), not target.exists()
    opener = partial(os.open, mode=0o666 if is_new else 0o600)
    try:
        with open(temporary, "xb", opener=opener) as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if not is_new:
            with suppress(PermissionError):  # better private than open to another group
                if temporary.stat().st_gid != target.stat().st_gid:
                    shutil.chown(temporary, group=target.stat().st_gid)
                shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _least_version(state: State) -> int:
    """The earliest version whose readers get this model right."""
    if isinstance(state.schema, ImputingSchema):
        return 3
    return 2 if state.needs_offset or state.features is not None else 1


def read_state(path: str | os.PathLike[str]) -> State:
    with open(path, "rb") as file:
        try:
            read = partial(_read_array, ZipFile(file), os.fstat(file.fileno()).st_size)
            header = json.loads(read("header").tobytes())
            _require(header["format"] == _FORMAT, "another format")
            if header["version"] <= _VERSION:
                return _decode_state(header, read)
        except Exception as error:  # damaged bytes can raise nearly anything
            raise ValueError(
                f"{path} is not a model saved by softmax_numba, or it is truncated or damaged "
                f"({error!r:.100}). Restore it from a copy, or save the model again."
            ) from error
    raise ValueError(
        f"{path} has format version {header['version']}, newer than this release's "
        f"{_VERSION}. Upgrade softmax-numba to read it."
    )


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _read_array(archive: ZipFile, file_size: int, name: str) -> Any:
    """np.load would allocate what the file declares. This takes only the bytes that it holds."""
    if f"{name}.npy" not in archive.namelist():
        return None
    entry = archive.getinfo(f"{name}.npy")
    _require(entry.compress_type == ZIP_STORED, f"{name} is compressed")
    _require(entry.compress_size <= file_size, f"{name} is larger than the file")
    with archive.open(entry) as member:
        _require(np.lib.format.read_magic(member) == (1, 0), f"{name} has another layout")
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        values = np.frombuffer(member.read(), dtype)
    values = values.reshape(shape, order="F" if is_fortran else "C")
    return values.astype(dtype.newbyteorder("="), order="C")


def _decode_state(header: dict[str, Any], read: Callable[[str], Any]) -> State:
    theta, features, classes = read("theta"), read("features"), read("classes")
    header = {"gap": None, "needs_offset": False, "n_features": len(theta) - 1} | header
    for types, keys in _HEADER_TYPES.items():
        _require(all(type(header[key]) in types for key in keys), f"a wrong type in {keys}")
    _require(header["version"] >= 1 and header["n_iter"] >= 0, "a negative count")
    if header["classes"] is not None:
        classes = np.fromiter(map(_decode, header["classes"]), dtype=object)
    _require(classes.ndim == 1 and len(set(classes.tolist())) == len(classes) > 1, "bad classes")
    schema = Schema(header["n_features"])
    if header["columns"] is not None:
        schema = Schema.of([_decode_column(column) for column in header["columns"]])
        require_unique(schema.feature_names)
    if header["version"] >= 3:
        schema = _decode_imputation(schema, read("fills"), read("flagged"))
    # The kernels trust these shapes and positions.
    if features is not None:
        features = features.astype(np.intp, casting="safe")
        _require((np.diff([-1, *features, schema.n_features]) > 0).all(), "bad feature positions")
    shape = (schema.n_features if features is None else len(features)) + 1, len(classes)
    _require(theta.shape == shape and len(theta), "the coefficients do not match the header")
    _require(theta.dtype == float and np.isfinite(theta).all(), "bad coefficients")
    objective, gap = (np.nan if header[k] is None else header[k] for k in ("objective", "gap"))
    outcome = objective, header["converged"], header["n_iter"], gap
    return State(theta, classes, schema, *outcome, features, header["needs_offset"])


def _decode_imputation(plain: Schema, fills: Any, flagged: Any) -> ImputingSchema:
    _require(fills.shape == (plain.n_features,), "the fills do not match the header")
    _require(fills.dtype == float and np.isfinite(fills).all(), "bad fills")
    flagged = flagged.astype(np.intp, casting="safe")
    _require((np.diff([-1, *flagged, plain.n_features]) > 0).all(), "bad positions of gap terms")
    return ImputingSchema.around(plain, fills, flagged)


def _decode_column(record: dict[str, Any]) -> Column:
    _require(type(record["levels"]) in (list, NoneType), "bad column levels")
    _require(type(record["boolean"]) is bool, "bad column type")
    return Column(_decode(record["name"]), _decode(record["levels"]), record["boolean"])


def _encode_column(column: Column) -> dict[str, Any]:
    name, levels, is_boolean = column
    return {"name": _encode(name), "levels": _encode(levels), "boolean": is_boolean}


def _encode(value: Any) -> Any:
    """A label as JSON. Types that JSON lacks become {"type": ..., "value": ...}."""
    if isinstance(value, np.number | np.bool_ | np.str_ | np.bytes_):
        value = value.item()
    if value is None or (type(value) in (bool, int, float, str) and value == value):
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
