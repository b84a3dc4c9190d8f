"""Compiles everything ahead of its first use."""

import pkgutil
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from .. import core, plain
from ..inputs.arguments import flag
from ..machine.cache import require_saved
from ..machine.compile import Kernel
from ..machine.ordinary import compiled
from ..machine.parallel import compile_loop


def precompile(*, progress: bool = True) -> None:
    """Compile every kernel into the disk cache, so that no later call compiles anything.

    Run it once for each installation, as in a Dockerfile. The cache may then be read-only. It
    serves the same kind of CPU, with the same versions of Python, Numba and this library.

    Args:
        progress: Whether to show a progress bar.

    Raises:
        OSError: If something had to be compiled, and no cache folder is writable.
    """
    from tqdm.auto import tqdm

    is_hidden = not flag("progress", progress)
    with tqdm(_compilations(), desc="compiling", unit="kernel", disable=is_hidden) as jobs:
        for job in jobs:
            job()
            require_saved()


def _compilations() -> list[Callable[[], object]]:
    """Return a job for each function that Python can call, in each storage and precision."""
    jobs: list[Callable[[], object]] = []
    for function in _entry_points():
        if isinstance(function, Kernel):
            jobs += [partial(function.compile, variant) for variant in function.variants()]
        else:
            jobs.append(function.compile)
    return [*jobs, compile_loop]


def _entry_points() -> list[Kernel | compiled]:
    """Return every kernel and `compiled` function. Only `core` and `plain` may define them."""
    values: list[Any] = []
    for package in (core, plain):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            values += vars(import_module(module.name)).values()
    found = [value for value in values if isinstance(value, Kernel | compiled)]
    return list(dict.fromkeys(found))  # one module may import another's
