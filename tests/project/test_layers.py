"""Imports run one way: down the list in docs/internals.md."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from ..helpers import ROOT

PACKAGE = ROOT / "softmax_numba"
LAYERS = ["_api", "_inference", "_model", "_inputs", "_solver", "_data", "_core", "_machine"]
SHARED = ["_errors", "_lazy", "_types"]


def layers_imported_by(source, package):
    """The top-level package counts as the layer "", which is above them all."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{name}" for name in names]
            yield from (f"{n}.".split(".")[1] for n in names if n.split(".")[0] == PACKAGE.name)


@pytest.mark.parametrize(
    "source, layer",
    [
        ("import os, softmax_numba._internal.api.fit as f", "_api"),
        ("def f():\n import softmax_numba", ""),
        ("from softmax_numba._internal.api import fit", "_api"),
        ("from .. import _api", "_api"),
        ("from .._api.fit import fit", "_api"),
        ("from .dense import Dense", "_core"),
    ],
)
def test_every_way_to_import_is_seen(source, layer):
    assert list(layers_imported_by(source, "softmax_numba._internal.core")) == [layer]


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/*.py")} == set(LAYERS)


def test_no_import_runs_upward():
    for depth, layer in enumerate(LAYERS):
        allowed = {*LAYERS[depth:], *SHARED, *[""] * (depth == 0)}  # for a public name in a hint
        for file in (PACKAGE / layer).glob("*.py"):
            source = file.read_text("utf-8")
            assert set(layers_imported_by(source, f"softmax_numba.{layer}")) <= allowed, file
    for name in SHARED:
        source = (PACKAGE / f"{name}.py").read_text("utf-8")
        assert set(layers_imported_by(source, "softmax_numba")) <= set(SHARED), name


def test_private_numba_names_are_in_one_file():
    users = [file.name for file in PACKAGE.rglob("*.py") if "numba.core" in file.read_text("utf-8")]
    assert users == ["unstable.py"]


def test_inference_has_no_import_cycle():
    needs = {}
    for file in (PACKAGE / "_inference").glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text("utf-8")))
        siblings = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.level == 1]
        needs[file.stem] = [node.module or node.names[0].name for node in siblings]
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError
    assert order.index("display") < order.index("result")
