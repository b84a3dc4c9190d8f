"""No stored result depends on a private name, so any of them may change."""

import os
import pickle
import re
import shutil
import subprocess
import sys

import pytest

from ..helpers import ROOT
from ..releases import CASES

OPEN_EVERYTHING = """
import gzip, pathlib, pickle, sys
from numpy.testing import assert_allclose
import softmax_numba as sn
from tests import old_inference, releases

assert pathlib.Path(sn.__file__).is_relative_to(pathlib.Path.cwd())
data = pathlib.Path(sys.argv[1])

def read(name):
    return pickle.loads(gzip.decompress((data / name).read_bytes()))

for file in data.glob("*.pickle"):
    assert repr(pickle.loads(file.read_bytes()))
for file in data.glob("*.npz"):
    assert repr(sn.load(file))
cases = old_inference.make_cases()[1]
for version in ("v1", "v2"):
    for name, (_, used, numbers) in read(f"inference-{version}.pickle.gz").items():
        X, options = cases[name]
        result = pickle.loads(used)
        assert_allclose(result.table().iloc[:, :6], numbers["table"], 1e-9, 1e-9)
        found = result.model.predict_proba(X, offset=options.get("offset"))
        assert_allclose(found[:9], numbers["probabilities"], 1e-9, 1e-9)
for name, stored in read("release-0.3.0.pickle.gz").items():
    result = pickle.loads(stored["used"])
    if name in releases.STUDIES:
        found = releases.numbers_of(result.model, name)["probabilities"]
        assert_allclose(found, stored["numbers"]["probabilities"], 1e-9, 1e-9)
result, expected = pickle.loads(pathlib.Path("today.pickle").read_bytes())
assert_allclose(result.model.predict_proba(releases.PEOPLE), expected, 1e-12)
"""


def subclasses_in(folder, base):
    sources = "".join(file.read_text("utf-8") for file in folder.rglob("*.py"))
    names = re.findall(rf"^class (\w+)\({base}\)", sources, re.MULTILINE)
    assert names
    return names


def rename_classes(package):
    """Rename the kernels' records and the formula's schema, but not in the list of old names."""
    names = subclasses_in(package / "_internal/core", "NamedTuple")
    names += subclasses_in(package / "_internal/inference", "Schema")
    pattern = re.compile(rf"\b({'|'.join(names)})\b")
    for file in package.rglob("*.py"):
        if file.parent.name != "old":
            file.write_text(pattern.sub(r"Renamed\1", file.read_text("utf-8")), "utf-8")


@pytest.mark.slow
def test_the_fixtures_open_after_private_classes_are_renamed(tmp_path):
    only_source = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "softmax_numba", tmp_path / "softmax_numba", ignore=only_source)
    rename_classes(tmp_path / "softmax_numba")
    X, make = CASES["splines"]
    result = make(X)
    (tmp_path / "today.pickle").write_bytes(pickle.dumps((result, result.model.predict_proba(X))))
    # With -c the current folder is searched first, so the copy hides the real package.
    command = [sys.executable, "-c", OPEN_EVERYTHING, ROOT / "tests/data"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
