"""Programs that tests run in a new process: `python -m tests.scenarios NAME`."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba.core import event
from threadpoolctl import threadpool_info, threadpool_limits

import softmax_numba as sn

from .helpers import make_data, make_table, on_each_log, solver_log

X, Y = make_data(20_000, 20, 5)  # large enough for the parallel kernels


def answer(_=None):
    return sn.fit(X, Y).predict_proba(X).tobytes()


def settings():
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS)

    pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
    return pools, numba.get_num_threads()


def threads():
    before = settings()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(answer, range(24))) == {answer()}
    assert settings() == before


def folds():
    """They run side by side, whatever the penalty, and the number of threads changes no bit."""
    for data, options in [
        ((X[:6000], Y[:6000]), {}),
        (make_data(100, 3000, 3, signal=20), {"l1_ratio": 1, "min_ratio": 0.05}),
        (make_data(100, 3000, 3, signal=20), {"l1_ratio": 1, "max_features": 30}),
    ]:
        results = set()
        seen = set()
        for n_threads in (1, 2, 4):
            with solver_log() as records, warnings.catch_warnings(action="ignore"):
                search = sn.fit_cv(*data, **options, n_penalties=6, n_threads=n_threads)
            seen.update(record.thread for record in records)
            arrays = search.scores.to_numpy(), search.held_out, search.model.coef
            results.add(tuple(array.tobytes() for array in arrays))
        assert len(results) == 1
        assert len(seen) > 2


def own_limit_in_another_thread():
    def limited():
        with threadpool_limits(1, "blas"):
            return settings()[0]

    assert set(settings()[0]) != {1}
    answer()
    with ThreadPoolExecutor(1) as pool:
        assert set(pool.submit(limited).result()) == {1}


def blas_during_a_fit():
    seen = set()
    with on_each_log(lambda _: seen.update(settings()[0])):
        sn.fit(X[:100], Y[:100])
    return seen


def another_threads_limit():
    """BLAS is held to one thread all the same, and that thread's limit is then put back."""
    before = settings()
    with ThreadPoolExecutor(1) as other:
        limit = other.submit(lambda: threadpool_limits(2, "blas").__enter__()).result()
        assert set(settings()[0]) == {2}
        assert blas_during_a_fit() == {1}
        assert set(settings()[0]) == {2}
        other.submit(limit.__exit__, None, None, None).result()
    assert settings() == before


def assert_true_in_a_child(job):
    if (child := os.fork()) == 0:
        signal.alarm(100)  # ends a child that hangs
        is_true = False
        try:
            is_true = job()
        finally:
            os._exit(not is_true)
    assert os.waitpid(child, 0)[1] == 0


def fork_while_another_thread_fits():
    expected = answer(), settings()
    is_over = threading.Event()
    is_fitting = threading.Event()

    def keep_fitting():
        while not is_over.is_set():
            assert answer() == expected[0]

    with on_each_log(lambda _: is_fitting.set()), ThreadPoolExecutor(1) as other:
        fitting = other.submit(keep_fitting)
        try:
            for _ in range(8):
                is_fitting.clear()
                assert is_fitting.wait(100)
                assert_true_in_a_child(lambda: (answer(), settings()) == expected)
        finally:
            is_over.set()
        fitting.result()


def predicts():
    return sn.h_theta([[0.0], [0.0]], [1.0]).tolist() == [0.5, 0.5]


def predicts_without_compiling():
    with event.install_recorder("numba:run_pass") as compiled:
        return predicts() and not compiled.buffer


class InterruptingCompiler(event.Listener):
    """Presses Ctrl-C some times, from inside the first compilation and so with its locks held."""

    def __init__(self, n_presses):
        self.n_presses = n_presses

    def on_start(self, _):
        while self.n_presses:
            self.n_presses -= 1
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(1)

    def on_end(self, _):
        pass


def fork_after_an_interrupted_compilation():
    """Needs an empty cache. The second Ctrl-C comes while the fork waits for the compiler."""
    with event.install_listener("numba:run_pass", InterruptingCompiler(2)):
        with pytest.raises(KeyboardInterrupt):
            predicts()
        assert_true_in_a_child(predicts_without_compiling)  # so the fork did wait
    assert predicts()


def every_kind_of_call():
    """Needs a full cache."""
    from scipy import sparse

    table, labels = make_table()
    with event.install_recorder("numba:run_pass") as compiled:
        for form in (np.asarray, sparse.csr_array):
            for dtype in (np.float64, np.float32):
                for y in (Y, Y > 1):
                    data = form(X.astype(dtype))
                    sn.fit(data, y).predict_log_proba(data)
                    sn.fit(data, y, l1_ratio=1, grouped=True)
                sn.gradient(np.ones((5, 20)), data, Y)
        sn.fit(*make_data(5000, 150, 6))
        sn.fit(*make_data(40, 600, 4), l1_ratio=1, grouped=True)
        sn.fit_cv(table, labels, l1_ratio=1)
        sn.infer(table, labels).marginal_effects()
        sn.gradient_descent(X[:100], Y[:100], 5)
    assert not compiled.buffer, compiled.buffer[0][1].data


def children():
    expected = answer()
    assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]
    multiprocessing.set_start_method("fork")  # raises if the fit has fixed it
    for method in ("fork", "spawn"):
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            assert set(pool.map(answer, range(2))) == {expected}


def restored_settings():
    numba.set_num_threads(3)
    before = settings()
    for n_threads in (None, 1, 2, 1000):
        sn.fit(X, Y, n_threads=n_threads)
        with pytest.raises(ValueError, match="NaN"):
            sn.fit(X * np.nan, Y, n_threads=n_threads)
        assert settings() == before


def interrupts():
    expected, before, large = answer(), settings(), make_data(30_000, 100, 300)
    sn.gradient_descent(X[:100], Y[:100], 5)
    sn.fit(*make_data(5000, 150, 6))  # compiles what the long fit needs
    for job in (
        lambda: [sn.fit(*large, penalty=1e-3, tol=1e-14) for _ in range(20)],
        lambda: sn.fit_cv(X, Y, n_penalties=100_000),
        lambda: sn.gradient_descent(X[:100], Y[:100], 5, iters=10**10),
    ):
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.thread_time()  # unlike the clock, this does not depend on the machine's load
        all_start = time.process_time()
        with pytest.raises(KeyboardInterrupt):
            job()
        assert time.thread_time() - start < 2
        assert time.process_time() - all_start < 20
        assert (answer(), settings()) == (expected, before)


def interrupt_while_compiling():
    """Needs an empty cache."""
    interrupting = event.install_listener("numba:run_pass", InterruptingCompiler(1))
    with interrupting, pytest.raises(KeyboardInterrupt):
        sn.fit(X[:100], Y[:100])
    assert sn.fit(X[:100], Y[:100]).converged


def after_the_main_thread():
    def fit_and_exit():
        threading.main_thread().join()
        converged = False
        try:
            converged = sn.fit(*make_data(5000, 150, 6)).converged
        finally:
            os._exit(not converged)

    threading.Thread(target=fit_and_exit).start()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    for name in sys.argv[1:]:
        globals()[name]()
