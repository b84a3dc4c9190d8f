"""All that a model is, with any edits, and the forms of it that leave out coefficients of zero."""

from typing import NamedTuple

import numpy as np

from ..inputs.schema import Schema
from ..types import Array

# Zero coefficients cost less than picking X's columns, until they are this many times the others.
_MOST_PADDING = 8
_ALWAYS_FULL = 256  # features; so few are never worth compacting


class State(NamedTuple):
    """A model's coefficients, how it reads X, and how its fit ended."""

    theta: Array  # (features + 1, classes) in the user's units, with the intercepts last
    classes: Array
    schema: Schema
    objective: float
    converged: bool
    n_iter: int
    gap: float = np.nan
    # The sorted features that theta has rows for, the rest being zero. None means all of them.
    features: Array | None = None
    needs_offset: bool = False

    @property
    def nonzero(self) -> Array:
        """The positions of the features with a coefficient for any class."""
        rows = np.flatnonzero(self.theta[:-1].any(axis=1))
        return rows if self.features is None else self.features[rows]

    @property
    def n_nonzero(self) -> int:
        return len(self.nonzero)

    def full_theta(self) -> Array:
        """theta with a row for every feature."""
        if self.features is None:
            return self.theta
        theta = np.zeros((self.schema.n_features + 1, len(self.classes)))
        theta[self.features] = self.theta[:-1]
        theta[-1] = self.theta[-1]
        return theta

    def expanded(self) -> "State":
        """The state with a row of theta for every feature."""
        return self._replace(theta=self.full_theta(), features=None)

    def compacted(self) -> "State":
        """The state with only its nonzero features if those are very few, or else with all."""
        if self.schema.n_features <= _ALWAYS_FULL:
            return self.expanded()
        features = self.nonzero
        if self.schema.n_features <= _MOST_PADDING * (len(features) + 1):
            return self.expanded()
        return self._replace(theta=self._nonzero_theta(), features=features)

    def _nonzero_theta(self) -> Array:
        """theta's rows for the `nonzero` features, and the intercepts."""
        is_nonzero = self.theta[:-1].any(axis=1)
        return self.theta[np.append(is_nonzero, True)]

    def narrowed(self) -> "State":
        """The state of a model fitted on the selected columns alone, if those have names."""
        schema = self.schema
        if schema.columns is None or schema.has_formula:
            return self
        features = self.nonzero
        is_selected = np.zeros(len(schema.columns), bool)
        is_selected[schema.columns_of(features)] = True
        if is_selected.all():
            return self
        is_feature_kept = is_selected[schema.columns_of(np.arange(schema.n_features))]
        new_positions = is_feature_kept.cumsum() - 1
        return self._replace(
            theta=self._nonzero_theta(),
            schema=schema.of_columns(is_selected),
            features=new_positions[features],
        )


class EditableState:
    """Lets the user edit a model's coefficients in place, and keeps predictions true to the edits.

    NumPy does not report a write. So once an array has been handed out, the model keeps it for
    good, and looks at it whenever it is used. Reading never replaces that array, so no thread can
    lose another's edit.
    """

    def __init__(self, state: State) -> None:
        # Its theta is never written to: it may be read-only, or shared with another model.
        self._settled = state._replace(
            theta=np.ascontiguousarray(state.theta, float),  # so a loaded model has the same digits
            classes=state.classes.copy(),  # which the user can reach too
        )
        self._handed_out: dict[str, Array] = {}
        self._forms: dict[str, tuple[State, State]] = {}  # a settled state, and that form of it

    def theta(self) -> Array:
        """Hand out a writable theta, with a row for every feature. Its last row is ours."""
        if "theta" not in self._handed_out:
            state = self._settled
            theta = state.theta.copy() if state.features is None else state.full_theta()
            self._handed_out.setdefault("theta", theta)  # if two threads race, both get the first's
        return self._handed_out["theta"]

    def intercepts(self) -> Array:
        """Hand out writable intercepts. They are apart, so that a wide model can stay compact."""
        return self._handed_out.setdefault("intercepts", self._settled.theta[-1].copy())

    def current(self) -> State:
        """The state with every edit so far. Later edits may or may not reach its theta."""
        state = self._settled
        theta = self._handed_out.get("theta")
        intercepts = self._handed_out.get("intercepts")
        if theta is not None:
            if intercepts is not None:
                theta[-1] = intercepts
            return state._replace(theta=theta, features=None)
        if intercepts is not None and not np.array_equal(intercepts, state.theta[-1]):
            state = state._replace(theta=np.vstack([state.theta[:-1], intercepts]))
            self._settled = state
        return state

    def snapshot(self) -> State:
        """The state with every edit so far, and with a theta that no later edit can reach."""
        state = self.current().compacted()
        return state._replace(theta=state.theta.copy())

    def for_table(self) -> State:
        """The state that reads only the columns with a nonzero coefficient."""
        return self._form("table")

    def for_matrix(self, is_sparse: bool) -> State:
        if is_sparse and "theta" in self._handed_out:
            return self.current()  # a sparse row meets few of the zeros; a search would meet all
        return self._form("matrix")

    def _form(self, kind: str) -> State:
        """Leave out the zeros. Finding them is slow, so the result is kept until the next edit."""
        state = self._settle()
        source, form = self._forms.get(kind, (None, state))
        if source is not state:
            form = state.narrowed() if kind == "table" else state
            form = form.compacted()
            self._forms[kind] = state, form
        return form

    def _settle(self) -> State:
        """The state with every edit so far, out of reach of later ones. Without any, the same."""
        state = self.current()
        settled = self._settled
        if state is not settled and not np.array_equal(state.theta, settled.theta):
            settled = state._replace(theta=state.theta.copy())
            self._settled = settled
        return settled
