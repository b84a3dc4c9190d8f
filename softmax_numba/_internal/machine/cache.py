"""Compiles a function for one signature, and keeps the machine code on disk.

Numba's own cache would not do. It watches only the file that a function is in, so an edit to a
callee leaves stale code. It trusts what it reads, so a damaged entry aborts the process. And it
ignores a folder that it cannot write to, such as a container's.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba import config, njit

from .simd import CPU, Typed
from .unstable import (
    BARE,
    NO_WRAPPERS,
    AppDirs,
    CFunc,
    NullCache,
    QuickCompiler,
    address_of,
    dumps,
    rebuild_compiled,
    reduce_compiled,
    set_cache,
)

# Full fastmath would assume that nothing is NaN, and NaN is how bad input is noticed.
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", **BARE}

_COMPILED = "core", "machine", "plain"  # the folders whose sources decide the machine code
_CHECKSUM_BYTES = 32

_unsaved: dict[str, bytes] = {}  # by file name: what this process compiled, and no folder took


@cache
def _environment() -> str:
    """Return all that decides the machine code, apart from the function and its signature."""
    package = Path(__file__).parents[1]
    files = sorted(file for name in _COMPILED for file in package.glob(f"{name}/*.py"))
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    return f"{sources} {versions} {sys.platform} {CPU}"


def unique_name(function: Callable[..., Any], signature: Typed) -> str:
    """Return a name for the function's symbol and file, which no other machine code shares."""
    identity = f"{_environment()} {function.__module__} {signature}"
    return f"{function.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"


def cache_folders() -> list[Path]:
    """Return where machine code is looked for. It is written to the first that allows it."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "softmax_numba")]
    users_own = AppDirs(appname="numba", appauthor=False).user_cache_dir
    return [Path(__file__).parent / "__pycache__", Path(users_own, "softmax_numba")]


class _CacheEntry(NullCache):
    """One function's file: a checksum, then its pickled machine code. Numba calls the methods."""

    def __init__(self, name: str) -> None:
        self._file_name = f"{name}.nbc"

    def load_overload(self, signature: Typed, context: Typed) -> Typed:
        """Return the compiled function, or None if it must be compiled."""
        context.refresh()
        for folder in cache_folders():
            with suppress(OSError):
                stored = (folder / self._file_name).read_bytes()
                content = stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES]:
                    return rebuild_compiled(context, *pickle.loads(content))
        return None

    def save_overload(self, signature: Typed, compiled: Typed) -> None:
        assert not compiled.library.has_dynamic_globals, "it holds an address of this process"
        content = dumps(reduce_compiled(compiled))
        stored = hashlib.sha256(content).digest() + content
        try:
            _save(self._file_name, stored)
        except OSError:  # the function works all the same
            _unsaved[self._file_name] = stored


def require_saved() -> None:
    """Raise OSError unless all that this process has compiled is now in the cache."""
    for file_name, stored in list(_unsaved.items()):
        _save(file_name, stored)
        _unsaved.pop(file_name, None)


def _save(file_name: str, stored: bytes) -> None:
    refusals = []
    for folder in cache_folders():
        try:
            _write_whole(folder / file_name, stored)
            return
        except OSError as error:
            refusals.append(f"{folder} ({error.strerror})")
    raise OSError(
        f"No cache folder is writable: {'; '.join(refusals)}. Set NUMBA_CACHE_DIR to a folder "
        "that is, both now and wherever the library is then used."
    )


def _write_whole(file: Path, content: bytes) -> None:
    """Write a file so that another process sees all of the file or none of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_suffix(f".{os.urandom(8).hex()}.tmp")
    try:
        temporary.write_bytes(content)
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def _require_compiler() -> None:
    if config.DISABLE_JIT:
        raise RuntimeError(
            "softmax_numba cannot run with NUMBA_DISABLE_JIT set: its kernels use vector "
            "instructions that Python cannot interpret. Unset the variable."
        )


def _copy(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Return the function under another name, from which Numba makes its own symbols."""
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = name
    return copy


@cache
def c_function(function: Callable[..., Any], signature: Typed) -> Typed:
    """Compile a function with C's calling convention, to last as long as the process."""
    _require_compiler()
    name = unique_name(function, signature)
    types = signature.args, signature.return_type
    compiled = CFunc(_copy(function, name), types, {}, OPTIONS, QuickCompiler)
    set_cache(compiled, _CacheEntry(name))
    compiled.compile()
    return compiled


@cache
def define_symbol(
    name: str, function: Callable[..., Any], signature: Typed, may_reorder: bool = False
) -> Typed:
    """Compile a function that only compiled code calls, by this name, and keep it alive.

    It has Numba's calling convention, since a wrapper for C's would take as long to compile as most
    of these functions do.
    """
    _require_compiler()
    options = OPTIONS | NO_WRAPPERS
    if may_reorder:
        options["fastmath"] = {"contract", "reassoc"}
    jitted = njit(_copy(function, name), pipeline_class=QuickCompiler, **options)
    set_cache(jitted, _CacheEntry(name))
    jitted.compile(signature)
    binding.add_symbol(name, address_of(jitted))
    return jitted


def load(jitted: Typed, signature: Typed) -> None:
    """Compile an `njit` function that Python calls, in place."""
    _require_compiler()
    jitted.py_func.__qualname__ = unique_name(jitted.py_func, (signature, config.BOUNDSCHECK))
    set_cache(jitted, _CacheEntry(jitted.py_func.__qualname__))
    jitted.compile(signature)
