"""Imports run one way: down the list in docs/internals.md."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest

import softmax_numba as sn

from ..helpers import ROOT, run_code

PACKAGE = ROOT / "softmax_numba"
INTERNAL = PACKAGE / "_internal"
PUBLIC = ""  # the modules outside `_internal`, whose classes `fitting` makes
LAYERS = [
    "fitting",
    PUBLIC,
    "results.stored",
    "inference",
    "results",
    "inputs",
    "solver",
    "rows",
    "core",
    "jit",
]
SHARED = ["errors", "types"]


def module_name(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(file): file for file in PACKAGE.rglob("*.py")}


def imports_of(file):
    """Our modules that the file imports, also inside a function or only for annotations."""
    package = ".".join(file.parent.relative_to(ROOT).parts)
    found = set()
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                found.add(submodule if submodule in MODULES else source)
    return found & MODULES.keys()


def layer_of(module):
    path = module.partition(f".{INTERNAL.name}.")[2].split(".")
    subfolder = ".".join(path[:2])
    return subfolder if subfolder in LAYERS else path[0]


def layers_used_in(file):
    return {layer_of(module) for module in imports_of(file)}


def test_every_folder_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/*.py")} == {INTERNAL.name}
    assert {layer_of(module) for module in MODULES} == {*LAYERS, *SHARED}
    assert {file.stem for file in INTERNAL.glob("*.py")} == {"__init__", *SHARED}


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != PUBLIC])
def test_no_import_runs_upward(layer):
    allowed = {*LAYERS[LAYERS.index(layer) :], *SHARED}
    for module, file in MODULES.items():
        if layer_of(module) == layer:
            assert layers_used_in(file) <= allowed, module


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
    code = "from softmax_numba._internal.jit import cache; print(*cache._watched)"
    assert modules and modules <= set(run_code(code).split())


def test_private_numba_names_are_in_one_file():
    users = [file.name for file in PACKAGE.rglob("*.py") if "numba.core" in file.read_text("utf-8")]
    assert users == ["linking.py"]


def test_there_is_no_import_cycle():
    needs = {module: imports_of(file) for module, file in MODULES.items()}
    # `infer` names its result as an attribute of the package, which loads it only when asked.
    needs[sn.infer.__globals__["__name__"]].remove(PACKAGE.name)
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError, with the cycle
    assert order.index("softmax_numba.model") < order.index("softmax_numba.paths")


def test_the_map_names_every_folder_and_the_docs_name_no_missing_file():
    page = (ROOT / "docs" / "internals.md").read_text("utf-8")
    the_map = page.partition("## Map of the source")[2].partition("`reference/` and")[0]
    folders = {file.parent.relative_to(INTERNAL).as_posix() for file in INTERNAL.glob("*/**/*.py")}
    assert set(re.findall(r"`([a-z_/]+)/`", the_map)) == folders | {INTERNAL.name}
    for path in re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", page):
        assert any((folder / path).exists() for folder in (INTERNAL, PACKAGE, ROOT, ROOT / "tests"))


def test_no_folder_is_a_heap_and_no_two_files_share_a_name():
    files = list(INTERNAL.rglob("*.py"))
    assert max(Counter(file.parent for file in files).values()) <= 15
    names = Counter(file.name for file in files if file.name != "__init__.py")
    assert max(names.values()) == 1, names.most_common(3)
