"""The scripts, as people run them."""

import importlib
import math
import re
import runpy
import sys
from unittest import mock

import numpy as np
import pytest

import reference

from .helpers import ROOT, finish, start_python

read_iris = runpy.run_path(str(ROOT / "scripts" / "iris_file.py"))["read_iris"]
with mock.patch.object(sys, "path", [str(ROOT / "scripts"), *sys.path]):
    measure, plan, search = (
        importlib.import_module(f"benchmarks.{name}") for name in ("measure", "plan", "search")
    )
TEXT = reference.IRIS_FILE.read_text()
LINES = TEXT.splitlines()
REVERSED = [",".join(line.split(",")[::-1]) for line in LINES]


def test_reproduction(tmp_path):
    output = finish(start_python("scripts/reproduce_iris.py", "--plot", tmp_path / "iris.png"))
    assert float(re.search(r"difference in theta: (\S+)", output)[1]) < 1e-10
    means = [float(mean) for mean in re.findall(r"(?:ran|meant|defaults) +([\d.]+)%", output)]
    assert means == pytest.approx([97, 34, 96], abs=2)
    assert "classifies 97.33%" in output
    assert (tmp_path / "iris.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES[1:]),
        "\ufeffIris, 1936\n\n" + TEXT.upper().replace("\n", "\r\n\r\n"),
        TEXT.replace(",", ";").replace(".", ",") + ";;;;\n",
        TEXT.replace(",", "\t").replace("\tv", "\tIris-v"),
        TEXT.replace(",", "   "),
        "\n".join(f'"{i}",{line}' for i, line in enumerate(LINES)),
        "\n".join(REVERSED),
        TEXT.replace("setosa", "0").replace("versicolor", "1").replace("virginica", "2"),
        "# " + "\n".join(REVERSED),
        "\n".join([f"site,note,{LINES[0]},year", *(f"Gaspé,,{x},1935" for x in LINES[1:])]),
    ],
    ids=range(10),
)
def test_iris_as_people_keep_it(text, tmp_path, iris):
    (tmp_path / "iris").write_bytes(text.encode())
    np.testing.assert_array_equal(read_iris(tmp_path / "iris"), np.column_stack(iris))


@pytest.mark.parametrize(
    "line",
    [
        "5.1,3.5,,0.2,setosa",
        "5.1,3.5,1.4,0.2,rose",
        "5.1,3.5,1.4,nan,setosa",
        "#N/A,3.5,1.4,0.2,setosa",
        "NA,NA,NA,0.2,setosa",
        "5.1,3.5,1.4,0.2,setosa\tnote",
    ],
)
@pytest.mark.parametrize("position", [0, 1, 40])
def test_an_unreadable_line_is_named(line, position, tmp_path):
    (tmp_path / "iris").write_text("\n".join([*LINES[:position], line, *LINES[position + 1 :]]))
    with pytest.raises(ValueError, match=f"line {position + 1}:"):
        read_iris(tmp_path / "iris")


def test_benchmark_quick_mode():
    output = finish(start_python("scripts/benchmark.py", "--quick", "infer"))
    ours, theirs = re.findall(r"-\d+\.\d{6}", output)
    assert ours == theirs


def test_benchmark_baseline_is_the_other_checkout(tmp_path):
    (tmp_path / "softmax_numba").mkdir()
    (tmp_path / "softmax_numba" / "__init__.py").write_text(
        "import time, numpy\n"
        "class Model:\n"
        "    coef, intercept, n_iter, converged = numpy.zeros((3, 4)), numpy.zeros(3), 77, False\n"
        "def fit(X, y, penalty):\n"
        "    time.sleep(0.2)\n"
        "    return Model\n"
    )
    flags = "baseline", "--only", "iris", "--baseline", tmp_path
    output = finish(start_python("scripts/benchmark.py", *flags))
    # Zero coefficients cost 150 log 3, which is 4.7 times more than the optimum, 28.89.
    assert re.search(r"\| iris .*, not converged \| 77 \| 5e\+00 \|", output)


class Track:
    """Fake peers, and a clock that only they move."""

    def __init__(self):
        self.now = 0.0

    def peer(
        self, gap, cost=lambda k: 0.01 * k, on_two=1.0, most=math.inf, by_tolerance=1.0, **kind
    ):
        def fit(setting, timeout):
            k = 1
            while k < min(setting.max_iter, most) and gap(k) > setting.tol:
                k += 1
            seconds = cost(k) * (on_two if setting.threads == 2 else 1)
            seconds *= by_tolerance if setting.tol > 1e-12 else 1
            self.now += min(seconds, timeout)
            if seconds > timeout:
                raise TimeoutError
            return search.Trial(seconds, gap(k), k)

        return search.Peer(fit, [2, 1], lambda: self.now, **kind)

    def race(self, peers, allowance, limit=100):
        return search.race(peers, limit, allowance, lambda: self.now)


def steady(needed):
    return lambda k: 1e-6 ** (k / (needed - 0.01))


def slowing(needed):
    return lambda k: 1e-6 ** math.sqrt(k / (needed - 0.01))


def hastening(needed):
    return lambda k: 1e-6 ** ((k / (needed - 0.01)) ** 3)


@pytest.mark.parametrize("decay", [steady, slowing, hastening])
@pytest.mark.parametrize("needed", [1, 2, 7, 40, 333, 2500])
@pytest.mark.parametrize("on_two", [0.5, 3])
def test_the_race_finds_a_peers_best_time(decay, needed, on_two):
    track = Track()
    low, high = track.race([track.peer(decay(needed), on_two=on_two)], allowance=1e4)
    assert low == high
    assert high == pytest.approx(0.01 * needed * min(on_two, 1), rel=0.03)


@pytest.mark.parametrize("decay", [steady, slowing, hastening])
@pytest.mark.parametrize("needed", [40, 100, 333, 2500])
def test_a_short_race_keeps_to_its_time_and_does_not_flatter_us(decay, needed):
    track, truth = Track(), 25
    peer = track.peer(decay(needed), cost=lambda k: truth * k / needed)
    low, high = track.race([peer], allowance=3 * truth)
    assert track.now <= 3 * truth
    assert 0.7 * truth < low == high < 1.1 * truth


@pytest.mark.parametrize("decay", [steady, slowing, hastening])
def test_a_short_race_allows_for_newtons_slower_later_iterations(decay):
    track = Track()
    peer = track.peer(decay(20), cost=lambda k: 0.3 + 25 * (k / 20) ** 2.5, is_newton=True)
    assert track.race([peer], allowance=75) == pytest.approx((25.3, 25.3), rel=0.15)


def test_a_peer_that_is_quicker_by_its_tolerance_gets_that_time():
    track = Track()
    assert track.race([track.peer(steady(100), by_tolerance=0.5)], 1e4)[1] == pytest.approx(0.5)


def test_the_likely_winner_need_not_win_and_losers_are_stopped():
    track = Track()
    peers = [track.peer(steady(needed)) for needed in (300, 100, 10**6)]
    assert track.race(peers, 1e4) == pytest.approx((1, 1), rel=0.1)
    assert 1 <= peers[2].at_least < 1.5
    assert str(peers[2]).startswith("> 1")


def test_a_race_that_runs_out_of_time_gives_a_lower_bound():
    track = Track()
    peer = track.peer(steady(10_000))
    low, high = track.race([peer], allowance=20)
    assert 8 < low == peer.at_least < track.now <= 20
    assert measure.verdict(low / low, high) == "> 1x"


def test_an_unfinished_peer_that_might_have_won_widens_the_ratio():
    track = Track()
    peers = [track.peer(steady(needed)) for needed in (2000, 1900, 10**6)]
    low, high = track.race(peers, allowance=64)
    assert low == peers[1].at_least < 19 < high < 22
    assert peers[2].at_least < high  # it is out of time too, but far behind
    assert measure.verdict(2, 5) == "2x to 5x"
    assert measure.verdict(np.float64(0.5), np.float64(0.5)) == measure.verdict(0.5, 0.5)


def test_an_unfinished_peer_that_is_behind_leaves_the_ratio_exact():
    track = Track()
    peers = [track.peer(steady(needed)) for needed in (2000, 10**6)]
    assert track.race(peers, allowance=55) == pytest.approx((20, 20), rel=0.03)
    assert peers[1].at_least < 18


def test_a_fit_that_is_cut_off_bounds_nothing():
    track = Track()
    peer = track.peer(steady(11), cost=lambda k: 0.1 * k if k < 15 else 1e6)
    assert track.race([peer], allowance=1e3, limit=5) == pytest.approx((1.1, 1.1))


def test_peers_that_stall_or_never_answer():
    track = Track()
    peers = [track.peer(steady(100), most=50), track.peer(steady(5), cost=lambda k: 1e6)]
    assert track.race(peers, allowance=1e3, limit=10) == (30, math.inf)
    assert list(map(str, peers)) == ["stalls at 1e-03", "> 30 s"]


def test_unused_time_goes_to_later_rows_and_a_failed_row_is_shown(capsys):
    allowances = []
    jobs = [plan.Job("a", 1, allowances.append), plan.Job("b", 1, lambda allowance: 1 / 0)]
    jobs.append(plan.Job("c", 2, allowances.append))
    assert not plan.run_tables([plan.Table("title", ["problem"], jobs)], budget=4e6)
    assert allowances == pytest.approx([1e6, 4e6], rel=1e-3)
    assert "| b | failed |" in capsys.readouterr().out
