"""Only for the second release's pickles, which look here. Formulas are in parsing and expansion."""

from typing import Any

import numpy as np
import pandas as pd

from ..inputs.arrays import as_matrix
from ..types import Matrix, Unseen
from . import expansion
from .factors import Table
from .parsing import Parsed


class FormulaSchema(expansion.FormulaSchema):
    spec: Any  # formulaic's, which builds the columns

    def expand(self, table: Table, n_rows: int, first_row: int, unseen: Unseen) -> Matrix:
        frame = pd.DataFrame(table, range(n_rows))
        for name, levels, _ in self.variables.columns or ():
            if levels:
                frame[name] = pd.Categorical.from_codes(frame[name].astype(int), levels)
        return as_matrix(self.spec.get_model_matrix(frame).__wrapped__[:, 1:])

    def with_rows(self, table: Any, X: Matrix) -> tuple[expansion.FormulaSchema, Table]:
        """The same terms, fitted afresh to the same rows, give the same columns."""
        flags = {column.name: bool for column in self.variables.columns or () if column.is_boolean}
        terms = [
            ":".join(f"`{f.expr}`" if f.expr in table else f.expr for f in term.factors)
            for term in self.spec.formula[1:]
        ]
        parsed = Parsed(" + ".join(["1", *terms]), list(table), [])
        schema, variables, matrix = parsed.fit(table.astype(flags))
        mix = np.cos(np.arange(X.shape[1])) / (np.ones(X.shape[0]) @ abs(X))
        if matrix.shape != X.shape or not np.allclose(matrix @ mix, X @ mix, 0, 1e-9 / X.shape[0]):
            raise ValueError("The release that made this result misread its formula. Fit it again.")
        return schema, variables
