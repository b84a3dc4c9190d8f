"""Writes and reads a NumPy .npz archive, safely: all or nothing, and trusting no declared size."""

import io
import os
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, ZipFile

import numpy as np

from ...types import Array, PathOrFile


def write_archive(arrays: dict[str, Any], target: PathOrFile) -> None:
    """An open file gets one write, so it may be a pipe, or be compressing what it is given."""
    if isinstance(target, str | os.PathLike):
        _replace_file(arrays, target)
        return
    _require_binary_file(target, "write")
    whole = io.BytesIO()
    np.savez(whole, **arrays)
    target.write(whole.getvalue())


def open_to_read(source: PathOrFile) -> BinaryIO:
    """An open file is copied, since an archive is read from its end and a stream cannot seek."""
    if isinstance(source, str | os.PathLike):
        return open(source, "rb")
    _require_binary_file(source, "read")
    contents = source.read()
    if not contents:
        raise ValueError("The file has nothing left to read. If it was just written, call seek(0).")
    return io.BytesIO(contents)


def _require_binary_file(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"path must be a path or a file that is open to {method} bytes, not a "
            f"{type(file).__name__}. Open it with the mode '{method[0]}b', or use an io.BytesIO."
        )


def _replace_file(arrays: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves an old file whole."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    temporary = target.with_name(f".{os.urandom(8).hex()}.tmp")
    is_replacement = target.exists()
    # The old file may be private, so its replacement is too until it takes the same permissions.
    opener = partial(os.open, mode=0o600 if is_replacement else 0o666)
    try:
        with open(temporary, "xb", opener=opener) as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if is_replacement:
            _copy_access(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_access(source: Path, destination: Path) -> None:
    with suppress(PermissionError):  # better private than open to another group
        group = source.stat().st_gid
        if destination.stat().st_gid != group:
            shutil.chown(destination, group=group)
        shutil.copymode(source, destination)


class Archive:
    """np.load would allocate what a file declares. This takes only the bytes that it holds."""

    def __init__(self, file: BinaryIO) -> None:
        self._zip = ZipFile(file)
        self._file_size = file.seek(0, os.SEEK_END)

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._zip.namelist()

    def read(self, name: str) -> Array:
        """Return a writable, C-ordered array in this machine's byte order."""
        entry = self._zip.getinfo(f"{name}.npy")
        require(entry.compress_type == ZIP_STORED, f"{name} is compressed")
        require(entry.compress_size <= self._file_size, f"{name} is larger than the file")
        with self._zip.open(entry) as member:
            require(np.lib.format.read_magic(member) == (1, 0), f"{name} has another layout")
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
            values = np.frombuffer(member.read(), dtype)
        values = values.reshape(shape, order="F" if is_fortran else "C")
        return values.astype(dtype.newbyteorder("="), order="C")


def require(condition: Any, fault: str) -> None:
    """Raise ValueError unless a file's contents meet the condition."""
    if not condition:
        raise ValueError(fault)
