"""Only for the second release's pickles, which look here. Formulas are in parsing and expansion."""

from typing import Any

import numpy as np
import pandas as pd

from .._inputs.arrays import as_matrix, require_finite
from .._types import Features, Matrix, Unseen
from . import expansion
from .expansion import tabulate
from .factors import Table
from .parsing import Parsed


class FormulaSchema(expansion.FormulaSchema):
    spec: Any  # formulaic's, which builds the columns

    def encode(self, X: Features, first_row: int = 0, unseen: Unseen = "error") -> Matrix:
        matrix = self.variables.encode(X, first_row, unseen)
        require_finite(matrix, self.variables.feature_names, first_row)
        if not matrix.shape[0]:
            return np.empty((0, self.n_features))
        table = pd.DataFrame(
            tabulate(self.variables, matrix, self.references), range(matrix.shape[0])
        )
        for name, levels, _ in self.variables.columns or ():
            if levels:
                table[name] = pd.Categorical.from_codes(table[name].astype(int), levels)
        return as_matrix(self.spec.get_model_matrix(table).__wrapped__[:, 1:])

    def with_rows(self, table: Any, X: Matrix) -> tuple[expansion.FormulaSchema, Table]:
        """The same terms, fitted afresh to the same rows, give the same columns."""
        flags = {column.name: bool for column in self.variables.columns or () if column.is_boolean}
        terms = [
            ":".join(
                f"`{f.expr}`" if f.eval_method.value == "lookup" else f.expr for f in t.factors
            )
            for t in self.spec.formula
        ]
        parsed = Parsed(" + ".join(terms), list(table), [])
        schema, variables, matrix = parsed.fit(table.astype(flags))
        mix = np.cos(np.arange(X.shape[1])) / (np.ones(X.shape[0]) @ abs(X))
        if matrix.shape != X.shape or not np.allclose(matrix @ mix, X @ mix, 0, 1e-9 / X.shape[0]):
            raise ValueError("The release that made this result misread its formula. Fit it again.")
        return schema, variables
