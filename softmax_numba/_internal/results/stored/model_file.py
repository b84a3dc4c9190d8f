"""A model's state, to and from its file. docs/file-format.md describes the format."""

import json
import math
import re
from os import PathLike
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from ...inputs.columns import Column, require_unique
from ...inputs.imputation import ImputingSchema
from ...inputs.schema import Schema
from ...types import Array, PathOrFile
from ..state import State
from .archive import Archive, open_to_read, require, write_archive
from .json_labels import decode_label, encode_label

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
    state = state.compacted()
    header = _header_of(state)
    arrays = {"header": np.frombuffer(_as_json(header).encode(), np.uint8), "theta": state.theta}
    if header["classes"] is None:
        arrays["classes"] = state.classes
    if state.features is not None:
        arrays["features"] = state.features
    if isinstance(state.schema, ImputingSchema):
        arrays["fills"] = state.schema.fills
        arrays["flagged"] = state.schema.flagged
    write_archive(arrays, path)


def _header_of(state: State) -> Header:
    classes = None
    if state.classes.dtype == object:  # NumPy would pickle such an array
        classes = [encode_label(label) for label in state.classes]
    columns = None
    if state.schema.columns is not None:
        columns = [_encode_column(column) for column in state.schema.columns]
    return {
        "format": _FORMAT,
        "version": _least_version(state),
        "objective": None if math.isnan(state.objective) else float(state.objective),
        "gap": None if math.isnan(state.gap) else float(state.gap),
        "converged": bool(state.converged),
        "n_iter": int(state.n_iter),
        "needs_offset": state.needs_offset,
        "n_features": int(state.schema.n_plain_features),
        "classes": classes,
        "columns": columns,
    }


def _least_version(state: State) -> int:
    """The earliest version whose readers get this model right."""
    if isinstance(state.schema, ImputingSchema):
        return 3
    if state.needs_offset or state.features is not None:
        return 2
    return 1


def _encode_column(column: Column) -> dict[str, Any]:
    return {
        "name": encode_label(column.name),
        "levels": encode_label(column.levels),
        "boolean": column.is_boolean,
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
                return _decode_state(header, archive)
        except Exception as error:  # damaged bytes can raise nearly anything
            raise ValueError(
                f"{name} is not a model saved by softmax_numba, or it is truncated or damaged "
                f"({error!r:.100}). Restore it from a copy, or save the model again."
            ) from error
    raise ValueError(
        f"{name} has format version {header['version']}, newer than this release's "
        f"{_VERSION}. Upgrade softmax-numba to read it."
    )


def _decode_state(header: Header, archive: Archive) -> State:
    """Every shape and position is checked, because the kernels trust them."""
    theta = archive.read("theta")
    optional = {"gap": None, "needs_offset": False, "n_features": len(theta) - 1}
    header = optional | header
    for key, types in _HEADER_TYPES.items():
        require(type(header[key]) in types, f"{key} has a wrong type")
    require(header["version"] >= 1 and header["n_iter"] >= 0, "a negative count")

    classes = _decode_classes(header, archive)
    schema = _decode_schema(header, archive)
    features = None
    n_stored = schema.n_features
    if archive.has("features"):
        features = _read_positions(archive, "features", schema.n_features)
        n_stored = len(features)
    shape = n_stored + 1, len(classes)
    require(theta.shape == shape and len(theta), "the coefficients do not match the header")
    require(theta.dtype == float and np.isfinite(theta).all(), "bad coefficients")
    return State(
        theta=theta,
        classes=classes,
        schema=schema,
        objective=np.nan if header["objective"] is None else header["objective"],
        converged=header["converged"],
        n_iter=header["n_iter"],
        gap=np.nan if header["gap"] is None else header["gap"],
        features=features,
        needs_offset=header["needs_offset"],
    )


def _decode_classes(header: Header, archive: Archive) -> Array:
    if header["classes"] is None:
        classes = archive.read("classes")
    else:
        classes = np.fromiter(map(decode_label, header["classes"]), dtype=object)
    require(classes.ndim == 1 and len(classes) > 1, "too few classes")
    require(len(set(classes.tolist())) == len(classes), "repeated classes")
    return classes


def _decode_schema(header: Header, archive: Archive) -> Schema:
    if header["columns"] is None:
        schema = Schema(header["n_features"])
    else:
        schema = Schema.of([_decode_column(column) for column in header["columns"]])
        require_unique(schema.feature_names)
    if header["version"] < 3:
        return schema
    fills = archive.read("fills")
    require(fills.shape == (schema.n_features,), "the fills do not match the header")
    require(fills.dtype == float and np.isfinite(fills).all(), "bad fills")
    flagged = _read_positions(archive, "flagged", schema.n_features)
    return ImputingSchema.around(schema, fills, flagged)


def _decode_column(record: dict[str, Any]) -> Column:
    require(type(record["levels"]) in (list, NoneType), "bad column levels")
    require(type(record["boolean"]) is bool, "bad column type")
    return Column(decode_label(record["name"]), decode_label(record["levels"]), record["boolean"])


def _read_positions(archive: Archive, name: str, n_features: int) -> Array:
    """Return an array of features' positions, which must rise and lie in range(n_features)."""
    positions = archive.read(name).astype(np.intp, casting="safe")
    steps = np.diff([-1, *positions, n_features])
    require((steps > 0).all(), f"bad positions in {name}")
    return positions
