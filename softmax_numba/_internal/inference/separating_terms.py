"""The terms to drop so that the classes are not separated, found by fitting without them."""

import numpy as np

from ..solver.objective import Objective
from .conditioning import condition
from .estimated_columns import Term
from .maximum import separation_of

# A refusal should be quick. A fit costs about rows x parameters^2, and its linear programme as
# much as 10 more rows for each parameter.
_MOST_WORK = 2e9
_ROWS_PER_PARAMETER = 10
_MOST_FITS = 30


def terms_to_drop(loss: Objective, terms: list[Term], suspects: list[Term]) -> list[Term] | None:
    """Return the suspects, and any further terms that must go for a maximum to exist.

    Return None if finding out would take long.
    """
    if not loss.data.is_in_memory:
        return None
    dropped = list(suspects)
    work = 0
    for _ in range(_MOST_FITS):
        # Left in, an interaction would take over the columns of a term that it contains.
        dropped = [term for term in terms if term in dropped or any(map(term.contains, dropped))]
        kept = np.delete(np.arange(loss.shape[0]), [j for term in dropped for j in term.positions])
        n_parameters = len(kept) * loss.shape[1]
        work += (loss.summary.n_rows + _ROWS_PER_PARAMETER * n_parameters) * n_parameters**2
        if work > _MOST_WORK:
            return None
        smaller, mixing = condition(loss.restricted(kept))
        separation = separation_of(smaller)
        if separation is None:
            return dropped or None
        # The next to go is the term that does most of the separating.
        shares = np.zeros(loss.shape[0])
        shares[kept] = np.ptp(mixing @ separation.direction, axis=1)
        dropped.append(max(terms, key=lambda term: shares[term.positions].max()))
    return None
