"""The first release's pickles look for `State` here."""

from ._model.file import State

__all__ = ["State"]
