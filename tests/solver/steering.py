"""Ways to send a fit down one route of the solver, and to watch it go."""

from contextlib import contextmanager
from unittest import mock

from softmax_numba._internal.solver import loop, policy, tuning


def general_solver():
    """Small problems would otherwise take the compiled route."""
    return mock.patch.object(tuning, "SMALL_PASS", 0)


@contextmanager
def only_method(name):
    """Small problems would otherwise only ever meet the exact Hessian.

    That stays in the table as the last resort of a stalled fit.
    """
    usual = policy.choose

    def choose(state, prices, exactly=False):
        named = [method for method in prices.costs if method.name == name and not exactly]
        return named[0] if named else usual(state, prices, exactly)

    with (
        general_solver(),
        mock.patch.object(policy, "choose", choose),
        mock.patch.object(loop, "choose", choose),
    ):
        yield


@contextmanager
def spying(owner, name="__init__"):
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        yield spy
