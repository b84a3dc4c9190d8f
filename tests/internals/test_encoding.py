"""The matrix that a table becomes."""

import numpy as np
import pandas as pd
import pytest

from softmax_numba._internal.inputs.problem import read_problem
from softmax_numba._internal.inputs.schema import read_features

from ..helpers import make_table, run_code

X, Y = make_table()


@pytest.mark.slow
def test_polars_does_not_need_pyarrow():
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl
        from softmax_numba._internal.inputs.schema import read_features
        size = pl.Series(["s", "l"], dtype=pl.Enum(["s", "l"]))
        print(read_features(pl.DataFrame({"x": [1, 2], "t": ["b", "a"], "e": size}))[1].tolist())
    """
    assert run_code(code).strip() == "[[1.0, 0.0, 1.0, 1.0, 0.0], [2.0, 1.0, 0.0, 0.0, 1.0]]"


@pytest.mark.parametrize("kind", ["float32", "Float32", "float[pyarrow]", pd.SparseDtype("f4", 0)])
def test_float32_columns_stay_float32(kind):
    table = X.astype({"age": "f4"}).astype({"age": kind})
    assert read_features(table)[1].dtype == np.float32
    assert read_features(table.assign(n=2**30 + 1))[1].max() == 2**30 + 1


def test_an_offset_is_laid_out_for_the_kernels():
    given = np.asfortranarray(np.arange(1200, dtype=np.float32).reshape(400, 3))
    offset = read_problem(X, Y, None, offset=given).data.offset
    assert offset.flags.c_contiguous and offset.dtype == float
    assert (offset == given).all()
