"""What each release stored by running tests/public_names.py. Never regenerate a file."""

import importlib
import pickle

import pytest

import softmax_numba as sn
import softmax_numba.sklearn

from ..helpers import ROOT, run_code
from ..public_names import pickles_of

RELEASES = {
    file.stem.removeprefix("names-"): pickle.loads(file.read_bytes())
    for file in sorted(ROOT.glob("tests/data/names-*.pickle"))
}


@pytest.mark.parametrize("release", RELEASES)
def test_functions_classes_and_errors_open(release):
    for name, pickles in RELEASES[release]["names"].items():
        public = getattr(sn, name)
        opened = {form: pickle.loads(content) for form, content in pickles.items()}
        # 0.1.0 pickled a model as a call of its class, so that name is now a function to build one.
        if (release, name) != ("0.1.0", "Model"):
            assert opened["itself"] is public
        if "partial" in opened:
            call = opened["partial"]
            assert (call.func, call.args, call.keywords) == (public, (1,), {"n_threads": 2})
        if "instance" in opened:
            assert type(opened["instance"]) is public
            assert opened["instance"].args == ("a message",)


@pytest.mark.parametrize("release", RELEASES)
def test_the_error_of_a_bad_row_opens(release):
    content, message = RELEASES[release]["bad row"]
    error = pickle.loads(content)
    assert isinstance(error, ValueError)
    assert str(error) == message


@pytest.mark.parametrize("module", [sn, softmax_numba.sklearn])
def test_a_public_name_is_pickled_by_a_public_module(module):
    for name in module.__all__:
        for content in pickles_of(getattr(module, name)).values():
            assert b"softmax_numba._" not in content, name


def test_a_module_that_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("softmax_numba._api.predict")


@pytest.mark.slow
def test_importing_makes_no_old_module():
    code = """
        import sys, softmax_numba
        ours = [module for name, module in sys.modules.items() if name.startswith("softmax_numba")]
        print([module.__name__ for module in ours if not vars(module).get("__file__")])
    """
    assert run_code(code).strip() == "[]"
