"""Threads, forks and Ctrl-C: when a kernel may use threads, with every setting left as it was."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import numba
from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")

# Work is counted in multiply-adds. Below this much, waking threads costs more than it saves.
PARALLEL_WORK = 3e6
_FORKED_WITHOUT_EXEC = 0x40  # a flag in Linux's /proc/self/stat
_HEARTBEAT = 0.2  # seconds between calls of `while_compiling`

_requested: ContextVar[int | None] = ContextVar("n_threads", default=None)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
while_compiling: ContextVar[Callable[[], None]] = ContextVar("waiting", default=lambda: None)


def _is_forked() -> bool:
    """Return whether this process was forked before it imported the library, where Linux tells."""
    with suppress(OSError, IndexError, ValueError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC)
    return False


def _uses_gnu_openmp() -> bool:
    try:
        return sys.platform == "linux" and numba.threading_layer() == "omp"
    except ValueError:  # no pool has been started
        return False


class _Process:
    """What the threads of one process share."""

    def __init__(self, is_forked: bool) -> None:
        # GNU OpenMP kills a child that enters its parent's pool.
        self.pool_is_usable = not (is_forked and _uses_gnu_openmp())
        self.pool_lock = threading.Lock()
        self.blas_lock = threading.Lock()
        self.blas_holders = 0
        self.blas_counts: list[tuple[LibController, int]] = []  # as they were


_process = _Process(_is_forked())

# Held while compiling, importing or starting a pool. Those take locks that are not ours, and a
# child that inherited one of them held would wait for ever. So a fork waits for this.
setting_up = threading.RLock()


def _before_fork() -> None:
    for lock in (setting_up, _process.blas_lock):
        is_held = False
        while not is_held:
            # Python would ignore a Ctrl-C that was raised here, and fork without the lock.
            with suppress(KeyboardInterrupt):
                is_held = lock.acquire()


def _after_fork_in_parent() -> None:
    _process.blas_lock.release()
    setting_up.release()


def _after_fork_in_child() -> None:
    global _process
    if _process.blas_holders:  # they were other threads, which the child does not have
        _restore(_process.blas_counts)
    _process.blas_lock.release()  # the thread that forked may yet leave `one_blas_thread`
    _process = _Process(is_forked=True)
    setting_up.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )


def _openmp_limit() -> int | None:
    limit = os.environ.get("OMP_NUM_THREADS", "")  # Numba itself ignores it
    return max(1, int(limit)) if limit.isdecimal() else None


@cache
def start_pool() -> None:
    """Start Numba's pool, and undo what that does to multiprocessing's and OpenMP's settings."""

    def openmp() -> list[LibController]:
        return list(ThreadpoolController().select(user_api="openmp").lib_controllers)

    with setting_up:
        was_unset = multiprocessing.get_start_method(allow_none=True) is None
        counts = {library.filepath: library.num_threads for library in openmp()}
        numba.get_num_threads()
        for library in openmp():
            default = _openmp_limit() or library.num_threads
            library.set_num_threads(counts.get(library.filepath, default))
        if was_unset:
            multiprocessing.set_start_method(None, force=True)


def thread_count(work: float) -> int:
    """Return how many threads a job of this size should use."""
    if work < PARALLEL_WORK:
        return 1
    requested = _requested.get()
    limit = requested or _openmp_limit() or numba.config.NUMBA_NUM_THREADS
    if limit == 1 or not _process.pool_is_usable:
        return 1
    start_pool()
    available = numba.config.NUMBA_NUM_THREADS if requested else numba.get_num_threads()
    return int(min(limit, available))


@contextmanager
def borrow_pool(count: int) -> Iterator[bool]:
    """Yield whether the pool is ours: two callers inside it can abort the process."""
    lock = _process.pool_lock
    previous = numba.get_num_threads()
    if not lock.acquire(blocking=False):
        yield False
        return
    try:
        numba.set_num_threads(count)
        yield True
    finally:
        numba.set_num_threads(previous)
        lock.release()


def for_each(
    task: Callable[[Any], T], items: Sequence[Any], work: float, most: int = 1 << 30
) -> list[T]:
    """Run tasks that release the GIL on as many threads as a kernel would use, or `most`.

    If one fails, or on Ctrl-C, the others end at their next call of `stop_if_abandoned`.
    """
    count = min(thread_count(work), len(items), most)
    if count <= 1 or not threading.main_thread().is_alive():  # executors refuse work after exit
        return [task(item) for item in items]
    pool = ThreadPoolExecutor(count)
    is_over = threading.Event()

    def run(item: Any) -> T:
        _abandoned.set(is_over)
        with using_threads(1):
            return task(item)

    try:
        futures = [pool.submit(copy_context().run, run, item) for item in items]
        return [future.result() for future in futures]
    finally:
        is_over.set()
        pool.shutdown(cancel_futures=True)


def take_turns(jobs: Sequence[Iterator[None]], work: float) -> None:
    """Run jobs a step at a time, so that they end together.

    Five whole jobs would leave one of two threads idle at the end, or three of four.
    """
    waiting: SimpleQueue[Iterator[None]] = SimpleQueue()
    for job in jobs:
        waiting.put(job)

    def take_steps(_: object) -> None:
        with suppress(Empty):  # each job that is left has a thread of its own
            while True:
                stop_if_abandoned()
                job = waiting.get_nowait()
                with suppress(StopIteration):
                    next(job)
                    waiting.put(job)

    for_each(take_steps, jobs, work)


def stop_if_abandoned() -> None:
    """Raise CancelledError in a task of `for_each` whose result is no longer wanted."""
    if (is_over := _abandoned.get()) and is_over.is_set():
        raise CancelledError


def interruptibly(job: Callable[[], T], heartbeat: Callable[[], None] = lambda: None) -> T:
    """Run a long job off the main thread, which can then hear Ctrl-C."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return job()
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(copy_context().run, job)
        while not wait([future], _HEARTBEAT).done:
            heartbeat()
        return future.result()
    finally:
        pool.shutdown(wait=False)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes so many objects that searching them for cycles takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compiling(job: Callable[[], T]) -> T:
    """Run a compilation off the main thread: LLVM's callbacks would swallow a Ctrl-C there."""

    def locked() -> T:
        with setting_up, _collector_paused():
            return job()

    return interruptibly(locked, while_compiling.get())


@cache
def _blas(is_shared: bool) -> list[LibController]:
    """Return the BLAS libraries with one limit for the process, or with one for each thread."""
    with setting_up:
        import scipy.linalg  # the controller sees only libraries that are already loaded
        import scipy.sparse  # noqa: F401  (so that no fit imports it while another thread forks)

        libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [
        library
        for library in libraries
        if is_shared == (getattr(library, "threading_layer", "") in ("pthreads", "disabled", ""))
    ]


def _set_count(library: LibController, count: int) -> None:
    # From threadpoolctl 3.8, `set_num_threads` does nothing while another thread holds a limit.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _hold_to_one(libraries: list[LibController]) -> list[tuple[LibController, int]]:
    """Return the libraries that were changed, each with its count as it was."""
    counts = [(library, n) for library in libraries if (n := library.num_threads) != 1]
    for library, _ in counts:
        _set_count(library, 1)
    return counts


def _restore(counts: list[tuple[LibController, int]]) -> None:
    for library, count in counts:
        if library.num_threads == 1:  # or else another thread has since set what it wants
            _set_count(library, count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, until the last of our threads that asks for that has finished."""
    process = _process
    shared_libraries = _blas(is_shared=True)
    own_counts = _hold_to_one(_blas(is_shared=False))
    with process.blas_lock:
        # Counted, because overlapping limits would restore each other's value of one.
        if process.blas_holders == 0:
            process.blas_counts = _hold_to_one(shared_libraries)
        process.blas_holders += 1
    try:
        yield
    finally:
        _restore(own_counts)
        with process.blas_lock:
            process.blas_holders -= 1
            if process.blas_holders == 0:
                _restore(process.blas_counts)


@contextmanager
def using_threads(n_threads: int | None) -> Iterator[None]:
    """Give kernels `n_threads`, and BLAS one: its idle threads spin and starve the kernels."""
    token = _requested.set(n_threads)
    try:
        with one_blas_thread():
            yield
    finally:
        _requested.reset(token)


class cached_property(Generic[T]):
    """`functools.cached_property` without its lock.

    Python 3.11's has one lock for all instances. A child that is forked while another thread holds
    it waits for ever. Here two threads may both compute the value, which does no harm.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        vars(instance)[self._compute.__name__] = value
        return value


def batches(count: int, size: float) -> Iterator[tuple[int, int]]:
    """Yield (start, stop) for runs of about `size` that cover range(count), so calls are short."""
    step = max(1, int(size))
    return ((start, min(start + step, count)) for start in range(0, count, step))
