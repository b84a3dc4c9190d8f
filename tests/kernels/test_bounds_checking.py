"""Under NUMBA_BOUNDSCHECK=1, no ordinary compiled code leaves its arrays."""

import pytest

from ..helpers import run_code

pytestmark = pytest.mark.slow


def test_the_plain_tests_and_whole_fits_stay_in_bounds():
    code = """
        import sys
        import numpy as np, pytest, softmax_numba as sn
        from softmax_numba._internal.plain import active_groups, active_set, pairs, small_path
        from tests.helpers import make_data

        X, y = make_data(60, 8, 3)
        for labels in (y, y > 0):
            assert all(model.converged for model in sn.fit_path(X, labels, l1_ratio=1).models)
        assert sn.fit(X, y, l1_ratio=1).converged
        assert sn.fit(X, y, l1_ratio=1, grouped=True).converged

        import pandas as pd
        X, y = make_data(3000, 4, 8, signal=4)
        table = pd.DataFrame(X[:, :2], columns=["a", "b"])
        table["c"], table["d"] = map(pd.Categorical, (X[:, 2:].T * 8).round().astype(int))
        assert sn.fit(table, y, penalty=1e-3).converged

        reached = small_path.follow_path, active_set.descend_entries, active_groups.descend_groups
        for function in (*reached, pairs.add_pairs):
            assert function._jitted is not None, function.py_func
        tests = "tests/kernels/plain", "tests/kernels/test_hessians.py"
        chosen = "(plain or ((borders or by_pairs) and serial and float64)) and not python"
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *tests, "-k", chosen]))
    """
    run_code(code, NUMBA_BOUNDSCHECK="1")


def test_an_index_out_of_bounds_in_a_helper_reaches_python():
    code = """
        import numpy as np, pytest
        from softmax_numba._internal.plain.border import ScaledRows, add_border

        rows = ScaledRows(np.ones(1), np.zeros(1, np.int32), np.arange(2))
        arguments = rows, np.ones(1), np.arange(2), np.empty(2)
        add_border(*arguments, np.zeros((2, 2)))
        with pytest.raises(IndexError):  # `add_multiple` reads a third common term
            add_border(*arguments, np.zeros((2, 3)))
    """
    run_code(code, NUMBA_BOUNDSCHECK="1")
