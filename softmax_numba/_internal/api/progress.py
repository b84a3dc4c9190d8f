"""A progress bar that appears only when it is wanted."""

import sys
import threading
import time
from typing import Any, Self

from ..inputs.arguments import flag
from ..machine.threads import stop_if_abandoned, while_compiling

_DELAY = 2.0  # seconds


class Progress:
    """Counts iterations, or with `n_fits` whole fits, and shows the estimated gap."""

    def __init__(self, progress: Any, n_fits: int | None = None) -> None:
        if progress is None:
            is_terminal = getattr(sys.stderr, "isatty", bool)()
            delay = _DELAY if is_terminal or "ipykernel" in sys.modules else float("inf")
        else:
            delay = 0.0 if flag("progress", progress) else float("inf")
        self._due = time.monotonic() + delay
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

    def iteration(self, gap: float) -> None:
        self._advance(int(self._n_fits is None))
        if self._bar is not None:
            self._bar.set_postfix_str(f"estimated gap {gap:.1e}", refresh=False)

    def _compiling(self) -> None:
        self._advance(0)
        if self._bar is not None:
            self._bar.set_postfix_str("compiling, once")

    def finished_fit(self) -> None:
        self._advance(int(self._n_fits is not None))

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
