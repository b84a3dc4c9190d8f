"""Finds each peer's best time to the same answer."""

import json
import os
import pickle
import select
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from .measure import TARGET, duration
from .problems import Missing

_PACKAGES = {
    "cyanure": ("cyanure", "cyanure"),
    "intelex": ("sklearnex", "scikit-learn-intelex"),
    "adelie": ("adelie", "adelie"),
}


@dataclass
class Settings:
    pythons: list[str]  # other interpreters that may have peers installed
    limit: float  # seconds for one fit by a peer
    only: list[str]
    quick: bool
    plot: Path | None

    def choose(self, names: list[str], quick: list[str]) -> list[str]:
        return quick if self.quick else [n for n in names if not self.only or n in self.only]


@dataclass
class Result:
    seconds: float = float("inf")  # to the target
    note: str = ""
    trials: list[tuple[float, float]] = field(default_factory=list)  # (seconds, gap)
    is_capped: bool = False  # stopped by a number of iterations, not by a tolerance

    def __str__(self) -> str:
        return self.note or duration(self.seconds) + ", capped" * self.is_capped


def _interpreter(name: str, settings: Settings) -> str:
    module, package = _PACKAGES.get(name.split()[0], ("sklearn", "scikit-learn"))
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({module!r}))"
    for python in [sys.executable, *settings.pythons]:
        if subprocess.run([python, "-c", probe], check=False).returncode == 0:
            return python
    raise Missing(f"run `pip install {package}`, here or for a --peer-python")


@contextmanager
def peer_process(name: str, problem: Any, settings: Settings) -> Iterator[Callable[..., Any]]:
    """Yields ask(stop, threads, limit), which raises TimeoutError past the limit."""
    with NamedTemporaryFile() as file:
        pickle.dump(problem, file)
        file.flush()
        command = [_interpreter(name, settings), "-m", "benchmarks.peer", file.name, name]
        pipes: Any = {
            "stdin": subprocess.PIPE,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.DEVNULL,
        }
        with subprocess.Popen(
            command, cwd=Path(__file__).parents[1], text=True, **pipes
        ) as process:

            def answer(limit: float) -> Any:
                assert process.stdout
                if not select.select([process.stdout], [], [], limit)[0]:
                    raise TimeoutError
                if not (line := process.stdout.readline()):
                    raise ChildProcessError
                return json.loads(line)

            def ask(stop: dict[str, float], threads: int, limit: float) -> Any:
                print(json.dumps([stop, threads]), file=process.stdin, flush=True)
                return answer(limit + 0.5)

            try:
                answer(120)
                yield ask
            finally:
                process.kill()


def race(name: str, problem: Any, optimum: float, limit: float, settings: Settings) -> Result:
    """The loosest setting that reaches the target, on the better of one thread and all."""
    result = _search(name, problem, optimum, limit, settings, _by_tolerance)
    if not result.trials and result.note.startswith(">"):
        # Its stopping rule never fired, but it may have passed the target on the way.
        capped = _search(name, problem, optimum, limit, settings, _by_iterations)
        if not capped.note:
            return Result(capped.seconds, is_capped=True)
    return result


def _by_tolerance(exponent: float) -> dict[str, float]:
    return {"tol": 10.0**-exponent, "max_iter": 100_000}


def _by_iterations(exponent: float) -> dict[str, float]:
    return {"tol": 1e-14, "max_iter": round(5 * 2**exponent)}


def _search(
    name: str,
    problem: Any,
    optimum: float,
    limit: float,
    settings: Settings,
    stopping: Callable[[float], dict[str, float]],
) -> Result:
    """Raises the exponent until the peer reaches the target, then bisects."""
    result, cores = Result(), len(os.sched_getaffinity(0))
    try:
        with peer_process(name, problem, settings) as ask:

            def trial(exponent: float, threads: int) -> tuple[float, float]:
                seconds, value = ask(stopping(exponent), threads, limit)
                result.trials.append((seconds, value / optimum - 1))
                return result.trials[-1]

            threads, loose, exponent = cores, 0.0, 2.0
            seconds, gap = trial(exponent, cores)
            if seconds * cores < limit and not name.startswith("sag"):  # SAG has no threads
                threads, (seconds, gap) = min(
                    (cores, (seconds, gap)), (1, trial(exponent, 1)), key=lambda run: run[1][0]
                )
            while not gap <= TARGET and exponent < 14:
                loose, exponent = exponent, exponent + (1.0 if gap < 1e-3 else 2.0)
                seconds, gap = trial(exponent, threads)
            if not gap <= TARGET:
                result.note = f"stalls at {gap:.0e}"
                return result
            result.seconds = seconds
            while exponent - loose > (0.25 if seconds < 10 else 0.5):
                middle = (loose + exponent) / 2
                time, gap = trial(middle, threads)
                if gap <= TARGET:
                    exponent, result.seconds = middle, time
                else:
                    loose = middle
            if (repeats := min(7, int(6 / result.seconds))) >= 2:
                for count in (threads, 1 + cores - threads):
                    runs = [trial(exponent, count) for _ in range(repeats)]
                    time = statistics.median(seconds for seconds, _ in runs)
                    if count == threads or (time < result.seconds and runs[0][1] <= TARGET):
                        result.seconds = time
    except TimeoutError:
        result.note = "" if result.seconds < float("inf") else f"> {duration(limit)}"
    except ChildProcessError:
        result.note = "failed"
    except Missing as error:
        result.note = f"missing: {error}"
    return result
