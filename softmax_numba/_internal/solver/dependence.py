"""The one rule for constant and dependent columns.

A combination of the columns and the intercept is a *dependence* if it is no larger than the
rounding error of the values that it adds up. That must hold on average, and on every row: a few
real differences, or ordinary values beside a huge one, would vanish in an average. A constant
column is a dependence of one column.

A value's rounding error is its magnitude times its column's precision. The precision is read from
the values, since float32 may have passed through a table, a formula, a cast or a text file.
"""

import math
from typing import NamedTuple

import numpy as np

from ..jit.threads import batches
from ..rows.basis import Basis
from ..rows.rows import Data, Rows
from ..rows.summary import Summary
from ..types import Array, Matrix
from . import tuning
from .objective import Objective
from .penalty import Penalty

# The relative error of a column, in each precision.
_FLOAT64 = 2e-14  # it may have been computed from others, or written as text with 15 digits
_FLOAT32 = 2.0**-22  # it may have been computed in float32, but has too few digits to spare more
_FLOAT16 = 2.0**-11  # it was only stored so
_WORST_ROW = 8  # times its rounding error, that a dependence may be in one row
_EXACT = 1e-12  # of a term's size
_HELD = 100  # a penalty with this many times a dependence's curvature keeps it from being fitted
_STRAY = 10  # a term's coefficient that would swamp those of real signal

_RESOLVED = 1e-3  # a Gram matrix measures a residual well, down to this share of its column
_MOST_ROUNDS = 4  # each resolves a thousand times finer, or far more
_SAMPLE_ROWS = 200
_BATCH_VALUES = 1 << 18

BLURRED = (
    "share values so huge that their other values are lost in rounding error. If those stand for "
    "gaps, make them NaN."
)


class Dependences(NamedTuple):
    """Combinations of terms that are only rounding error."""

    combinations: Array  # (terms, dependences)
    columns: Array  # for each, a column that the others can stand in for
    sizes: Array  # the root mean square of each
    # Columns that share values so huge that sums over the rows cannot tell them apart, though they
    # differ in other rows. They are not dependent, but nothing about them can be proven.
    blurred: Array

    @classmethod
    def none(cls, n_terms: int) -> "Dependences":
        return cls(np.zeros((n_terms, 0)), np.zeros(0, int), np.zeros(0), np.zeros(0, int))

    @property
    def is_exact(self) -> Array:
        """Whether each is zero but for the solver's own rounding, as a factor's levels' is."""
        return self.sizes < _EXACT

    def select(self, which: Array) -> "Dependences":
        combinations = self.combinations[:, which]
        return Dependences(combinations, self.columns[which], self.sizes[which], self.blurred)


def with_constants_settled(data: Data, summary: Summary) -> Summary:
    """Return the summary with no spread in the columns that vary only by rounding error."""
    deviations = np.sqrt(summary.spread / summary.weight)
    magnitudes = np.abs(summary.mean)
    suspects = np.flatnonzero((deviations > 0) & (deviations <= _FLOAT16 * magnitudes))
    if len(suspects) == 0:
        return summary
    precisions, _ = _read_digits(data, suspects)
    suspects = suspects[deviations[suspects] <= precisions * magnitudes[suspects]]
    spread = summary.spread.copy()
    for start, stop in batches(len(suspects), tuning.SMALL_MODEL):
        loss = Objective.unpenalised(data, summary, fit_intercept=True)
        spread[find_dependences(loss, suspects[start:stop]).columns] = 0
    return summary._replace(spread=spread)


def dependences_beyond(penalty: Penalty, loss: Objective) -> Dependences:
    """Return the dependences that this penalty may be too weak to hold. Most fits need no pass."""
    summary = loss.summary
    basis = loss.basis
    holds = _holds(penalty, summary)[: basis.n_columns]
    magnitudes = _magnitudes(loss)
    # Any penalty that is not negligible holds float16's error, in a column that is near zero.
    limits = _hold_needed(_FLOAT32 * magnitudes, penalty, summary) + tuning.NEGLIGIBLE
    is_suspect = holds <= limits
    # Constants are settled, so a dependence needs two columns that are too weak for its error.
    if np.count_nonzero(holds <= limits.max(where=is_suspect, initial=-1)) < 2:
        return Dependences.none(basis.n_terms)

    varies = summary.spread > 0 if basis.has_intercept else magnitudes > 0
    suspects = np.flatnonzero(is_suspect & varies)
    if not 0 < len(suspects) <= tuning.MAX_FACTOR_SIZE:
        return Dependences.none(basis.n_terms)
    precisions, _ = _read_digits(loss.data, suspects)
    needed = _hold_needed(precisions * magnitudes[suspects], penalty, summary)
    is_loose = holds[suspects] <= needed
    if not is_loose.any():
        return Dependences.none(basis.n_terms)

    # A column with a far stronger penalty holds any dependence that it has a hundredth share in.
    columns = np.flatnonzero(varies & (holds <= 100**2 * needed[is_loose].max()))
    if len(columns) >= min(summary.n_rows, tuning.MAX_FACTOR_SIZE):
        # So many columns are all dependent, and it is the penalty's job to choose among them.
        columns = columns[holds[columns] == 0]
    found = find_dependences(loss, columns)
    found = found._replace(blurred=found.blurred[holds[found.blurred] < _HELD * _EXACT**2])
    # Exact dependence has no error to fit, and troubles only a whole Hessian. Partial curvature
    # does better with every column.
    return (
        found if math.prod(loss.shape) <= tuning.MAX_FACTOR_SIZE else found.select(~found.is_exact)
    )


def is_unheld(dependences: Dependences, penalty: Penalty, summary: Summary) -> Array:
    """Return, for each dependence, whether its rounding error would be fitted under a penalty."""
    holds = _holds(penalty, summary) @ dependences.combinations**2
    sizes = dependences.sizes
    # Exact dependence is left to any ridge that the solver can see, which shares out coefficients.
    needed = np.where(dependences.is_exact, _HELD * sizes**2, _hold_needed(sizes, penalty, summary))
    return holds <= needed


def _hold_needed(sizes: Array, penalty: Penalty, summary: Summary) -> Array:
    """Return the least of `_holds` that keeps noise of these sizes from being fitted."""
    needed = _HELD * sizes**2
    if penalty.is_smooth:  # a ridge only shrinks its coefficient, to size / (hold * sqrt(rows))
        needed += sizes / (_STRAY * math.sqrt(summary.n_rows))
    return needed


def _holds(penalty: Penalty, summary: Summary) -> Array:
    """Return the mean square of the noise that each term's penalty is a match for.

    Noise of size s has a curvature of about weight * s^2, which a ridge meets. It has a slope of
    about weight * s / sqrt(rows), which a lasso meets.
    """
    holds = penalty.ridge[:, 0] / summary.weight
    if penalty.is_smooth:
        return holds
    with np.errstate(over="ignore"):
        return np.minimum(
            holds + summary.n_rows * (penalty.lasso[:, 0] / summary.weight) ** 2, 1e30
        )


def _magnitudes(loss: Objective) -> Array:
    """Return each column's root mean square before it was centred, in the units of its term."""
    summary = loss.summary
    return np.hypot(np.sqrt(summary.spread / summary.weight), summary.mean) * loss.basis.scale


def find_dependences(loss: Objective, columns: Array) -> Dependences:
    """Return the dependences among these columns, which are sorted, and any intercept."""
    basis = loss.basis
    if len(columns) == 0:
        return Dependences.none(basis.n_terms)
    terms = np.append(columns, np.arange(basis.n_columns, basis.n_terms))
    found = _among_all_terms(loss if len(terms) == basis.n_terms else loss.restricted(terms))
    combinations = np.zeros((basis.n_terms, len(found.columns)))
    combinations[terms] = found.combinations
    return Dependences(combinations, terms[found.columns], found.sizes, terms[found.blurred])


def _among_all_terms(loss: Objective) -> Dependences:
    """Replace each term that others nearly explain by its residual, and measure that on the rows.

    A Gram matrix has half the digits of X, so a residual may need a second round.
    """
    basis = loss.basis
    weight = loss.summary.weight
    precisions, usual_values = _read_digits(loss.data, np.arange(basis.n_columns))
    magnitudes = _magnitudes(loss)
    errors, usual_errors = np.full((2, basis.n_terms), _FLOAT64)  # an intercept keeps these
    errors[: basis.n_columns] = precisions * magnitudes
    usual_errors[: basis.n_columns] = precisions * np.minimum(
        magnitudes, usual_values * basis.scale
    )

    gram = loss.gram() / weight  # of the combinations
    combinations = np.eye(basis.n_terms)
    replaced = np.zeros(0, int)
    for _ in range(_MOST_ROUNDS):
        # Many columns' errors may add up in one residual, which must then count as weak.
        least_sizes = _RESOLVED * np.sqrt(gram.diagonal()) + 30 * errors @ np.abs(combinations)
        weak, slopes = regress_weak_terms(gram, least_sizes, basis.has_intercept)
        if len(weak) == 0 and len(replaced) == 0:
            return Dependences.none(basis.n_terms)
        combinations[:, weak] -= combinations @ slopes
        replaced = np.union1d(replaced, weak)
        residuals = _without_dust(combinations[:, replaced], errors)
        combinations[:, replaced] = residuals

        floors = usual_errors @ np.abs(residuals)
        sums = loss.data.total(_measure, basis, residuals, precisions, floors)
        gram[:, replaced] = combinations.T @ sums.with_terms / weight
        gram[replaced] = gram[:, replaced].T
        gram[np.ix_(replaced, replaced)] = sums.with_each_other / weight
        sizes = np.sqrt(gram.diagonal()[replaced])
        is_rounding = (sizes <= errors @ np.abs(residuals)) & (sums.n_rows_beyond == 0)
        if is_rounding[np.isin(replaced, weak)].all():
            break
    is_blurred = (sizes < _EXACT) & (sums.n_rows_beyond > 0)
    shares = np.abs(residuals[: basis.n_columns, is_blurred])
    blurred = np.flatnonzero((shares > _RESOLVED).any(axis=1))
    found = Dependences(residuals, replaced, sizes, blurred)
    return found.select(is_rounding & np.isin(replaced, weak))


def regress_weak_terms(gram: Array, least_sizes: Array, has_intercept: bool) -> tuple[Array, Array]:
    """Return the terms whose residuals on the others are below these sizes, and their slopes.

    The slopes are (terms, weak terms). A Cholesky factorisation with pivoting takes the terms in
    order of their residuals, over those sizes. Any intercept goes first.
    """
    from scipy.linalg import cho_solve, lapack

    units = np.where(least_sizes > 0, least_sizes, 1.0)
    if has_intercept:
        units[-1] = 0.5 / (np.sqrt(gram.diagonal()) / units).max()
    scaled = gram / units / units[:, None]
    lower, pivots, rank, _ = lapack.dpstrf(scaled, 1.0, lower=True)
    if scaled.max() <= 1:
        rank = 0  # LAPACK takes the first pivot, however small
    strong, weak = np.split(pivots - 1, [rank])
    slopes = np.zeros((len(gram), len(weak)))
    if len(weak) and len(strong):
        solved = cho_solve((lower[:rank, :rank], True), scaled[np.ix_(strong, weak)])
        slopes[strong] = solved * units[weak] / units[strong, None]
    return weak, slopes


def _without_dust(combinations: Array, errors: Array) -> Array:
    """Zero the shares that are only the regression's error. A huge cell would magnify them."""
    shares = np.abs(combinations)
    least = np.minimum(errors @ shares / 100, _RESOLVED * shares.max(axis=0))
    return np.where(shares < least, 0.0, combinations)


class _Sums(NamedTuple):
    """Of some combinations of the terms."""

    with_terms: Array  # weighted products, (terms, combinations)
    with_each_other: Array
    n_rows_beyond: Array  # in which each is more than rounding error


def _measure(
    rows: Rows, basis: Basis, combinations: Array, precisions: Array, floors: Array
) -> _Sums:
    """A row is allowed its own values' errors, and `floors` for the error of the combinations."""
    d = basis.n_columns
    count = combinations.shape[1]
    in_user_units = basis.to_user_units(combinations)
    coefficients = in_user_units[:-1]
    errors = precisions[:, None] * np.abs(coefficients)
    with_columns = np.zeros((d + 1, count))  # the last is a column of ones
    with_each_other = np.zeros((count, count))
    n_rows_beyond = np.zeros(count, int)
    n_rows = len(rows.weights)
    for start, stop in batches(n_rows, _BATCH_VALUES / (count + rows.X.size / max(n_rows, 1))):
        X = rows.X[start:stop]
        weights = rows.weights[start:stop, None]
        values = X @ coefficients + in_user_units[-1]
        is_beyond = np.abs(values) > _WORST_ROW * (abs(X) @ errors + floors)
        n_rows_beyond += np.count_nonzero(is_beyond & (weights > 0), axis=0)
        weighted = weights * values
        with_columns[:-1] += X.T @ weighted
        with_columns[-1] += weighted.sum(axis=0)
        with_each_other += values.T @ weighted
    with_columns[:-1] -= np.outer(basis.shift, with_columns[-1])
    with_columns[:-1] *= basis.scale[:, None]
    return _Sums(with_columns[: basis.n_terms], with_each_other, n_rows_beyond)


def _read_digits(data: Data, columns: Array) -> tuple[Array, Array]:
    """Return each column's precision, and a magnitude that a few huge values cannot raise."""
    sample = data.total(_sample, columns, combine=_thinned)
    sample = np.sort(np.abs(sample), axis=0)
    n_zeros = np.count_nonzero(sample == 0, axis=0)
    lower_quartiles = sample[(3 * n_zeros + len(sample) - 1) // 4, np.arange(len(columns))]
    return _precisions(sample), np.where(lower_quartiles > 0, 100 * lower_quartiles, np.inf)


def _sample(rows: Rows, columns: Array) -> Array:
    """Return some columns of rows that are evenly spread among those with any weight."""
    weighted = np.flatnonzero(rows.weights)
    chosen = weighted[:: len(weighted) // _SAMPLE_ROWS + 1]
    sample = _cells(rows.X, chosen, columns)
    # A column that seldom varies shows its digits only where it does.
    is_flat = (sample == sample[:1]).all(axis=0) & sample.any(axis=0)
    for j in np.flatnonzero(is_flat):
        values = _cells(rows.X, weighted, columns[[j]])
        sample[0, j] = values.min()
        sample[-1, j] = values.max()
    return sample


def _cells(X: Matrix, rows: Array, columns: Array) -> Array:
    if isinstance(X, np.ndarray):
        return X[np.ix_(rows, columns)].astype(float)
    return X[:, columns][rows].toarray().astype(float)


def _thinned(left: Array, right: Array) -> Array:
    both = np.vstack([left, right])
    return both[:: len(both) // (2 * _SAMPLE_ROWS) + 1]


def _precisions(magnitudes: Array) -> Array:
    """Return the precision that each column was rounded to, from the bits that its values use.

    Rounded values fill their format and never exceed it. Exact ones on a grid, as whole numbers
    and eighths are, can fill it too, but only between one power of two and the next.
    """
    fractions, exponents = np.frexp(magnitudes)
    significands = np.ldexp(fractions, 53).astype(np.int64)
    last_bits = significands & -significands

    precisions = np.where(_is_printed_float32(magnitudes), _FLOAT32, _FLOAT64)
    for n_bits, precision in (24, _FLOAT32), (11, _FLOAT16):
        last_place = 1 << (53 - n_bits)
        fills = last_bits == last_place
        if not fills.any():
            continue
        is_longer = (last_bits > 0) & (last_bits < last_place)
        fits = _at_most_one_value(magnitudes, is_longer)
        is_fine = magnitudes % 2.0**-7 != 0  # finer than any grid in everyday use
        least_exponents = exponents.min(axis=0, where=fills, initial=2000)
        is_off_grid = fills & (is_fine | (exponents > least_exponents))
        precisions[fits & is_off_grid.any(axis=0)] = precision

    # Large values that all fit float32 were rounded to it, unless they are multiples of something
    # else, as midnights are.
    for j in np.flatnonzero((magnitudes > 2**25).sum(axis=0) >= 10):
        is_short = significands[:, j] % (1 << (53 - 24)) == 0
        if is_short.all() and int(np.gcd.reduce(significands[:, j])).bit_count() == 1:
            precisions[j] = max(precisions[j], _FLOAT32 / 2)  # as for timestamps, only stored so
    return precisions


def _is_printed_float32(magnitudes: Array) -> Array:
    """Return whether each column is float32 that was written as decimals, as in a CSV file.

    Such a value has up to nine digits, and agrees with a float32 to its last one. So does any
    short decimal, so some value must also have a digit that is finer than float32's steps.
    """
    values = np.where(magnitudes > np.finfo(np.float32).tiny, magnitudes, 1.0)
    ninth_places = 10.0 ** (np.floor(np.log10(values)) - 8)
    digits = np.rint(values / ninth_places).astype(np.int64)
    is_short = np.abs(values / ninth_places - digits) < 1e-5
    if not (is_short & (digits % 100 != 0)).any():  # a quick answer: none has eight or nine digits
        return np.zeros(values.shape[1], bool)

    n_final_zeros = sum(digits % 10**power == 0 for power in range(1, 9))
    last_places = ninth_places * 10.0**n_final_zeros
    steps = np.ldexp(1.0, np.frexp(values)[1] - 24)
    nearest = np.rint(values / steps) * steps
    agrees = is_short & (np.abs(values - nearest) <= 0.501 * last_places)  # a tie may go either way
    is_finer = last_places < np.minimum(steps / 2, 0.5)  # whole numbers are taken to be exact
    is_finer &= values != nearest  # and so are quarters, which printing did not round
    # A mean lies between the other values. Without that, one chance agreement in two would do.
    is_end = (values == values.min(axis=0)) | (values == values.max(axis=0))
    fits = _at_most_one_value(values, ~agrees) & (agrees | ~is_end).all(axis=0)
    return fits & (agrees & is_finer).any(axis=0)


def _at_most_one_value(magnitudes: Array, is_odd: Array) -> Array:
    """One value of a column may be out of its format: the mean that was put in its gaps."""
    least_odd = magnitudes.min(axis=0, where=is_odd, initial=np.inf)
    return ~(is_odd & (magnitudes > least_odd)).any(axis=0)
