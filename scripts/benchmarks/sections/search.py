"""`search`: the default `fit_cv`, against scikit-learn's `LogisticRegressionCV` at its defaults."""

from functools import partial

from scipy import sparse

from .. import cpu, held_out
from ..problems import load, shape, standardised
from ..report import SHAPE, Job, Row, Table
from ..settings import LONGEST_CALL, Settings

_PROBLEMS = ["diverted", "words-2", "words-8", "two-classes", "leaves", "letter", "InstEval", "ALL"]
_COLUMNS = ["problem", SHAPE, "ours", "our loss", "scikit-learn", "its loss", "ratio"]


def choose_problems(settings: Settings) -> list[str]:
    return settings.choose(_PROBLEMS, quick=["wine"])


def search(settings: Settings) -> list[Table]:
    jobs = [Job(name, partial(_row, name)) for name in choose_problems(settings)]
    return [Table("The default search", _COLUMNS, jobs, last_row=cpu.geometric_means)]


def prepare(name: str) -> held_out.Split:
    """Split the problem. Dense columns are standardised, as the peer's grid and solver need."""
    X, y = load(name)
    return held_out.split((X, y) if sparse.issparse(X) else standardised((X, y)))


def _row(name: str) -> list[Row]:
    rows = prepare(name)
    mine = held_out.our_search(rows, LONGEST_CALL)
    theirs = held_out.their_search(rows, LONGEST_CALL)
    ratio = cpu.Ratio(mine.timing, theirs.timing)
    return [[name, shape(rows.training), *mine.cells(), *theirs.cells(), ratio]]
