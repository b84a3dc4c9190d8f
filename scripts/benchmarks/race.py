"""A race to the optimum: each peer runs at the loosest tolerance that reaches the gap."""

import sys
from typing import NamedTuple

from .cpu import Timing
from .objective import TARGET
from .processes import Process, scikit_learn_process
from .settings import Settings
from .sources import Dataset, Options, stored

_TOLERANCES = [10.0**-exponent for exponent in range(1, 13)]
_MOST_FOR_CHOLESKY = 5000  # coefficients; beyond, one of its iterations outlasts the race
_MOST_GRACE = 0.5  # seconds by which a noisy first run may exceed the leader's time


class Outcome(NamedTuple):
    timing: Timing  # the fastest peer's, or cut off if none reached the gap
    winner: str | None
    failed: list[str]  # peers whose process ended with an error

    def __str__(self) -> str:
        text = f"{self.winner or 'all'}, {self.timing}"
        if self.failed:
            text += f" ({', '.join(self.failed)} failed)"
        return text


def scikit_learn_solvers(data: Dataset) -> list[str]:
    """Return the Newton and quasi-Newton solvers that can take a problem of this size."""
    X, y = data
    n_coefficients = X.shape[1] * (y.max() + 1)
    if n_coefficients > _MOST_FOR_CHOLESKY:
        return ["newton-cg", "lbfgs"]
    return ["newton-cholesky", "newton-cg", "lbfgs"]


def race(
    peers: list[str],
    data: Dataset,
    options: Options,
    optimum: float,
    limit: float,
    settings: Settings,
) -> Outcome:
    """Find the fastest of the peers, if any reaches the gap in `limit` seconds."""
    goal = (1 + TARGET) * optimum
    best = Timing(limit, is_cut_off=True)
    winner = None
    failed = []
    process = scikit_learn_process()
    with stored(data) as folder:
        for peer in peers:
            # A peer that is clearly slower than the leader need not finish.
            grace = min(best.seconds, _MOST_GRACE)
            peer_limit = min(best.seconds + grace, limit)
            try:
                process.ask("read", folder)
                timing = _time_to_goal(process, peer, options, goal, peer_limit)
            except ChildProcessError as error:
                print(f"{peer} failed: {error}", file=sys.stderr)
                failed.append(peer)
                continue
            settings.detail(peer, data[0].shape, options, timing)
            if timing.seconds < best.seconds:
                best = timing
                winner = peer
    return Outcome(best, winner, failed)


def _time_to_goal(
    process: Process, peer: str, options: Options, goal: float, limit: float
) -> Timing:
    """Tighten the peer's tolerance until a fit reaches `goal`, or takes longer than `limit`."""
    for tol in _TOLERANCES:
        if process.ask("fit", peer, options, tol, limit, cpu_limit=limit) is None:
            break
        if process.ask("objective_of_last_fit") <= goal:
            return Timing(process.ask("mean_time_of_last_fit"))
    return Timing(limit, is_cut_off=True)
