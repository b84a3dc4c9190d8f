"""Dask data gives the in-memory answer."""

import itertools
import os
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import softmax_numba as sn

from ..helpers import assert_same_model, make_data, make_table

X, Y = make_data(300, 6, 3)
X, Y = X[np.argsort(Y)], np.array([10, 50, 20])[np.sort(Y)]  # most partitions lack a class
WEIGHTS = np.arange(300) % 3


@pytest.mark.parametrize("x_chunks", [(100, 6), (70, 4), ((0, 120, 0, 180), 6)])
@pytest.mark.parametrize("y_chunks", [100, 77, None])
def test_any_chunks(x_chunks, y_chunks):
    y = Y if y_chunks is None else da.from_array(Y, y_chunks)
    model = sn.fit(da.from_array(X, x_chunks), y, sample_weight=da.from_array(WEIGHTS, 130))
    assert_same_model(model, sn.fit(X, Y, sample_weight=WEIGHTS))


def test_unknown_chunk_sizes_and_lazy_predictions():
    lazy_X, lazy_y = da.from_array(X, (50, 3)), da.from_array(Y, 50)
    lazy_X, lazy_y = lazy_X[lazy_y != 50], lazy_y[lazy_y != 50]
    model = sn.fit(lazy_X, lazy_y)
    assert_same_model(model, sn.fit(X[Y != 50], Y[Y != 50]))
    for name in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        with dask.config.set(scheduler=mock.Mock(side_effect=AssertionError("computed"))):
            result = getattr(model, name)(lazy_X)
        assert_array_equal(result.compute(), getattr(model, name)(X[Y != 50]), strict=True)


@pytest.mark.parametrize(
    "options", [{"penalty": 0}, {"l1_ratio": 1, "standardize": True}, {"class_weight": "balanced"}]
)
def test_sparse_blocks_and_soft_labels(options):
    thin, soft = X * (X > 0), 0.1 + (Y[:, None] == [10, 20, 50])
    blocks = da.from_array(thin, (110, 4)).map_blocks(sparse.csr_matrix)
    assert_same_model(
        sn.fit(blocks, da.from_array(soft, 90), **options), sn.fit(thin, soft, **options), 1e-4
    )


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}])
def test_the_hessian_takes_no_reading_of_its_own(options):
    readings, (tall, y) = [], make_data(20_000, 30, 5)

    def counted(block):
        readings.append(len(block))
        return block

    lazy = da.from_array(tall, (5000, 30)).map_blocks(counted, meta=tall[:0])
    model = sn.fit(lazy, y, **options)
    assert sum(readings) / len(y) <= min(model.n_iter + 6, 10)
    assert model.objective == pytest.approx(sn.fit(tall, y, **options).objective, rel=1e-7)


@pytest.mark.slow
def test_parquet_with_factors_and_inference(tmp_path):
    table, y = make_table()
    table = table.assign(y=pd.Categorical(y, ["walk", "car", "bus"])).sort_values("city")
    dd.from_pandas(table, 3, sort=False).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    pairs = [(t.drop(columns="y"), t["y"]) for t in (lazy, table)]
    models = [sn.fit(*pair) for pair in pairs]
    assert_same_model(*models)
    assert_array_equal(models[0].predict(lazy).compute(), models[1].predict(table))
    results = [sn.infer(*pair, cov="robust") for pair in pairs]
    assert_allclose(*[result.table() for result in results], rtol=1e-6)
    assert_allclose(*[result.marginal_effects() for result in results], rtol=1e-6)


def test_path_and_separation(iris):
    paths = [sn.fit_path(data, Y, l1_ratio=1, n_penalties=2) for data in (da.from_array(X, 150), X)]
    assert_same_model(paths[0].models[1], paths[1].models[1])
    with pytest.raises(sn.SeparationError, match="Class 0"):
        sn.infer(da.from_array(iris[0], 80), iris[1])


def test_errors_are_those_in_memory():
    holed, unlabelled = X.copy(), Y.astype(float)
    holed[234, 2] = unlabelled[123] = np.nan
    for pair in ((holed, Y), (X, unlabelled), (X, 0 * Y)):
        with pytest.raises(ValueError) as expected:
            sn.fit(*pair)
        with pytest.raises(ValueError) as caught:
            sn.fit(*[da.from_array(values, 100) for values in pair])
        # Only the remedy for a gap differs, since `missing` needs data in memory.
        fault, _, remedy = str(expected.value).partition("Pass missing=")
        assert str(caught.value).startswith(fault)
        assert "X.dropna()" in str(caught.value) if remedy else str(caught.value) == fault


def test_what_would_gather_the_data_is_refused():
    lazy = da.from_array(X, 100)
    for call in (
        lambda: sn.fit_cv(lazy, Y),
        lambda: sn.infer(lazy, Y, cluster=WEIGHTS),
        lambda: sn.fit(X, da.from_array(Y)),
        lambda: sn.infer(X, Y).predict_interval(lazy),
    ):
        with pytest.raises(ValueError, match="Dask"):
            call()
    with pytest.raises(ValueError, match="299 rows"):
        sn.fit(lazy, da.from_array(Y[1:]))


def frame_of(*parts):
    """Partitions as they are: Dask checks nothing."""
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=parts[0][:0])


TABLE = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=Y, w=WEIGHTS)
TABLE = TABLE.sample(frac=1, random_state=0, ignore_index=True)


def reshuffled(table):
    """Like a join, it orders each partition's rows anew whenever it is computed."""
    seeds = itertools.count()

    def shuffle(part):
        return part.sample(frac=1, random_state=next(seeds), ignore_index=True)

    return dd.from_pandas(table, 2).map_partitions(shuffle, meta=table[:0])


@pytest.mark.slow
def test_named_columns_stay_with_their_rows():
    expected = sn.fit(TABLE, "y", sample_weight="w")
    assert_same_model(sn.fit(reshuffled(TABLE), "y", sample_weight="w"), expected)
    left = dd.from_pandas(TABLE[["a", "b", "c"]].reset_index(), 2)
    right = dd.from_pandas(TABLE[["y", "w"]][::-1].reset_index(), 3)
    joined = left.merge(right, on="index").drop(columns="index")
    assert_same_model(sn.fit(joined, "y", sample_weight="w"), expected)


def test_a_pairing_that_changes_is_an_error():
    features, lazy = ["a", "b", "c"], reshuffled(TABLE)
    counts = itertools.count(75)
    drawn = lazy.map_partitions(lambda part: part.sample(next(counts)), meta=TABLE[:0])
    thin = (
        lazy[features].to_dask_array().map_blocks(sparse.csr_matrix, meta=sparse.csr_matrix((0, 0)))
    )
    for call in (
        lambda: sn.fit(lazy[features], lazy["y"]),
        lambda: sn.fit(lazy[features], TABLE["y"].to_numpy()),
        lambda: sn.fit(thin, lazy["y"]),
        lambda: sn.fit(lazy, "y", sample_weight=WEIGHTS),
        lambda: sn.fit(lazy, "y", offset=X[:, :3]),
        lambda: sn.fit(drawn.drop(columns="y"), TABLE["y"].to_numpy()[:151]),
    ):
        with pytest.raises(ValueError, match="changed between two passes"):
            call()
    with pytest.raises(ValueError, match="drawn at random"):
        sn.fit(drawn, "y")


@pytest.mark.parametrize("is_named", [False, True])
def test_partitions_are_matched_by_column_name(is_named):
    table = TABLE.assign(c=np.where(TABLE["c"] > 0, "up", "down"))
    table, y = (table, "y") if is_named else (table.drop(columns="y"), table["y"])
    head, tail = table[:100], table[100:]
    model = sn.fit(frame_of(head, head[:0][["b"]], tail.iloc[:, ::-1]), y)
    assert_same_model(model, sn.fit(table, y))
    for odd, message in (
        (tail.drop(columns="b"), "Partition 1 of X lacks column 'b'"),
        (tail.assign(d=1), "Partition 1 of X has an undeclared column 'd'"),
        (tail.assign(c=1.0), "'c' holds text in one of partitions 0 and 1"),
    ):
        with pytest.raises(ValueError, match=message):
            sn.fit(frame_of(head, odd), y)


def test_text_is_judged_as_a_whole_column():
    rooms = TABLE.assign(c=["1.5", "2.5"] * 50 + ["hall", "loft", "yard", "shed"] * 50)
    assert_same_model(sn.fit(dd.from_pandas(rooms, 3), "y"), sn.fit(rooms, "y"))
    ages = TABLE.assign(c=(np.arange(300) // 10).astype(str))  # ten in each partition
    with pytest.raises(ValueError, match="'c' is text that looks like numbers"):
        sn.fit(dd.from_pandas(ages, 3), "y")


def test_labels_in_memory_of_any_kind():
    y = pl.Series(Y.astype(str), dtype=pl.Enum(["50", "20", "10"]))
    assert_same_model(sn.fit(da.from_array(X, 150), y), sn.fit(X, y))


def test_lazy_predictions_with_an_offset_and_unseen_levels():
    table, y = make_table(300)
    model, offset = sn.fit(table, y), pd.DataFrame(X[:, :3], columns=["walk", "car", "bus"])
    table = table.assign(city=["Rome", "Oslo"] * 150).join(offset)
    expected = model.predict_proba(table, offset=offset, unseen="ignore")
    lazy, ordered = frame_of(table[:0], table[:70], table[70:], table[:0]), X[:, 2::-1]
    for same in (list(offset), offset, lazy[list(offset)], ordered, da.from_array(ordered, 99)):
        result = model.predict_proba(lazy, offset=same, unseen="ignore")
        assert_array_equal(result.compute(), expected)
    with pytest.raises(ValueError, match=r"In partition 1.*'Rome'"):
        model.predict(lazy.partitions[:2]).compute()
    model = sn.fit(X, Y)
    with dask.config.set(scheduler=mock.Mock(side_effect=AssertionError("computed"))):
        result = model.predict(da.from_array(X, 70), offset=da.from_array(ordered, 99))
    assert_array_equal(result.compute(), model.predict(X, offset=ordered))


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker(tmp_path):
    def read(block, block_id=None):
        with open(tmp_path / str(block_id[0]), "ab") as visits:
            visits.write(b".")
            is_fatal = block_id[0] == 1 and visits.tell() == 5
        if is_fatal:
            os._exit(1)
        return block

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        healthy = sn.fit(da.from_array(X, 75), da.from_array(Y, 75))
        wounded = sn.fit(da.from_array(X, 75).map_blocks(read, meta=X), da.from_array(Y, 75))
    assert (tmp_path / "1").stat().st_size > 5
    assert_same_model(healthy, sn.fit(X, Y))
    assert_array_equal(wounded.coef, healthy.coef)
