"""docs/reference.md is current, and describes every public name and argument."""

import inspect
import re

import pytest

from scripts import write_reference

MEMBERS = [
    member for module in write_reference.MODULES for member in write_reference.members(module)
]


def test_the_page_is_current():
    is_current = write_reference.PAGE.read_text("utf-8") == write_reference.page()
    assert is_current, "A docstring or a signature changed. Run python scripts/write_reference.py."


def test_every_public_name_has_a_heading():
    text = write_reference.PAGE.read_text("utf-8")
    for module in write_reference.MODULES:
        assert all(f"\n### `{name}`\n" in text for name in module.__all__)
    for name in ("Model.coef", "Model.predict", "Inference.lr_test", "SoftmaxClassifier.fit"):
        assert f"\n#### `{name}`\n" in text


@pytest.mark.parametrize("member", MEMBERS, ids=lambda member: member.name)
def test_every_argument_is_described(member):
    """Either where it is taken, or in its class, for one that several methods share."""
    assert member.docstring
    text = f"{member.docstring}\n{inspect.getdoc(member.owner) if member.owner else ''}"
    names = [parameter.name for parameter in member.parameters or []]
    assert [name for name in names if not is_described(name, text)] == []


def is_described(name, text):
    """As an entry of a list of arguments, or in backquotes in a sentence."""
    return f"`{name}`" in text or re.search(rf"^    (\w+, )*{name}(, \w+)*: ", text, re.MULTILINE)
