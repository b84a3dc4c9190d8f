"""Little travels between a cluster and its client."""

from unittest import mock

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import softmax_numba as sn
from softmax_numba._internal.inputs import columns
from softmax_numba._internal.inputs.problem import read_problem


@pytest.mark.slow
def test_labels_in_memory_travel_once():
    y = np.arange(50_000) % 3
    with Client(
        processes=False, n_workers=1, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ):
        data = read_problem(da.ones((50_000, 1), chunks=25_000), y, None).data
        graph = dict(dask.delayed(data.parts).__dask_graph__())
        assert len(cloudpickle.dumps(graph)) < y.nbytes / 10


def test_text_with_too_many_values_to_gather_is_judged_in_its_own_partition():
    rooms = ["1.5", "2.5"] * 50 + ["hall", "loft", "yard", "shed"] * 50
    table = dd.from_pandas(pd.DataFrame({"room": rooms, "y": np.arange(300) % 3}), 3)
    assert sn.fit(table, "y").converged
    with (
        mock.patch.object(columns, "_MOST_GATHERED", 1),
        pytest.raises(ValueError, match="looks like numbers"),
    ):
        sn.fit(table, "y")
