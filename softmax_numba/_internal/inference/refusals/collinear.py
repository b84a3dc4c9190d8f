"""The refusal of collinear terms. It names all that must go for the rest to be fitted."""

from typing import NamedTuple

import numpy as np

from ...errors import listing
from ...solver.dependence import BLURRED, Dependences, find_dependences
from ...solver.objective import Objective
from ...types import Array
from ..estimated_columns import EstimatedColumns, Term
from ..likelihood import Conditioned, condition
from ..variables import VariableTable
from .cells import DiscreteTerm, discrete_terms

_LEAST_SHARE = 1e-4  # in a dependence of length one; dropping a term with less would barely help
_MOST_LISTED = 20


class _Redundancy(NamedTuple):
    to_drop: list[Term]
    is_involved: Array  # for each estimated column, whether it is in any dependence
    is_constant: Array

    @property
    def are_all_constant(self) -> bool:
        return np.array_equal(self.is_involved, self.is_constant)


def condition_or_refuse(
    loss: Objective, columns: EstimatedColumns, table: VariableTable | None
) -> Conditioned:
    """Return `condition(loss)`, or raise a ValueError with the whole remedy.

    `table` has a formula's variables, and is None without a formula.
    """
    found = find_dependences(loss, np.arange(loss.basis.n_columns))
    if len(found.blurred):
        raise ValueError(f"Columns {listing(columns.names[j] for j in found.blurred)} {BLURRED}")
    combinations = _involved_shares(found)
    if combinations.size == 0 and all(term.positions for term in columns.terms):
        return condition(loss)
    redundancy = _find_redundancy(loss, columns.terms, combinations)
    sentences = _describe_faults(columns, redundancy)
    if table is not None:
        sentences += _describe_empty_cells(discrete_terms(columns.schema, table))
    if loss.summary.n_rows < loss.shape[0]:
        sentences.append(
            f"There are {loss.shape[0]:,} terms and only {loss.summary.n_rows:,} rows."
        )
    sentences.append(_remedy(columns, redundancy))
    raise ValueError(" ".join(sentences))


def _find_redundancy(loss: Objective, terms: list[Term], combinations: Array) -> _Redundancy:
    """Drop terms until no dependence is left. One can hide others."""
    n_columns = len(combinations)
    to_drop = [term for term in terms if not term.positions]
    is_kept = np.full(n_columns, True)
    is_involved = np.full(n_columns, False)
    is_constant = np.full(n_columns, False)
    while combinations.size:
        is_involved |= combinations.any(axis=1)
        is_alone = np.count_nonzero(combinations, axis=0) == 1
        is_constant |= combinations[:, is_alone].any(axis=1)
        chosen = _choose_terms(terms, combinations)
        # Left in, an interaction would take over the columns of a term that it contains.
        chosen += [term for term in terms if any(map(term.contains, chosen))]
        to_drop += chosen
        for term in chosen:
            is_kept[term.positions] = False
        combinations = _involved_shares(find_dependences(loss, np.flatnonzero(is_kept)))
    return _Redundancy([term for term in terms if term in to_drop], is_involved, is_constant)


def _involved_shares(found: Dependences) -> Array:
    """Return each column's share in each dependence, or zero if it is too small to name."""
    combinations = found.combinations[:-1]
    shares = np.abs(combinations)
    largest = shares.max(axis=0, initial=0)
    # A column is involved if its share in the combination is far more than what is left of that.
    is_involved = shares >= np.clip(100 * found.sizes, 1e-9 * largest, largest)
    return np.where(is_involved, combinations / largest, 0)


def _choose_terms(terms: list[Term], combinations: Array) -> list[Term]:
    """Return terms without which none of these dependences is left, losing few columns."""
    space = np.linalg.qr(combinations)[0]
    candidates = [term for term in reversed(terms) if combinations[term.positions].any()]

    def cost(term: Term) -> tuple[bool, int]:
        is_in_interaction = bool(term.factors) and any(other.contains(term) for other in terms)
        return is_in_interaction, len(term.positions)

    cheapest_first = _needed_in_order(sorted(candidates, key=cost), space)
    # A wide term that had to go anyway may spare some of the narrow ones.
    return _needed_in_order(cheapest_first[::-1], space)


def _needed_in_order(terms: list[Term], space: Array) -> list[Term]:
    """Return each term that is in a dependence which dropping the earlier ones has not ended.

    `space` is an orthonormal basis of the dependences. Those that outlive a term are the ones
    that are zero on its columns, so the others are projected out.
    """
    needed = []
    for term in terms:
        _, sizes, directions = np.linalg.svd(space[term.positions], full_matrices=False)
        ended = directions[sizes > _LEAST_SHARE]
        if len(ended):
            needed.append(term)
            space = space - (space @ ended.T) @ ended
    return needed


def _describe_faults(columns: EstimatedColumns, redundancy: _Redundancy) -> list[str]:
    names = np.array(columns.names, object)
    constant = names[redundancy.is_constant]
    sentences = []
    if redundancy.is_involved.any():
        sentences.append(
            f"Collinear terms: {listing(names[redundancy.is_involved], _MOST_LISTED)}."
        )
        if redundancy.are_all_constant:
            subject = "It" if len(constant) == 1 else "Each"
            sentences.append(f"{subject} is constant, and infer adds the intercept itself.")
        else:
            sentences.append("Each is a linear combination of the others and the intercept.")
    if empty := [term.name for term in columns.terms if not term.positions]:
        subject = f"{listing(empty, _MOST_LISTED)} {'has' if len(empty) == 1 else 'have'}"
        sentences.append(f"{subject} one level, which is collinear with the intercept.")
    return sentences


def _describe_empty_cells(terms: list[DiscreteTerm]) -> list[str]:
    """An interaction's columns are collinear if no row has some combination of its levels."""
    empty = []
    for term in terms:
        if term.is_interaction:
            counts = np.bincount(term.codes, minlength=len(term.level_names))
            empty += [term.level_names[code] for code in np.flatnonzero(counts == 0)]
    if not empty:
        return []
    return [
        f"An interaction has empty cells: no row has {listing(empty, _MOST_LISTED)}. "
        "Merging levels would fill them."
    ]


def _remedy(columns: EstimatedColumns, redundancy: _Redundancy) -> str:
    names = columns.as_given(redundancy.to_drop)
    where = "the formula" if columns.schema.has_formula else "X"
    is_only_culprit = len(names) == 1 and redundancy.are_all_constant
    what = "it" if is_only_culprit else "the following"
    return f"Drop {what} from {where}: {names}. Or use fit with a penalty."
