"""An `Estimate` as the first two releases pickled it. Of the solver's parts, only data is read."""

from typing import Any

import numpy as np

from ..data.basis import Basis
from ..data.rows import Rows
from ..data.targets import Targets
from .layout import Layout


def upgrade_estimate(old: dict[str, Any]) -> dict[str, Any]:
    loss = old.pop("loss")
    data, basis = loss.data, loss.basis
    if "design" in old:  # the first release
        layout, (shift, scale, d, _) = Layout(*old.pop("design").fields), basis.fields
        basis, mixing = Basis(shift[:d], scale[:d], True), np.eye(d + 1)
        data = Rows(data.X, Targets(data.targets, len(old["classes"])), data.weights)
        old |= {"layout": layout, "mixing": mixing, "units": basis.to_user_units(mixing)}
        old |= {"sampling": None, "df": np.inf, "table": None, "has_offset": False, "_ratios": {}}
        old |= {"firth": old.pop("objective") is not loss, "tests_by_ratio": True}
        old["loglik_null"] = (counts := loss.summary[1]) @ np.log(counts / counts.sum())
        least = old.pop("_solution").fields[0].fields[1]
    else:
        old["tests_by_ratio"] = old["errors"] == "model-based"
        least = getattr(outcome := old.pop("_outcome"), "fields", outcome)[1]
    if isinstance(data, Rows):
        counted = np.flatnonzero(data.weights)
        data = data.take(counted)
        old["table"] = None if old["table"] is None else old["table"].iloc[counted]
    kept = {name: value for name, value in old.items() if name not in ("point", "_working")}
    return kept | {"data": data, "basis": basis, "_least": least, "groups": {}, "left_out": {}}
