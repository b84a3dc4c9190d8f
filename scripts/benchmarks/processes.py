"""Every solver runs in a process of its own, which is kept from one problem to the next."""

import atexit
import json
import math
import os
import select
import shutil
import subprocess
import sys
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from .plan import Settings
from .sources import Missing

SCRIPTS = Path(__file__).parents[1]
_POLL = 0.1  # seconds
_MODULES = {"intelex": "sklearnex", "cyanure": "cyanure", "adelie": "adelie"}


class Process:
    """Answers requests in JSON, a line each. One that takes too long is ended, and starts again."""

    def __init__(self, command: list[str], greeting: list[str], **environment: str) -> None:
        self._command, self._greeting, self._environment = command, greeting, environment
        self._child: Any = None
        atexit.register(self.stop)

    def start(self) -> None:
        if not self._child:
            self._errors = TemporaryFile("w+")  # noqa: SIM115, as `stop` closes it
            self._child = subprocess.Popen(
                self._command,
                cwd=SCRIPTS,
                env=os.environ | self._environment,
                text=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
            )
            self.ask(*self._greeting)  # loads its code before any clock starts

    def ask(self, *request: Any, timeout: float | None = None, is_cpu: bool = False) -> Any:
        self.start()
        clock = self._cpu_time if is_cpu else time.monotonic
        end = clock() + (timeout or math.inf)
        print(json.dumps(request), file=self._child.stdin, flush=True)
        while not select.select([self._child.stdout], [], [], _POLL)[0]:
            if clock() > end:
                self.stop()
                raise TimeoutError
        if not (line := self._child.stdout.readline()):
            self._errors.seek(0)
            message = self._errors.read()[-2000:]
            self.stop()
            raise ChildProcessError(message)
        return json.loads(line)

    def _cpu_time(self) -> float:
        fields = Path(f"/proc/{self._child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # user and system

    def stop(self) -> None:
        if self._child:
            with self._child, self._errors:
                self._child.kill()
            self._child = None


def checkout() -> Path:
    """The folder that holds the library under test."""
    spec = find_spec("softmax_numba")
    assert spec and spec.origin
    return Path(spec.origin).parents[1]


@cache
def library_process() -> Process:
    command = [sys.executable, "-m", "benchmarks.worker", "library"]
    return Process(command, ["warm_up"], PYTHONPATH=str(checkout()))


def peer_process(name: str, settings: Settings) -> Process:
    if name == "glmnet":
        return _glmnet_process()
    return _python_process(_MODULES.get(name, "sklearn"), settings.pythons)


@cache
def _python_process(module: str, pythons: tuple[str, ...]) -> Process:
    probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({module!r}))"
    for python in (sys.executable, *pythons):
        if subprocess.run([python, "-c", probe], check=False).returncode == 0:
            return Process([python, "-m", "benchmarks.worker", "peers"], ["warm_up", module])
    package = {"sklearn": "scikit-learn", "sklearnex": "scikit-learn-intelex"}.get(module, module)
    raise Missing(f"run `pip install {package}`, here or for a --peer-python")


@cache
def _glmnet_process() -> Process:
    probe = ["Rscript", "-e", "find.package('glmnet')"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        raise Missing("run `apt-get install r-cran-glmnet`")
    return Process(["Rscript", "benchmarks/glmnet.R"], ["warm_up"])
