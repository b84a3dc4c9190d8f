"""Each peer's package runs in a process of its own, which is kept from one problem to the next.

That lets us end a fit that Python cannot interrupt.
"""

import atexit
import json
import math
import multiprocessing
import os
import select
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest import mock

import softmax_numba

from .sources import Missing

SCRIPTS = Path(__file__).parents[1]
_POLL = 0.1  # seconds between looks at a child's clock
_OVERHEAD = 1.5  # seconds that a request may take beyond its limit, for the work around the fit


class Process:
    """A child that answers requests in JSON, a line each. It starts whenever it is needed."""

    def __init__(self, command: list[str], greeting: list[str]) -> None:
        self._command = command
        self._greeting = greeting  # the first request, which loads the peer's code
        self._child: Any = None
        atexit.register(self.stop)

    def ask(self, *request: Any, cpu_limit: float = math.inf) -> Any:
        """Return the answer. If the child overruns `cpu_limit` seconds, end it and return None."""
        if self._child is None:
            self._start()
        deadline = self._cpu_time() + cpu_limit + _OVERHEAD
        print(json.dumps(request), file=self._child.stdin, flush=True)
        while not self._has_answered():
            if self._cpu_time() > deadline:
                self.stop()
                return None
        answer = self._child.stdout.readline()
        if not answer:
            self._errors.seek(0)
            message = self._errors.read()[-2000:]
            self.stop()
            raise ChildProcessError(message)
        return json.loads(answer)

    def stop(self) -> None:
        if self._child is not None:
            with self._child, self._errors:
                self._child.kill()
            self._child = None

    def _start(self) -> None:
        self._errors = TemporaryFile("w+")  # noqa: SIM115, as `stop` closes it
        self._child = subprocess.Popen(
            self._command,
            cwd=SCRIPTS,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        self.ask(*self._greeting)

    def _has_answered(self) -> bool:
        readable, _, _ = select.select([self._child.stdout], [], [], _POLL)
        return bool(readable)

    def _cpu_time(self) -> float:
        status = Path(f"/proc/{self._child.pid}/stat").read_text()
        fields_after_name = status.rpartition(")")[2].split()
        user_ticks = int(fields_after_name[11])
        system_ticks = int(fields_after_name[12])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def in_new_process(call: Callable[[], Any], **environment: str) -> Any:
    """Return the result of a call in a new Python, which starts with these variables set."""
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, environment), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(call).result()


def library_folder() -> Path:
    """Return the folder from which the library under test was imported."""
    return Path(softmax_numba.__file__).resolve().parents[1]


@cache
def scikit_learn_process() -> Process:
    return Process([sys.executable, "-m", "benchmarks.worker"], ["warm_up"])


@cache
def glmnet_process() -> Process:
    probe = ["Rscript", "-e", "find.package('glmnet')"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        raise Missing("run `apt-get install r-cran-glmnet`")
    return Process(["Rscript", "benchmarks/glmnet.R"], ["warm_up"])
