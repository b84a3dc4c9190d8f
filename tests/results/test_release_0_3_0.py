"""What release 0.3.0 stored. Every release must open it; never regenerate the file."""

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
STORED = pickle.loads(gzip.decompress((ROOT / "tests/data/release-0.3.0.pickle.gz").read_bytes()))


def assert_same_numbers(result, name):
    found, expected = numbers_of(result, name), STORED[name]["numbers"]
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if isinstance(value, np.ndarray):
            needs_a_refit = key == "tests"
            assert_allclose(found[key], value, 1e-5 if needs_a_refit else 1e-8, 1e-9, err_msg=key)
        else:
            assert found[key] == value


@pytest.mark.parametrize("name", STORED)
def test_a_pickle_gives_the_same_numbers(name):
    assert_same_numbers(pickle.loads(STORED[name]["fresh"]), name)
    used = pickle.loads(STORED[name]["used"])
    assert_same_numbers(pickle.loads(pickle.dumps(used)), name)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_file_gives_the_same_numbers(name, tmp_path):
    (tmp_path / "model").write_bytes(STORED[name]["file"])
    assert_same_numbers(sn.load(tmp_path / "model"), name)


def test_an_old_pickle_keeps_its_spare_columns_until_it_is_pickled_again():
    old = pickle.loads(STORED["formula design"]["fresh"])
    with pytest.raises(ValueError, match="left out when this result was pickled"):
        pickle.loads(pickle.dumps(old)).predictions(over="size")
    assert old.predictions(over="size").index.unique("size").tolist() == ["S", "M", "L"]


def test_exp10_keeps_the_meaning_that_it_was_fitted_with():
    old = pickle.loads(STORED["exp10"]["fresh"])
    powers = sn.infer(PEOPLE, Y, formula="I((age / 50) ** 10) + C(wave)")
    assert_allclose(old.model.predict_proba(PEOPLE), powers.model.predict_proba(PEOPLE), 1e-6)
