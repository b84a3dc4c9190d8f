"""The first release's pickles look for `State` here."""

from ._model.state import State

__all__ = ["State"]
