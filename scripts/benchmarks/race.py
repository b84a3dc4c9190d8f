"""One race of the real peers, on one problem."""

import math
import os
import sys
import time
from typing import NamedTuple

from .measure import SCORING
from .ours import Options
from .plan import Settings
from .problems import stored
from .processes import peer_process
from .search import Fit, Peer, Setting, Trial, race
from .sources import Missing


class Outcome(NamedTuple):
    peers: dict[str, Peer]
    cells: dict[str, str]
    low: float  # bounds on the fastest peer's time
    high: float


def race_peers(
    names: list[str],
    problem: str,
    options: Options,
    optimum: float,
    allowance: float,
    settings: Settings,
) -> Outcome:
    """`names` has the likely winner first."""
    peers, notes = {}, {}

    def fit_of(name: str) -> Fit:
        process = peer_process(name, settings)
        process.start()

        def fit(setting: Setting, timeout: float) -> Trial:
            stop = {"tol": setting.tol, "max_iter": setting.max_iter}
            request = "fit", name, stored(problem), options, stop, setting.threads
            try:
                seconds, value, n_iter = process.ask(*request, timeout=timeout + SCORING)
            except ChildProcessError as error:
                print(f"{name} failed on {problem}: {error}", file=sys.stderr)
                notes[name] = "failed"
                return Trial(timeout, math.inf, 0)  # as if it had stalled
            return Trial(seconds, math.inf if math.isnan(value) else value / optimum - 1, n_iter)

        return fit

    cores = sorted({1, len(os.sched_getaffinity(0))}, reverse=True)
    for name in names:
        try:
            threads = [1] if name.startswith("sag") else cores  # SAG has no threads
            peers[name] = Peer(fit_of(name), threads, time.monotonic, name.startswith("newton"))
        except Missing as error:
            notes[name] = f"missing: {error}"
    low, high = race(list(peers.values()), settings.limit, allowance)
    cells = {name: str(peer) for name, peer in peers.items()}
    return Outcome(peers, cells | notes, low, high)
