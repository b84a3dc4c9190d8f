"""A fitted model, and its file."""

from .model import Model  # the first release's pickles name it here

__all__ = ["Model"]
