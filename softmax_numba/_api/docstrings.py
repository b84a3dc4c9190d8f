"""Lets the `help()` of each function list all its arguments, while each is described once."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

_ARGUMENT = re.compile(r"^(    (\w+): .*(?:\n        .*)*)", re.MULTILINE)


def completed_from(source: Callable[..., object]) -> Callable[[Function], Function]:
    """Give a docstring the arguments that it leaves out, and the warnings, from `source`'s."""

    def complete(function: Function) -> Function:
        if function.__doc__:  # python -OO drops it
            shared, own = (inspect.getdoc(f) or "" for f in (source, function))
            texts = {name: text for text, name in _ARGUMENT.findall(f"{shared}\n{own}")}
            arguments = "\n".join(texts[name] for name in inspect.signature(function).parameters)
            summary, warnings = own.partition("Args:")[0], shared.partition("Warns:")[2]
            function.__doc__ = f"{summary}Args:\n{arguments}\n\nWarns:{warnings}"
        return function

    return complete
