"""A progress bar that appears only when it is wanted."""

import math
import sys
import threading
import time
from typing import Any, Self

from ..inputs.arguments import flag
from ..jit.threads import stop_if_abandoned, while_compiling

_DELAY = 2.0  # seconds


def _delay(progress: Any) -> float:
    """Return the seconds before a bar appears. Unasked, it does only where someone is watching."""
    if progress is not None:
        return 0.0 if flag("progress", progress) else math.inf
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    is_notebook = "ipykernel" in sys.modules
    return _DELAY if is_terminal or is_notebook else math.inf


class Progress:
    """Counts iterations, or with `n_fits` whole fits, and shows the estimated gap."""

    def __init__(self, progress: Any, n_fits: int | None = None) -> None:
        self._due = time.monotonic() + _delay(progress)
        self._n_fits = n_fits
        self._count = 0
        self._bar: Any = None
        self._lock = threading.Lock()  # folds report from their own threads

    def __enter__(self) -> Self:
        self._token = while_compiling.set(self._compiling)
        return self

    def __exit__(self, *_: object) -> None:
        while_compiling.reset(self._token)
        if self._bar is not None:
            self._bar.close()

    def iteration(self, gap: float, count: int = 1) -> None:
        self._advance(count if self._n_fits is None else 0)
        if self._bar is not None:
            self._bar.set_postfix_str(f"estimated gap {gap:.1e}", refresh=False)

    def _compiling(self) -> None:
        self._advance(0)
        if self._bar is not None:
            self._bar.set_postfix_str("compiling, once")

    def expect(self, n_fits: int) -> None:
        """Change the total, which a search learns only as it goes."""
        with self._lock:
            self._n_fits = (self._n_fits or 0) + n_fits
            if self._bar is not None:
                self._bar.total = self._n_fits

    def finished_fit(self, count: int = 1) -> None:
        self._advance(0 if self._n_fits is None else count)

    def _advance(self, steps: int) -> None:
        stop_if_abandoned()
        with self._lock:
            if self._bar is None and time.monotonic() >= self._due:
                from tqdm.auto import tqdm

                unit = "it" if self._n_fits is None else "fit"
                self._bar = tqdm(
                    desc="softmax", total=self._n_fits, initial=self._count, unit=unit, miniters=0
                )
            self._count += steps
            if self._bar is not None:
                self._bar.update(steps)
