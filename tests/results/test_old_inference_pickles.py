"""Results that the releases pickled. Every release must open them; never regenerate the files."""

import gzip
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import softmax_numba as sn

from ..helpers import ROOT
from ..old_inference import FORMULAS, make_cases, make_people, numbers_of

Y, CASES = make_cases()
STORED = {
    version: pickle.loads(
        gzip.decompress((ROOT / f"tests/data/inference-{version}.pickle.gz").read_bytes())
    )
    for version in ("v1", "v2")
}


@pytest.mark.parametrize("version, name", [(v, name) for v in STORED for name in STORED[v]])
def test_the_numbers_are_the_same(version, name):
    *contents, expected = STORED[version][name]
    fresh, used = map(pickle.loads, contents)
    for result in (fresh, pickle.loads(pickle.dumps(used))):
        if name == FORMULAS[2]:
            with pytest.warns(UserWarning, match="jumps with 'age'"):
                found = numbers_of(result, *CASES[name])
        else:
            found = numbers_of(result, *CASES[name])
        assert found["index"] == expected["index"]
        for key in found.keys() - {"index"}:
            is_stored = key in ("table", "probabilities", "limits")  # the others are computed
            assert_allclose(
                found[key], expected[key], 1e-9 if is_stored else 1e-5, 1e-9, err_msg=key
            )
        assert "Multinomial logit" in str(result)


@pytest.mark.parametrize("version, name", [("v1", "table"), ("v2", FORMULAS[0])])
def test_an_old_result_has_the_new_arguments(version, name):
    (X, options), asked = CASES[name], {"over": "city", "compare": "ratio"}
    old, new = pickle.loads(STORED[version][name][0]), sn.infer(X, Y, **options)
    assert_allclose(old.predictions(**asked), new.predictions(**asked), rtol=1e-6)


def test_an_old_formula_whose_columns_cannot_be_rebuilt_gives_no_effects():
    result = pickle.loads(STORED["v2"][FORMULAS[0]][0])
    result._estimate.data.X[:, 3] *= 1.001
    with pytest.raises(ValueError, match="Fit it again"):
        result.marginal_effects()


@pytest.mark.parametrize("name", ["firth", "design", FORMULAS[0]])
def test_a_new_pickle_holds_nothing_of_the_solver_or_of_formulaic(name):
    X, options = CASES[name]
    result = sn.infer(X, Y, **options)
    content, expected = pickle.dumps(result), numbers_of(result, X, options)
    private = rb"softmax_numba\._(?:solver|core|data\.passes|data\.summary)|formulaic"
    assert re.findall(private, pickle.dumps(result)) == []
    found = numbers_of(pickle.loads(content), X, options)
    for key in found.keys() - {"index"}:
        assert_allclose(found[key], expected[key], 1e-7, err_msg=key)


def test_a_pickle_holds_no_column_that_could_name_people():
    table = make_people()[0].assign(name=np.char.add("Ada ", np.arange(150).astype(str)))
    content = pickle.dumps(sn.infer(table, Y, formula="age"))
    assert b"Oslo" in content and b"Ada" not in content
