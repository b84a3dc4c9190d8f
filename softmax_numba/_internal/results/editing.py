"""Lets the user edit a model's coefficients in place, and keeps predictions true to the edits.

A model predicts from a form of its state that leaves out the zeros, and finding those takes a pass
over all the coefficients. NumPy does not report a write, but it does tell when an array has gone.
So the coefficients are lent: while the user holds them, or any view of them, that form is found
afresh for each prediction. Once they are dropped, it is kept again.
"""

import weakref

import numpy as np

from ..types import Array
from .state import State


class EditableState:
    def __init__(self, state: State) -> None:
        # One layout, so that a model predicts the same digits after it is saved and loaded.
        self._state = state._replace(theta=np.ascontiguousarray(state.theta, float))
        self._owns_theta = False  # until then, it may be read-only or shared with another model
        self._loan: weakref.ref[Array] | None = None
        self._intercepts: Array | None = None  # as handed out
        self._forms: dict[str, State] = {}

    def lend_theta(self) -> Array:
        """Return the writable theta, with a row for every feature."""
        theta = self._lent_theta()
        if theta is not None:
            return theta
        was_compact = self._state.features is not None
        if was_compact:
            self._state = self._state.expanded()
            self._owns_theta = True
        # Through a memoryview, so that every view of the loan keeps the loan itself alive.
        theta = np.asarray(self._own_theta().data)
        self._loan = weakref.ref(theta, self._compact_again if was_compact else None)
        self._forms = {}
        return theta

    def lend_intercepts(self) -> Array:
        """Return the writable intercepts. They are few, so `current` looks for edits each time."""
        if self._intercepts is None:
            self._intercepts = self._state.theta[-1].copy()
        return self._intercepts

    def current(self) -> State:
        """The state with every edit so far. Later edits may or may not reach its theta."""
        intercepts = self._intercepts
        if intercepts is not None and not np.array_equal(intercepts, self._state.theta[-1]):
            self._own_theta()[-1] = intercepts
            self._forms = {}
        return self._state

    def snapshot(self) -> State:
        """The state with every edit so far, and with a theta that no later edit can reach."""
        state = self.current().compacted()
        return state._replace(theta=state.theta.copy())

    def for_table(self) -> State:
        """The state that reads only the columns with a nonzero coefficient."""
        return self._form("table")

    def for_matrix(self, is_sparse: bool) -> State:
        if is_sparse and self._lent_theta() is not None:
            return self.current()  # a sparse row meets few of the zeros; a search would meet all
        return self._form("matrix")

    def _form(self, kind: str) -> State:
        state = self.current()
        forms = self._forms
        if kind in forms:
            return forms[kind]
        may_change = self._lent_theta() is not None
        if kind == "table":
            state = state.narrowed()
        state = state.compacted()
        if not may_change:
            forms[kind] = state
        return state

    def _lent_theta(self) -> Array | None:
        return None if self._loan is None else self._loan()

    def _own_theta(self) -> Array:
        if not self._owns_theta:
            self._state = self._state._replace(theta=self._state.theta.copy())
            self._owns_theta = True
        return self._state.theta

    def _compact_again(self, ended_loan: object) -> None:
        """Or else reading `coef` along a wide path would leave every model at its full size."""
        if self._lent_theta() is None:  # another thread may have borrowed it since
            self._loan = None
            self._state = self._state.compacted()
