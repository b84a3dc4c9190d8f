"""What each release since 0.3.0 stored by running tests/releases.py. Never regenerate a file."""

import gzip
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import ROOT
from ..releases import MODELS, PEOPLE, Y, numbers_of

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore:The formula jumps"),
]
RELEASES = {
    file.name.removesuffix(".pickle.gz"): pickle.loads(gzip.decompress(file.read_bytes()))
    for file in sorted(ROOT.glob("tests/data/release-*.pickle.gz"))
}
CASES = [(release, name) for release in RELEASES for name in RELEASES[release]]


def assert_same_numbers(result, release, name):
    found, expected = numbers_of(result, name), RELEASES[release][name]["numbers"]
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if isinstance(value, np.ndarray):
            needs_a_refit = key == "tests"
            assert_allclose(found[key], value, 1e-5 if needs_a_refit else 1e-8, 1e-9, err_msg=key)
        else:
            assert found[key] == value


@pytest.mark.parametrize("release, name", CASES)
def test_a_pickle_gives_the_same_numbers(release, name):
    stored = RELEASES[release][name]
    assert_same_numbers(pickle.loads(stored["fresh"]), release, name)
    used = pickle.loads(stored["used"])
    assert_same_numbers(pickle.loads(pickle.dumps(used)), release, name)


@pytest.mark.parametrize("release, name", [case for case in CASES if case[1] in MODELS])
def test_a_model_file_gives_the_same_numbers(release, name, tmp_path):
    (tmp_path / "model").write_bytes(RELEASES[release][name]["file"])
    assert_same_numbers(sn.load(tmp_path / "model"), release, name)


def test_an_old_pickle_keeps_its_spare_columns_until_it_is_pickled_again():
    old = pickle.loads(RELEASES["release-0.3.0"]["formula design"]["fresh"])
    with pytest.raises(ValueError, match="left out when this result was pickled"):
        pickle.loads(pickle.dumps(old)).predictions(over="size")
    assert old.predictions(over="size").index.unique("size").tolist() == ["S", "M", "L"]


def test_exp10_keeps_the_meaning_that_it_was_fitted_with():
    old = pickle.loads(RELEASES["release-0.3.0"]["exp10"]["fresh"])
    powers = sn.infer(PEOPLE, Y, formula="I((age / 50) ** 10) + C(wave)")
    assert_allclose(old.model.predict_proba(PEOPLE), powers.model.predict_proba(PEOPLE), 1e-6)


def test_an_old_pickle_knows_its_rows_only_if_it_left_none_out():
    whole = pickle.loads(RELEASES["release-0.3.0"]["exp10"]["fresh"])
    assert whole.rows_used.tolist() == [True] * len(PEOPLE)
    subset = pickle.loads(RELEASES["release-0.3.0"]["subset"]["fresh"])
    with pytest.raises(AttributeError, match=r"rows_used is unknown.*Fit it again"):
        _ = subset.rows_used
