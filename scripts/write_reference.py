"""Writes docs/reference.md from the docstrings of every public name.

Run `python scripts/write_reference.py` after changing one. A test checks that the page is current.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import softmax_numba
import softmax_numba.sklearn

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
MODULES = softmax_numba, softmax_numba.sklearn
INTRODUCTION = """# Reference

Every public name and argument. This page is made from the docstrings, which `help` also shows, by
`python scripts/write_reference.py`."""

# A docstring's sections that are lists of "name: text", and the heading of each table's names.
TABLES = {"Args": "argument", "Attributes": "attribute", "Warns": "warning", "Raises": "error"}
SECTION = re.compile(r"^(\w+):\n((?:    .*\n?)+)", re.MULTILINE)
ENTRY = re.compile(r"^    (\S.*?): (.*(?:\n        .*)*)", re.MULTILINE)


class Member(NamedTuple):
    """A public function or class, or a class's method or property."""

    name: str  # such as "Model.predict"
    value: Any
    owner: type | None = None

    @property
    def docstring(self) -> str:
        return inspect.getdoc(self.value) or ""

    @property
    def parameters(self) -> list[inspect.Parameter] | None:
        """What a user passes, or None if it is not called, or the arguments are scikit-learn's.

        Results and errors are made by the library, so of the classes only estimators count.
        """
        function = self.value
        if isinstance(function, type):
            function = function.__init__ if hasattr(function, "fit") else None  # type: ignore[misc]
        if not inspect.isfunction(function) or not is_ours(function):
            return None
        parameters = inspect.signature(function).parameters.values()
        return [parameter for parameter in parameters if parameter.name != "self"]


def is_ours(function: Any) -> bool:
    return function.__module__.startswith("softmax_numba")


def members(module: ModuleType) -> Iterator[Member]:
    """The module's functions, and then each class followed by its own members."""
    named = [Member(name, getattr(module, name)) for name in module.__all__]
    yield from (member for member in named if not isinstance(member.value, type))
    classes = [member for member in named if isinstance(member.value, type)]
    for member in sorted(classes, key=lambda member: issubclass(member.value, Exception)):
        yield member
        for name, value in vars(member.value).items():
            is_method = inspect.isfunction(value) and is_ours(value)
            is_property = type(value).__name__ in ("property", "cached_property")
            if not name.startswith("_") and (is_method or is_property):
                yield Member(f"{member.name}.{name}", value, owner=member.value)


def page() -> str:
    parts = [INTRODUCTION]
    for module in MODULES:
        parts += [f"## `{module.__name__}`", contents(module)]
        parts += [describe(member) for member in members(module)]
    return "\n\n".join(parts) + "\n"


def contents(module: ModuleType) -> str:
    names = [member.name for member in members(module) if member.owner is None]
    return ", ".join(f"[`{name}`](#{name.lower()})" for name in names)


def describe(member: Member) -> str:
    level = "###" if member.owner is None else "####"
    parts = [f"{level} `{member.name}`"]
    if member.parameters is not None:
        parts.append(f"```text\n{call(member.name, member.parameters)}\n```")
    parts.append(SECTION.sub(section, member.docstring).strip())
    return "\n\n".join(parts)


def call(name: str, parameters: list[inspect.Parameter]) -> str:
    """The signature, with defaults and without annotations."""
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")


def section(match: re.Match[str]) -> str:
    """A section such as "Args:" as a table, or any other as a paragraph."""
    title, body = match.groups()
    if title not in TABLES:
        return f"{title}: {' '.join(body.split())}\n"
    lines = [f"| {TABLES[title]} | meaning |", "|---|---|"]
    for names, text in ENTRY.findall(body):
        label = ", ".join(f"`{name}`" for name in names.split(", "))
        meaning = " ".join(text.split()).replace("|", r"\|")
        lines.append(f"| {label} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
