"""A kernel sees only addresses, so the way into it must refuse an argument of the wrong kind."""

import gc

import numpy as np
import pytest

from softmax_numba._internal.core.algebra import add_ridge
from softmax_numba._internal.core.hessian import add_sparse_hessian
from softmax_numba._internal.machine import threads
from softmax_numba._internal.machine.compile import Reals, kernel
from softmax_numba._internal.machine.simd import register_file
from softmax_numba._internal.plain.penalty import Strengths, lasso_value

from .problems import make_rows


def ridge_arguments(**changes):
    arguments = {
        "theta": np.ones((3, 2)),
        "n_terms": 3,
        "K": 2,
        "ridge": np.ones(3),
        "gradient": np.zeros((3, 2)),
    }
    return list((arguments | changes).values())


@pytest.mark.parametrize("parts", [{}, {"n_parts": 2, "n_threads": 2}], ids=["serial", "parallel"])
@pytest.mark.parametrize(
    "changes, message",
    [
        ({"ridge": np.ones(3, np.int64)}, "float64 for ridge, but was given an array of int64"),
        ({"ridge": np.ones(3, np.float32)}, "float64 for ridge, but was given an array of float32"),
        ({"ridge": np.ones(3, ">f8")}, "float64 for ridge, but was given an array of >f8"),
        ({"ridge": np.ones(6)[::2]}, "for ridge, but was given a strided array"),
        ({"ridge": 1.0}, "for ridge, but was given a float"),
        ({"ridge": np.float64(1)}, "for ridge, but was given a float64"),
        ({"K": 2.0}, "an integer for K, but was given a float"),
        ({"theta": np.ones((3, 2), np.int64)}, "first argument, but was given an array of int64"),
        ({"theta": 1.0}, "first argument, but was given a float"),
        ({"theta": np.ones((3, 2), np.float32)}, "float32 for gradient"),
        ({"extra": 1}, "too few or too many"),
    ],
)
def test_a_wrong_argument_is_named(changes, message, parts):
    with pytest.raises(TypeError, match=f"The kernel add_ridge .*{message}"):
        add_ridge(*ridge_arguments(**changes), **parts)


def test_too_few_arguments():
    with pytest.raises(TypeError, match="It takes theta, n_terms, K, ridge, gradient"):
        add_ridge(*ridge_arguments()[:-1])


def test_unaligned_and_read_only_arrays_are_taken():
    unaligned = np.frombuffer(b"." + np.full(3, 2.0).tobytes(), offset=1)
    assert not unaligned.flags.aligned
    assert add_ridge(*ridge_arguments(ridge=unaligned, n_terms=np.int32(3))) == 6


@pytest.mark.parametrize(
    "storage, field, dtype",
    [("sparse", "indptr", float), ("sparse", "indices", np.int64), ("dense", "values", np.int64)],
)
def test_a_wrong_field_of_a_record_is_named(storage, field, dtype):
    rows, basis, theta, *_ = make_rows((5, 2, 3), storage)
    passes = rows.passes(basis)
    wrong = getattr(passes.stored, field).astype(dtype)
    passes.stored = passes.stored._replace(**{field: wrong})
    with pytest.raises(TypeError, match=f"for X.{field}, but was given an array of {wrong.dtype}"):
        passes.loss_gradient(theta)


def test_a_kernel_for_sparse_rows_refuses_dense_ones():
    rows, basis, *_ = make_rows((5, 2, 3), "dense")
    with pytest.raises(TypeError, match="cannot start with Dense"):
        add_sparse_hessian(rows.passes(basis).stored)


def test_the_proof_refuses_float32():
    rows, basis, theta, *_ = make_rows((5, 2, 3), "dense", np.float32)
    with pytest.raises(TypeError, match="cannot start with Dense of float32"):
        rows.dual_gradient(basis, theta, theta, False)


def test_a_kernel_cannot_have_a_float_parameter():
    @kernel
    def scale(part: int, thread: int, x: Reals, factor: float) -> None:
        x[0] *= factor

    with pytest.raises(TypeError, match=r"scale cannot take factor as a float64.* in an array"):
        scale(np.ones(1), 2.0)


def test_ordinary_code_refuses_an_array_of_another_type():
    with pytest.raises(TypeError, match="int64"):
        lasso_value(np.ones((3, 2), np.int64), Strengths(np.ones(3), np.ones(3), 1))


@pytest.mark.parametrize("is_enabled", [False, True])
def test_compiling_leaves_the_garbage_collector_as_it_was(is_enabled):
    gc.enable() if is_enabled else gc.disable()
    try:
        with pytest.raises(ZeroDivisionError):
            threads.compiling(lambda: 1 / gc.isenabled())
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_arm_has_32_registers_whatever_features_are_listed():
    assert register_file("arm64", "") == register_file("aarch64", "+neon") == (16, 32)
    assert register_file("x86_64", "+avx,-avx512f") == (32, 16)
