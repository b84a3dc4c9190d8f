"""What the command line asked for, and the time limits that follow from it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass

LONGEST_CALL = 30.0  # seconds for a call that has no limit from a race
_CLEAR_LEAD = 10  # a peer that needs this many times our time is stopped
_SHORTEST_LIMIT = 2.0  # seconds


@dataclass(frozen=True)
class Settings:
    limit: float  # the most seconds for one fit by a peer
    only: tuple[str, ...] = ()
    quick: bool = False
    verbose: bool = False

    def choose(self, names: Iterable[str], quick: Iterable[str]) -> list[str]:
        """Return the problems to run: `names`, or `quick` in quick mode, narrowed by --only."""
        candidates = quick if self.quick else names
        return [name for name in candidates if not self.only or name in self.only]

    def peer_limit(self, our_seconds: float) -> float:
        """Return the seconds that a peer may take for one fit."""
        return min(max(_CLEAR_LEAD * our_seconds, _SHORTEST_LIMIT), self.limit)

    def detail(self, *cells: object) -> None:
        if self.verbose:
            print(*cells, sep="\t", file=sys.stderr)
