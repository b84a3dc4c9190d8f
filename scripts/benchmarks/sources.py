"""Where the real data comes from. None of it is committed."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

Dataset = tuple[Any, Any]  # X, and labels from 0


class Missing(Exception):
    """Data or a peer is not installed. The message says how to get it."""


def debian_file(path: str, package: str) -> Path:
    if not Path(path).exists():
        raise Missing(f"run `apt-get install --no-install-recommends {package}`")
    return Path(path)


def python_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Missing(f"run `pip install {name.partition('.')[0]}`") from None
