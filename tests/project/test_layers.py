"""Imports run one way: down the list in docs/internals.md."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

from ..helpers import ROOT, run_code

PACKAGE = ROOT / "softmax_numba"
INTERNAL = PACKAGE / "_internal"
PUBLIC = ""  # the modules outside `_internal`, whose classes `api` makes
LAYERS = [
    "api",
    PUBLIC,
    "stored",
    "inference",
    "model",
    "inputs",
    "solver",
    "data",
    "plain",
    "core",
    "machine",
]
SHARED = ["errors", "lazy", "types"]


def layers_imported_by(source, package):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{module}.{name}" for name in names]
            for parts in (name.split(".") for name in names):
                if parts[0] == PACKAGE.name:
                    yield parts[2] if parts[1:2] == [INTERNAL.name] else PUBLIC


def layers_used_in(file):
    package = ".".join(file.parent.relative_to(ROOT).parts)
    return set(layers_imported_by(file.read_text("utf-8"), package))


@pytest.mark.parametrize(
    "source, layer",
    [
        ("import os, softmax_numba._internal.api.fit as f", "api"),
        ("def f():\n import softmax_numba", PUBLIC),
        ("from ...model import Model", PUBLIC),
        ("from softmax_numba._internal.api import fit", "api"),
        ("from .. import api", "api"),
        ("from ..api.fit import fit", "api"),
        ("from .dense import Dense", "core"),
    ],
)
def test_every_way_to_import_is_seen(source, layer):
    assert list(layers_imported_by(source, "softmax_numba._internal.core")) == [layer]


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/*.py")} == {INTERNAL.name}
    assert {file.parent.name for file in INTERNAL.glob("*/*.py")} == set(LAYERS) - {PUBLIC}
    assert {file.stem for file in INTERNAL.glob("*.py")} == {"__init__", *SHARED}


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != PUBLIC])
def test_no_import_runs_upward(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], *SHARED}
    for file in (INTERNAL / layer).rglob("*.py"):
        assert layers_used_in(file) <= allowed, file


def test_the_shared_modules_need_no_layer():
    for name in SHARED:
        assert layers_used_in(INTERNAL / f"{name}.py") <= set(SHARED), name


def test_every_kernel_is_imported_with_the_package():
    """The cache's key covers no other, and `precompile` would not find it."""
    compiling = re.compile(r"^@(kernel|helper|summing|inlined|overload)", re.M)
    modules = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts)
        for file in PACKAGE.rglob("*.py")
        if compiling.search(file.read_text("utf-8"))
    }
    code = "from softmax_numba._internal.machine import cache; print(*cache._watched)"
    assert modules and modules <= set(run_code(code).split())


def test_private_numba_names_are_in_one_file():
    users = [file.name for file in PACKAGE.rglob("*.py") if "numba.core" in file.read_text("utf-8")]
    assert users == ["linking.py"]


@pytest.mark.parametrize("layer", ["inference", "inputs"])
def test_no_import_cycle(layer):
    needs = {}
    for file in (INTERNAL / layer).rglob("*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        needs[module] = set()
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                package = module.rpartition(".")[0]
                source = resolve_name("." * node.level + (node.module or ""), package)
                needs[module] |= {source, *(f"{source}.{alias.name}" for alias in node.names)}
    assert any(needed & needs.keys() for needed in needs.values())
    TopologicalSorter(needs).prepare()  # raises CycleError
