"""The search for each peer's best time to the same answer, in few fits. It does no input or output.

A fit that misses the target proves that the peer needs longer than that fit took. A fit that is
cut off proves nothing, as it may have passed the target on the way. So fits are capped by
iterations, and each cap is chosen so that the fit ends in time.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from .measure import TARGET, duration

_TIGHT = 1e-14  # a tolerance that leaves the stopping to the cap
_TOLERANCES = [10.0**-exponent for exponent in range(3, 11)]
_GROWTH = 3.0  # the most that a cap grows
_NEWTON_GROWTH = 1.6  # from the ninth iteration, as Newton's later ones are far slower
_CLOSE = 1.1  # a miss and a hit this close in iterations settle a time
_FAVOURITE = 0.7  # the share of a race's time for the likely winner
_CHEAP = 0.04  # a fit shorter than this share of the peer's time is tried on each thread count
_PATIENCE = 2.0  # seconds that any fit may take, since ending one costs a new process
_ROUNDING = 1e-13  # smaller gaps are noise


class Trial(NamedTuple):
    seconds: float
    gap: float
    n_iter: int


class Setting(NamedTuple):
    tol: float
    max_iter: int
    threads: int


Fit = Callable[[Setting, float], Trial]  # raises TimeoutError after the seconds it is given


def _distance(trial: Trial) -> float:
    """How far from the target, as a logarithm."""
    return math.log(max(trial.gap, _ROUNDING) / TARGET)


class Peer:
    """What is known of one peer on one problem."""

    def __init__(
        self, fit: Fit, threads: Sequence[int], clock: Callable[[], float], is_newton: bool = False
    ) -> None:
        self._is_newton = is_newton
        self._fit, self._threads, self._clock = fit, list(threads), clock  # the faster count first
        self.trials: dict[Setting, Trial] = {}
        self.misses: list[Trial] = []  # capped by iterations, in rising order
        self._hit: Trial | None = None  # with the lowest cap
        self._too_slow = math.inf  # the lowest cap that was cut off
        self._first_iteration = 0.0  # the seconds after which even that was cut off
        self.is_stalled = False

    def by_iterations(self, limit: float, deadline: float) -> None:
        """Closes in on the lowest cap that reaches the target, or on a miss as long as `limit`."""
        cheap = _CHEAP * (deadline - self._clock())
        while cap := self._next_cap(limit, deadline - self._clock()):
            timeout = max(_PATIENCE, min(3 * limit, deadline - self._clock()))
            try:
                trial = self._run(Setting(_TIGHT, cap, self._threads[0]), timeout)
            except TimeoutError:
                self._too_slow = cap
                self._first_iteration = timeout if cap == 1 else 0.0
                continue
            if trial.seconds < cheap:
                trial = self._on_other_threads(Setting(_TIGHT, cap, self._threads[0]))
            if trial.gap <= TARGET:
                self._hit = trial._replace(n_iter=min(cap, trial.n_iter))
            else:
                self.is_stalled = trial.n_iter < cap and not self._hit
                self.misses.append(trial._replace(n_iter=cap))

    def by_tolerance(self, limit: float, deadline: float) -> None:
        """Tightens the peer's own rule until it reaches the target, or is no quicker than a cap."""
        if not (self._hit or self.misses):
            return
        longest = self._hit or self.misses[-1]
        with suppress(TimeoutError):
            for tol in _TOLERANCES:
                if self._clock() + longest.seconds > deadline:
                    break
                setting = Setting(tol, longest.n_iter, self._threads[0])
                trial = self._run(setting, _PATIENCE + 2 * longest.seconds)
                if trial.gap <= TARGET or trial.n_iter >= longest.n_iter or trial.seconds >= limit:
                    break

    def repeat(self, deadline: float) -> None:
        """Tries the best setting on the other thread count, then takes a median of three."""
        best = self._best_setting()
        if best and self._clock() + self.trials[best].seconds < deadline:
            self._on_other_threads(best)
            best = self._best_setting() or best
            first = self.trials[best]
            if self._clock() + 2 * first.seconds < deadline:
                with suppress(TimeoutError):
                    runs = [first, *(self._fit(best, _PATIENCE + 2 * first.seconds) for _ in "ab")]
                    median = statistics.median(run.seconds for run in runs)
                    self.trials[best] = first._replace(seconds=median)

    def _run(self, setting: Setting, timeout: float) -> Trial:
        self.trials[setting] = self._fit(setting, timeout)
        return self.trials[setting]

    def _on_other_threads(self, setting: Setting) -> Trial:
        best = self.trials[setting]
        for threads in [count for count in self._threads if count != setting.threads]:
            with suppress(TimeoutError):
                trial = self._run(setting._replace(threads=threads), _PATIENCE + 2 * best.seconds)
                if trial.seconds < best.seconds:
                    best = trial
                    self._threads.sort(key=lambda count: count != threads)
        return best

    def _best_setting(self) -> Setting | None:
        hits = [setting for setting, trial in self.trials.items() if trial.gap <= TARGET]
        return min(hits, key=lambda setting: self.trials[setting].seconds, default=None)

    def _next_cap(self, limit: float, left: float) -> int | None:
        if not self.misses:
            return 1 if not self.trials and self._too_slow > 1 else None
        miss = self.misses[-1]
        if self.is_stalled or miss.seconds >= limit or self._is_settled():
            return None
        if self._hit:
            margin = max(1, (self._hit.n_iter - miss.n_iter) // 5)
            cap = min(max(self._crossing(), miss.n_iter + margin), self._hit.n_iter - margin)
            return cap if self._hit.seconds < left and cap < self._too_slow else None
        growth = _NEWTON_GROWTH if self._is_newton and miss.n_iter >= 9 else _GROWTH
        wanted = min(self._extrapolated_cap(), growth * miss.n_iter, self._cap_for(1.2 * limit))
        if wanted > self._cap_for(0.4 * left):  # there will be no time for a longer fit
            wanted = min(max(1, growth / 2) * wanted, self._cap_for(1.2 * limit))
        wanted = min(max(wanted, _CLOSE * miss.n_iter + 1), (miss.n_iter + self._too_slow) / 2)
        cap = int(min(wanted, self._cap_for(0.9 * left)))
        return cap if cap > _CLOSE * miss.n_iter else None

    def _extrapolated_cap(self) -> float:
        """Most solvers slow down, so the gap's logarithm is taken to fall as a square root."""
        before, last = self.misses[-2:] if len(self.misses) > 1 else self.misses * 2
        if (fall := _distance(before) - _distance(last)) <= 0:
            return math.inf
        step = math.sqrt(last.n_iter) - math.sqrt(before.n_iter)
        return _CLOSE * (math.sqrt(last.n_iter) + step * _distance(last) / fall) ** 2

    def _cap_for(self, seconds: float) -> float:
        """The iterations that would take that long, if time grows as a power of them."""
        last, power = self.misses[-1], 1.0
        if len(self.misses) > 1:
            before = self.misses[-2]
            power = math.log(last.seconds / before.seconds, last.n_iter / before.n_iter)
        return last.n_iter * (max(seconds, 0) / last.seconds) ** (1 / min(max(power, 1), 3))

    def _crossing(self) -> int:
        """Where the gap's logarithm passes the target's, between the nearest miss and hit."""
        miss, hit = self.misses[-1], self._hit
        assert hit
        share = _distance(miss) / (_distance(miss) - _distance(hit))
        return math.ceil(miss.n_iter + share * (hit.n_iter - miss.n_iter))

    def _is_settled(self) -> bool:
        cap = self.misses[-1].n_iter if self.misses else 0
        return self._hit is not None and self._hit.n_iter <= max(cap + 1, _CLOSE * cap)

    def _measured(self) -> float:
        best = self._best_setting()
        return self.trials[best].seconds if best else math.inf

    @property
    def seconds(self) -> float:
        """To the target. A cap that overshot is interpolated, lest it flatter us."""
        if not (self._hit and self.misses) or self._crossing() >= self._hit.n_iter:
            return self._measured()
        miss, hit = self.misses[-1], self._hit
        share = math.log(self._crossing() / miss.n_iter, hit.n_iter / miss.n_iter)
        return min(self._measured(), miss.seconds * (hit.seconds / miss.seconds) ** share)

    @property
    def at_least(self) -> float:
        return self.misses[-1].seconds if self.misses else self._first_iteration

    @property
    def standing(self) -> tuple[float, bool, float]:
        """Sorts by time, and then those that may yet get there by their smallest gap."""
        gap = min((trial.gap for trial in self.trials.values()), default=math.inf)
        return self.seconds, self.is_stalled, gap

    def is_behind(self, leader: "Peer") -> bool:
        """The leader had a smaller gap sooner, or at its latest pace this peer would be later."""
        if len(self.misses) < 2:
            return False
        before, last = self.misses[-2:]
        if any(t.seconds <= last.seconds and t.gap < last.gap for t in leader.trials.values()):
            return True
        fall, spent = _distance(before) - _distance(last), last.seconds - before.seconds
        finish = leader.seconds if leader.seconds < math.inf else leader.at_least
        return _distance(last) * spent > fall * (finish - last.seconds)

    def __str__(self) -> str:
        if self.seconds < math.inf:
            return "~" * (self.seconds < self._measured()) + duration(self.seconds)
        if self.is_stalled:
            return f"stalls at {self.misses[-1].gap:.0e}"
        return f"> {duration(self.at_least)}"


def race(
    peers: list[Peer], limit: float, allowance: float, clock: Callable[[], float] = time.monotonic
) -> tuple[float, float]:
    """Bounds on the fastest peer's time, equal if it is known. The likely winner comes first."""
    end = clock() + allowance

    def best() -> float:
        return min(limit, *(peer.seconds for peer in peers))

    for i, peer in enumerate(peers):
        share = _FAVOURITE if i == 0 and len(peers) > 1 else 1 / (len(peers) - i)
        peer.by_iterations(best(), clock() + share * (end - clock()))
    for peer in sorted(peers, key=lambda p: (p not in _undecided(peers), p.standing)):
        peer.by_iterations(best(), end)
    ranked = sorted(peers, key=lambda peer: peer.seconds)
    for peer in ranked:
        peer.by_tolerance(best(), end)
        if peer.seconds < 1.5 * best():
            peer.repeat(end)
    fastest = min(peer.seconds for peer in peers)
    return min([fastest, *(peer.at_least for peer in _undecided(peers))]), fastest


def _undecided(peers: list[Peer]) -> list[Peer]:
    """Those that ran out of time, and might yet have won."""
    leader = min(peers, key=lambda peer: peer.standing)
    unfinished = [p for p in peers if p.seconds == math.inf and not p.is_stalled]
    return [
        peer
        for peer in unfinished
        if peer is leader or (peer.at_least < leader.seconds and not peer.is_behind(leader))
    ]
