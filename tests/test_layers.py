"""Imports run one way: down the list in docs/internals.md."""

import ast

from .helpers import ROOT

PACKAGE = ROOT / "softmax_numba"
LAYERS = ["_api", "_inference", "_model", "_inputs", "_solver", "_data", "_core", "_machine"]
SHARED = ["_errors", "_types"]


def layers_imported_by(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == 2:
            yield (node.module or node.names[0].name).split(".")[0]
        elif isinstance(node, ast.ImportFrom):
            assert not (node.module or "").startswith("softmax_numba"), file


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/*.py")} == set(LAYERS)


def test_no_import_runs_upward():
    for depth, layer in enumerate(LAYERS):
        for file in (PACKAGE / layer).glob("*.py"):
            assert set(layers_imported_by(file)) <= {*LAYERS[depth + 1 :], *SHARED}, file


def test_private_numba_names_are_in_one_file():
    users = [file.name for file in PACKAGE.rglob("*.py") if "numba.core" in file.read_text()]
    assert users == ["unstable.py"]
