"""A model's plain data, to and from its file. docs/file-format.md describes the format."""

import json
import math
import re
from os import PathLike
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from ...inputs.columns import require_unique
from ...inputs.imputation import ImputingSchema
from ...types import Array, PathOrFile, Plain
from ..state import State
from .archive import Archive, open_to_read, require, write_archive
from .json_labels import decode_label, encode_label
from .plain_model import restore_state, store_state

Header: TypeAlias = dict[str, Any]

_FORMAT = "softmax-numba model"
_VERSION = 3
_HEADER_TYPES = {
    "version": (int,),
    "objective": (float, int, NoneType),
    "gap": (float, int, NoneType),
    "converged": (bool,),
    "n_iter": (int,),
    "needs_offset": (bool,),
    "n_features": (int,),
    "classes": (list, NoneType),
    "columns": (list, NoneType),
}
_TEXT_OR_INFINITY = re.compile(r'(?P<text>"(?:\\.|[^"\\])*")|Infinity')


def write_state(state: State, path: PathOrFile) -> None:
    if state.schema.has_formula:
        raise ValueError(
            "A model with a formula cannot be saved: a formula is code, which load must never "
            "run. Fit it again when needed, or build its columns yourself and fit on those."
        )
    if not np.isfinite(state.theta).all():
        raise ValueError("Cannot save a model whose coefficients are not all finite. Fit it again.")
    stored = store_state(state.compacted())
    header = _header_of(stored)
    arrays = {
        "header": np.frombuffer(_as_json(header).encode(), np.uint8),
        "theta": stored["theta"],
        "classes": stored["classes"] if header["classes"] is None else None,
        "features": stored["features"],
        "fills": stored["schema"].get("fills"),
        "flagged": stored["schema"].get("flagged"),
    }
    write_archive({name: array for name, array in arrays.items() if array is not None}, path)


def _header_of(stored: Plain) -> Header:
    classes = None
    if stored["classes"].dtype == object:  # NumPy would pickle such an array
        classes = [encode_label(label) for label in stored["classes"]]
    columns = stored["schema"]["columns"]
    if columns is not None:
        columns = [_encode_column(column) for column in columns]
    return {
        "format": _FORMAT,
        "version": _least_version(stored),
        "objective": None if math.isnan(stored["objective"]) else float(stored["objective"]),
        "gap": None if math.isnan(stored["gap"]) else float(stored["gap"]),
        "converged": bool(stored["converged"]),
        "n_iter": int(stored["n_iter"]),
        "needs_offset": stored["needs_offset"],
        "n_features": int(stored["schema"]["n_features"]),
        "classes": classes,
        "columns": columns,
    }


def _least_version(stored: Plain) -> int:
    """The earliest version whose readers get this model right."""
    if "fills" in stored["schema"]:
        return 3
    if stored["needs_offset"] or stored["features"] is not None:
        return 2
    return 1


def _encode_column(column: Plain) -> dict[str, Any]:
    return {
        "name": encode_label(column["name"]),
        "levels": encode_label(column["levels"]),
        "boolean": column["is_boolean"],
    }


def _as_json(header: Header) -> str:
    """JSON has no Infinity, but a number too large for a float reads back as one."""
    return _TEXT_OR_INFINITY.sub(lambda match: match["text"] or "1e999", json.dumps(header))


def read_state(path: PathOrFile) -> State:
    name = path if isinstance(path, str | PathLike) else "The file"
    with open_to_read(path) as file:
        try:
            archive = Archive(file)
            header = json.loads(archive.read("header").tobytes())
            require(header["format"] == _FORMAT, "another format")
            if header["version"] <= _VERSION:
                state = restore_state(_decode(header, archive))
                _require_consistent(state)
                return state
        except Exception as error:  # damaged bytes can raise nearly anything
            raise ValueError(
                f"{name} is not a model saved by softmax_numba, or it is truncated or damaged "
                f"({error!r:.100}). Restore it from a copy, or save the model again."
            ) from error
    raise ValueError(
        f"{name} has format version {header['version']}, newer than this release's "
        f"{_VERSION}. Upgrade softmax-numba to read it."
    )


def _decode(header: Header, archive: Archive) -> Plain:
    """Return the model as `store_state` gave it."""
    theta = archive.read("theta")
    optional = {"gap": None, "needs_offset": False, "n_features": len(theta) - 1}
    header = optional | header
    for key, types in _HEADER_TYPES.items():
        require(type(header[key]) in types, f"{key} has a wrong type")
    require(header["version"] >= 1 and header["n_iter"] >= 0, "a negative count")

    return {
        "theta": theta,
        "features": _read_positions(archive, "features") if archive.has("features") else None,
        "classes": _decode_classes(header, archive),
        "schema": _decode_schema(header, archive),
        "needs_offset": header["needs_offset"],
        "objective": np.nan if header["objective"] is None else header["objective"],
        "converged": header["converged"],
        "n_iter": header["n_iter"],
        "gap": np.nan if header["gap"] is None else header["gap"],
    }


def _decode_classes(header: Header, archive: Archive) -> Array:
    if header["classes"] is None:
        classes = archive.read("classes")
    else:
        classes = np.fromiter(map(decode_label, header["classes"]), dtype=object)
    require(classes.ndim == 1 and len(classes) > 1, "too few classes")
    require(len(set(classes.tolist())) == len(classes), "repeated classes")
    return classes


def _decode_schema(header: Header, archive: Archive) -> Plain:
    schema = {"n_features": header["n_features"], "columns": None}
    if header["columns"] is not None:
        schema["columns"] = [_decode_column(column) for column in header["columns"]]
    if header["version"] >= 3:
        schema["fills"] = archive.read("fills")
        schema["flagged"] = _read_positions(archive, "flagged")
    return schema


def _decode_column(record: dict[str, Any]) -> Plain:
    require(type(record["levels"]) in (list, NoneType), "bad column levels")
    require(type(record["boolean"]) is bool, "bad column type")
    return {
        "name": decode_label(record["name"]),
        "levels": decode_label(record["levels"]),
        "is_boolean": record["boolean"],
    }


def _read_positions(archive: Archive, name: str) -> Array:
    return archive.read(name).astype(np.intp, casting="safe")


def _require_consistent(state: State) -> None:
    """Every shape and position is checked, because predictions trust them."""
    schema = state.schema
    plain = schema
    if isinstance(schema, ImputingSchema):
        plain = schema.plain
        require(schema.fills.shape == (plain.n_features,), "the fills do not match the header")
        require(schema.fills.dtype == float and np.isfinite(schema.fills).all(), "bad fills")
        _require_rising("flagged", schema.flagged, plain.n_features)
    if plain.columns is not None:
        require_unique(plain.feature_names)

    n_stored = schema.n_features
    if state.features is not None:
        _require_rising("features", state.features, schema.n_features)
        n_stored = len(state.features)
    theta = state.theta
    shape = n_stored + 1, len(state.classes)
    require(theta.shape == shape and len(theta), "the coefficients do not match the header")
    require(theta.dtype == float and np.isfinite(theta).all(), "bad coefficients")


def _require_rising(name: str, positions: Array, n_features: int) -> None:
    """Features' positions must rise, and lie in range(n_features)."""
    steps = np.diff([-1, *positions, n_features])
    require((steps > 0).all(), f"bad positions in {name}")
