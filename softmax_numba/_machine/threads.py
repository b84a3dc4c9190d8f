"""Decides when a kernel may use threads, and leaves every thread setting as it was."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# Work is counted in multiply-adds. Below this much, waking threads costs more than it saves.
PARALLEL_WORK = 3e6

_requested: ContextVar[int | None] = ContextVar("n_threads", default=None)


class _Process:
    """What the threads of one process share."""

    def __init__(self, pool_is_usable: bool = True) -> None:
        self.pool_is_usable = pool_is_usable
        self.pool_lock = threading.Lock()
        self.blas_lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit: Any = None


_process = _Process()


def _reset_in_child() -> None:
    global _process
    if _process.blas_holders:
        _process.blas_limit.restore_original_limits()
    try:
        # GNU OpenMP kills a forked child that enters its parent's pool.
        _process = _Process(pool_is_usable=numba.threading_layer() != "omp")
    except ValueError:  # the parent never started a pool
        _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@cache
def _start_pool() -> None:
    """Start Numba's pool, which fixes multiprocessing's start method as a side effect."""
    was_unset = multiprocessing.get_start_method(allow_none=True) is None
    numba.get_num_threads()
    if was_unset:
        multiprocessing.set_start_method(None, force=True)


def thread_count(work: float) -> int:
    """How many threads a job of this size should use."""
    requested = _requested.get()
    if work < PARALLEL_WORK or requested == 1 or not _process.pool_is_usable:
        return 1
    _start_pool()
    if requested is not None:
        return min(requested, numba.config.NUMBA_NUM_THREADS)
    limit = os.environ.get("OMP_NUM_THREADS", "")  # Numba itself ignores it
    available = numba.get_num_threads()
    return max(1, min(int(limit), available)) if limit.isdecimal() else available


@contextmanager
def borrow_pool(count: int) -> Iterator[bool]:
    """Yield whether the pool is ours: two callers inside it can abort the process."""
    lock = _process.pool_lock
    if not lock.acquire(blocking=False):
        yield False
        return
    previous = numba.get_num_threads()
    try:
        numba.set_num_threads(count)
        yield True
    finally:
        numba.set_num_threads(previous)
        lock.release()


def for_each(task: Callable[[Any], None], items: Iterable[Any], work: float) -> None:
    """Run NumPy tasks, which release the GIL, on as many threads as a kernel would use."""
    count = thread_count(work)
    if count == 1 or not threading.main_thread().is_alive():  # executors refuse work after exit
        for item in items:
            task(item)
        return
    pool = ThreadPoolExecutor(count)
    try:
        list(pool.map(task, items))
    finally:
        pool.shutdown(cancel_futures=True)


def interruptibly(job: Callable[[], Any]) -> Any:
    """Run a job off the main thread: LLVM's callbacks would swallow a Ctrl-C that lands in them."""
    main = threading.main_thread()
    if threading.current_thread() is not main or not main.is_alive():
        return job()
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(job).result()
    finally:
        pool.shutdown(wait=False)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def using_threads(n_threads: int | None) -> Iterator[None]:
    """Give kernels `n_threads`, and BLAS one: its idle threads spin and starve the kernels."""
    process = _process
    with process.blas_lock:
        # Counted, because overlapping limits would restore each other's value of one.
        if process.blas_holders == 0:
            process.blas_limit = _blas().limit(limits=1)
        process.blas_holders += 1
    token = _requested.set(n_threads)
    try:
        yield
    finally:
        _requested.reset(token)
        with process.blas_lock:
            process.blas_holders -= 1
            if process.blas_holders == 0:
                process.blas_limit.restore_original_limits()
