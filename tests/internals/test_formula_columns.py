"""A formula's columns are the ones that formulaic would build, even where they cannot be fitted."""

import formulaic
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from softmax_numba._internal.inference.formula.new_expansion import fit_formula
from softmax_numba._internal.inference.formula.parsing import ParsedFormula

from ..election import make_people

PEOPLE = make_people(600)
FACTORS = ["C(wave)", "C(smoker, Sum)", "band", "a", "bs(b, df=4, include_intercept=True)"]


@pytest.mark.slow
@given(
    st.lists(st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3, unique=True), max_size=4)
)
def test_the_columns_are_formulaics(terms):
    table = PEOPLE[:50].assign(band=np.where(PEOPLE["age"][:50] > 40, "old", "young"))
    text = " + ".join(["1", *map(":".join, terms)])
    parsed = ParsedFormula(text, list(table), [])
    expected = formulaic.model_matrix(text, table).to_numpy(float)[:, 1:]
    found = fit_formula(parsed, table.iloc[:, parsed.used]).matrix
    assert_allclose(found @ np.eye(found.shape[1]), expected)
