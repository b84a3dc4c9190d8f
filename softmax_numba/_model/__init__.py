"""A fitted model, its file, and plots."""

from .model import Model  # the first release's pickles name it here

__all__ = ["Model"]
