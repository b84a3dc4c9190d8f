"""Keeps machine code on disk.

Numba's own cache would not do. It watches only the file that a function is in, so an edit to a
callee leaves stale code. It trusts what it reads, so a damaged entry aborts the process. And it
ignores a folder that it cannot write to, such as a container's.
"""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba

_PACKAGE = __name__.partition(".")[0]
_CHECKSUM_BYTES = 32

# The modules that decide the machine code, as they were imported: a file may be edited after that.
_watched: dict[str, bytes] = {}


def watch(module: str) -> None:
    """Note the file that a module is loaded from: its source, or a `.pyc` if there is none."""
    if module in _watched:
        return
    _watched[module] = b""
    spec: Any = sys.modules[module].__spec__
    with suppress(OSError, AttributeError):  # a frozen program has only its version
        _watched[module] = hashlib.sha256(spec.loader.get_data(spec.origin)).digest()


@cache
def software(module: str) -> str:
    """Return a digest of all the software that decides the machine code of a module's functions.

    All of our modules that have compiled code are imported with the package.
    """
    versions = [sys.modules[_PACKAGE].__version__, numba.__version__, llvmlite.__version__]
    names = sorted(name for name in _watched if name.startswith(f"{_PACKAGE}.") or name == module)
    identity = f"{sys.implementation.cache_tag} {versions} {[_watched[name] for name in names]}"
    return hashlib.sha256(identity.encode()).hexdigest()


class Cache:
    """A file for each function: a checksum, and then its content."""

    def __init__(self, users_folder: str) -> None:
        self.folders = [Path(__file__).parent / "__pycache__", Path(users_folder, _PACKAGE)]
        if numba.config.CACHE_DIR:
            self.folders = [Path(numba.config.CACHE_DIR, _PACKAGE)]
        self._unsaved: dict[str, bytes] = {}  # what this process compiled, and no folder took

    def read(self, name: str) -> bytes | None:
        """Return the content, or None if it is missing or damaged."""
        for folder in self.folders:
            with suppress(OSError):
                stored = (folder / f"{name}.nbc").read_bytes()
                content = stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES]:
                    return content
        return None

    def write(self, name: str, content: bytes) -> None:
        try:
            self._save(name, content)
        except OSError:  # the function works all the same
            self._unsaved[name] = content

    def require_saved(self) -> None:
        """Raise OSError unless all that this process has compiled is now on disk."""
        for name, content in list(self._unsaved.items()):
            self._save(name, content)
            self._unsaved.pop(name, None)

    def _save(self, name: str, content: bytes) -> None:
        """Write to the first folder that allows it."""
        refusals = []
        for folder in self.folders:
            try:
                _write_whole(folder / f"{name}.nbc", hashlib.sha256(content).digest() + content)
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
