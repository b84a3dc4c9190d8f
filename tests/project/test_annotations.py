"""The public names can be introspected."""

import inspect
import re
import typing

import pytest

import softmax_numba as sn
from softmax_numba import sklearn

PUBLIC = [(module, name) for module in (sn, sklearn) for name in module.__all__]
# These have only a docstring, and `inspect` seeks a class in its public module, not where it is.
EXCEPTIONS = {"ConvergenceWarning", "SeparationError", "SeparationWarning"}


def functions_of(value):
    """A function, or a class with the methods and properties that we wrote."""
    yield value
    for name, member in vars(value).items() if inspect.isclass(value) else ():
        member = member.fget if isinstance(member, property) else member
        is_ours = inspect.isfunction(member) and member.__module__.startswith("softmax_numba")
        if is_ours and not name.startswith("_"):
            yield member


@pytest.mark.parametrize("module, name", PUBLIC)
def test_annotations_resolve(module, name):
    for function in functions_of(getattr(module, name)):
        hints = typing.get_type_hints(function)
        if inspect.isfunction(function):
            assert hints.keys() == {*inspect.signature(function).parameters, "return"} - {"self"}


@pytest.mark.parametrize("module, name", [case for case in PUBLIC if case[1] not in EXCEPTIONS])
def test_the_source_can_be_read(module, name):
    assert re.search(rf"^(class|def) {name}\b", inspect.getsource(getattr(module, name)), re.M)


def test_the_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", sn.__version__)
