"""The version that every pickle carries.

To change what is stored, raise `VERSION`, and add a step to `up_to_date` that turns the previous
version's dict into the new one's.
"""

from typing import Any, TypeAlias

Plain: TypeAlias = dict[str, Any]  # of builtins, arrays, the user's labels and our public classes

VERSION = 1


def with_version(fields: Plain) -> Plain:
    return {"version": VERSION} | fields


def require_known_version(stored: Plain, class_name: str) -> None:
    """Raise ValueError if a later release wrote this, since its fields may mean something else."""
    version = stored.get("version", VERSION)
    if version > VERSION:
        raise ValueError(
            f"This {class_name} was pickled by a later release of softmax-numba: it has version "
            f"{version}, and this release reads up to version {VERSION}. Upgrade softmax-numba "
            "to open it."
        )


def up_to_date(stored: Plain, class_name: str) -> Plain:
    """Return what `__setstate__` was given, as the current version would have stored it."""
    require_known_version(stored, class_name)
    if "version" not in stored:
        from .old.results import TO_VERSION_1

        stored = TO_VERSION_1[class_name](stored)
    return stored
