"""The benchmark measures what docs/benchmarks.md says that it does."""

import importlib
import math
import re
import runpy
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from .helpers import ROOT, finish, start_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
with mock.patch.object(sys, "path", [str(ROOT / "scripts"), *sys.path]):
    SECTIONS = runpy.run_path(str(ROOT / "scripts" / "benchmark.py"))["SECTIONS"]
    corpus, cpu, measure, plan, search, serial, sweep, tables = (
        importlib.import_module(f"benchmarks.{name}")
        for name in ("corpus", "cpu", "measure", "plan", "search", "serial", "sweep", "tables")
    )


def test_quick_mode_updates_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Races\n\nBefore.\n\n| old |\n| rows |\n\nAfter.\n")
    flags = "--quick", "corpus", "infer", "--update", page
    output = finish(start_python("scripts/benchmark.py", *flags, PATH=str(tmp_path)))  # hides R
    ours, theirs = re.findall(r"-\d+\.\d{6}", output)
    assert ours == theirs
    rows = r"\| race .*\n.*\n\| ridge.* \| 1 \| .*\n\| lasso.* \| missing: .*r-cran-glmnet.*\n"
    assert re.match(rf"# Races\n\nBefore.\n\n{rows}\nAfter.\n\n### Fit", page.read_text())
    assert "**" not in output  # which marks an answer of ours that is not the optimum


def test_the_page_has_a_place_for_every_table():
    page = (ROOT / "docs" / "benchmarks.md").read_text()
    settings = plan.Settings((), 1, (), False, None, False)
    titles = [table.title for section in SECTIONS.values() for table in section(settings)]
    assert len(set(titles)) == len(titles)
    assert [t for t in titles if plan.with_table(page, t, "").startswith(page)] == []


def test_the_rule_that_draws_a_problem_from_a_table():
    i = np.arange(100)
    table = pd.DataFrame({"rownames": i % 2, "constant": 1, "name": (i % 34).astype(str)})
    table["gappy"], table["x"] = np.where(i < 20, np.nan, i), np.where(i < 2, np.inf, i % 7)
    table["few"], table["most"], table["rare"] = i % 2, (i % 6).astype(str), np.minimum(i, 9)
    cleaned = tables.cleaned(table)
    assert (len(cleaned), list(cleaned)) == (98, ["x", "few", "most", "rare"])
    assert tables.choose_target(cleaned) == "most"
    assert tables.choose_target(cleaned[:49]) is None


def test_a_race_is_summed_up_without_the_tables_left_out():
    heats = {"won": corpus.Heat(1, 8), "lost": corpus.Heat(4, 2)}
    heats["out"] = corpus.Heat(1e-9, 6, "no peer", counts=False)
    assert corpus.summary(heats) == [2, "2 s", "4 s", "2x", "1 (50%)", "0.5x: lost", "no peer on 1"]


def test_a_run_is_cut_off_even_if_it_catches_errors():
    def endless():
        while True:
            try:
                sum(range(10**5))
            except Exception:
                continue

    assert cpu.mean(endless, 0.01) == (0.01, None)
    assert cpu.once(lambda: "done", 60)[1] == "done"


def test_a_sweep_tells_a_refusal_from_a_failure():
    fits = (
        int,
        lambda: warnings.warn("", stacklevel=1),
        lambda: int("x"),
        lambda: np.linalg.inv([[0]]),
    )
    endings = [sweep._ending(fit, (ValueError,)) for fit in fits]
    assert endings == ["fitted", "warned", "refused", "raised"]


def test_the_serial_share_is_of_one_threads_time():
    serial_part, parallel_part = 1, 4
    cores_in_use = (serial_part + parallel_part) / (serial_part + parallel_part / 2)
    assert serial.amdahl(cores_in_use) == pytest.approx((0.2, 4))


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
