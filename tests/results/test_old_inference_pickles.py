"""Results that the releases pickled. Every release must open them; never regenerate the files."""

import gzip
import pickle
import struct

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
SPECS = pickle.loads(gzip.decompress((ROOT / "tests/data/formulas-0.2.0.pickle.gz").read_bytes()))
SAMPLED = {"v1": [], "v2": ["cluster", "design", "formula design"]}  # v1 did not keep its clusters


@pytest.mark.parametrize("version, name", [(v, name) for v in STORED for name in STORED[v]])
def test_the_numbers_are_the_same(version, name):
    *contents, expected = STORED[version][name]
    fresh, used = map(pickle.loads, contents)
    if name in SAMPLED[version]:
        # Those releases counted the rows as fixed. Now the errors are those of a new fit.
        X, options = CASES[name]
        errors = sn.infer(X, Y, **options).marginal_effects()["se"].to_numpy()
        assert not np.allclose(errors, expected["effects"][:, 1], 1e-5, 0)
        expected = expected | {"effects": np.column_stack([expected["effects"][:, 0], errors])}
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


@pytest.mark.parametrize("version, name", [("v1", "robust"), ("v2", "design")])
def test_over_takes_a_value_for_each_row_though_some_had_no_weight(version, name):
    (X, options), halves = CASES[name], np.arange(len(Y)) // 75
    old, new = pickle.loads(STORED[version][name][0]), sn.infer(X, Y, **options)
    assert_allclose(old.predictions(over=halves), new.predictions(over=halves), rtol=1e-6)


@pytest.mark.parametrize("version", STORED)
def test_clusters_alone_keep_their_normal_limits(version):
    table = pickle.loads(STORED[version]["cluster"][0]).table()
    assert_allclose(table["upper"] - table["coef"], 1.959963984540054 * table["se"])


def test_a_formula_that_no_longer_gives_its_columns_is_pointed_out():
    content = STORED["v2"][FORMULAS[0]][0]
    knot, moved = struct.pack(">d", 46.5), struct.pack(">d", 46.6)
    with pytest.warns(UserWarning, match="not its predictions or effects. Fit it again"):
        pickle.loads(content.replace(knot, moved))


@pytest.mark.filterwarnings("error:This result's formula")
@pytest.mark.parametrize("formula", SPECS)
def test_a_formula_of_0_2_0_predicts_the_same(formula):
    stored, people = SPECS[formula], make_people()[0]
    result = pickle.loads(stored["result"])
    for model in (pickle.loads(stored["model"]), pickle.loads(pickle.dumps(result)).model):
        assert_allclose(model.predict_proba(people[:30]), stored["probabilities"], rtol=1e-12)
