"""The benchmark measures what docs/benchmarks.md says that it does."""

import os
import re
import shutil
import sys
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from ..helpers import ROOT, finish, make_data, start_python

if sys.platform != "linux":
    pytest.skip("the benchmark needs Linux", allow_module_level=True)

SCRIPTS = ROOT / "scripts"
with mock.patch.object(sys, "path", [str(SCRIPTS), *sys.path]):
    from benchmarks import cpu, held_out, ours, problems, processes, race, report, runner, tables
    from benchmarks.sections import corpus, threads
    from benchmarks.settings import Settings

SETTINGS = Settings(limit=60)


def test_quick_mode_updates_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Races\n\nBefore.\n\n| old |\n| rows |\n\nAfter.\n")
    flags = ["--quick", "corpus", "infer", "factors", "search", "ours", "--update", page]
    output = finish(start_python("scripts/benchmark.py", *flags, PATH=str(tmp_path)))  # hides R

    our_loglik, their_loglik = re.findall(r"-\d+\.\d{6}", output)
    assert our_loglik == their_loglik
    assert "**" not in output  # which marks an answer of ours that is not the optimum
    assert len(re.findall(r"\| two-factors .* \| (liblinear|newton-cg|lbfgs), ", output)) == 3
    assert "| geometric mean |" in output
    our_loss, their_loss, our_loss_alone = map(float, re.findall(r"s \| (0\.\d{4,}) ", output))
    assert our_loss == our_loss_alone == pytest.approx(their_loss, rel=0.5)

    header = r"\| race .*\n.*\n"
    ridge = r"\| ridge.* \| 1 \| .*\n"
    lasso = r"\| lasso.* \| missing: .*r-cran-glmnet.*\n"
    expected = rf"# Races\n\nBefore.\n\n{header}({ridge}{lasso}){{2}}\nAfter.\n\n### Fit"
    assert re.match(expected, page.read_text())


def test_pythonpath_chooses_the_library_in_every_process(tmp_path):
    """The benchmark, its pool and the processes of `startup` each import a marked copy."""
    copy = tmp_path / "softmax_numba"
    shutil.copytree(ROOT / "softmax_numba", copy)
    with (copy / "__init__.py").open("a") as stream:
        stream.write("\nprint('the copy')\n")
    output = finish(
        start_python(
            *["scripts/benchmark.py", "ours", "--only", "iris", "--jobs", 1],
            PYTHONPATH=str(tmp_path),
        )
    )
    assert output.count("the copy") == 2
    assert "| iris | ridge, penalty 1 |" in output

    code = "from benchmarks.sections.startup import run_python\n"
    code += "print(run_python(['-c', 'import softmax_numba'], '/'))"
    path = f"{tmp_path}:{SCRIPTS}"
    assert finish(start_python("-P", "-c", code, PYTHONPATH=path)).count("the copy") == 2


def test_the_rule_that_draws_a_problem_from_a_table():
    i = np.arange(100)
    table = pd.DataFrame(
        {
            "rownames": i % 2,
            "constant": 1,
            "name": (i % 34).astype(str),
            "gappy": np.where(i < 20, np.nan, i),
            "x": np.where(i < 2, np.inf, i % 7),
            "few": i % 2,
            "most": (i % 6).astype(str),
            "rare": np.minimum(i, 9),
        }
    )
    cleaned = tables.cleaned(table)
    assert len(cleaned) == 98
    assert list(cleaned) == ["x", "few", "most", "rare"]
    assert tables.choose_target(cleaned) == "most"
    assert tables.choose_target(cleaned[:49]) is None


def test_a_race_is_summed_up_without_the_tables_left_out():
    heats = {
        "won": corpus.Heat(ours=1, theirs=8),
        "lost": corpus.Heat(ours=4, theirs=2),
        "out": corpus.Heat(ours=1e-9, theirs=6, note="no peer", counts=False),
    }
    ratio = f"2{report.BY}"
    worst = f"0.5{report.BY}: lost"
    assert corpus.summary(heats) == [2, "2 s", "4 s", ratio, "1 (50%)", worst, "no peer on 1"]


def test_a_mean_is_a_bound_if_a_row_is_and_is_blank_if_a_row_failed():
    rows = []
    for mine, theirs in [(1, cpu.Timing(2)), (4, cpu.Timing(32, is_cut_off=True))]:
        rows.append(["name", "text", cpu.Timing(mine), cpu.Ratio(cpu.Timing(mine), theirs)])
    means = [str(cell) for cell in cpu.geometric_means(rows)]
    assert means == ["geometric mean", "", "2 s", f"> 4{report.BY}"]
    assert cpu.geometric_means([*rows, ["name", "failed"]])[1:] == ["", "", ""]


def test_a_search_is_judged_on_other_rows_and_every_fold_trains_on_the_rarest_class():
    y = np.repeat([0, 1, 2], [5, 70, 5])
    rows = held_out.split((np.arange(80), y))
    trained, labels = rows.training
    left_out, left_out_labels = rows.left_out
    assert len(left_out) == 20
    assert sorted([*trained, *left_out]) == list(range(80))
    assert set(left_out_labels) == {0, 1, 2}
    assert np.bincount(rows.folds).tolist() == [12] * 5
    for fold in range(5):
        assert np.bincount(labels[rows.folds != fold], minlength=3).min() >= 2


def test_the_serial_share_is_that_of_the_work():
    serial, parallel = 1, 3
    assert threads.Run(wall=serial + parallel / 2, cpu=serial + parallel).serial_share() == 0.25


def test_a_new_process_alone_gets_its_variables():
    assert processes.in_new_process(partial(os.getenv, "BENCH_MARK"), BENCH_MARK="set") == "set"
    assert "BENCH_MARK" not in os.environ


@pytest.mark.parametrize("peer", ["newton-cholesky", "lbfgs", "liblinear"])
def test_a_peer_is_timed_at_the_loosest_tolerance_that_reaches_the_gap(peer):
    """With two classes, which a peer fits as one row at half our penalty."""
    data = problems.load("two-factors")
    options = {"penalty": 2.0}
    optimum = ours.fit(data, options).optimum
    gaps = []
    ask = processes.Process.ask

    def ask_and_note(process, *request, **limit):
        answer = ask(process, *request, **limit)
        if request[0] == "objective_of_last_fit":
            gaps.append(answer / optimum - 1)
        return answer

    with mock.patch.object(processes.Process, "ask", ask_and_note):
        outcome = race.race([peer], data, options, optimum, 60, SETTINGS)
    assert outcome.winner == peer
    assert min(gaps[:-1]) > 1e-6 >= gaps[-1] > -1e-10


def test_a_peer_that_misses_the_gap_gives_a_bound():
    unreachable = 0.0
    outcome = race.race(["newton-cg"], make_data(), {"penalty": 1.0}, unreachable, 4, SETTINGS)
    assert str(outcome) == "all, > 4 s"
    assert str(cpu.Ratio(cpu.Timing(0.5), outcome.timing)) == f"> 8{report.BY}"


def test_a_peer_that_fails_is_named_and_the_race_goes_on():
    data = make_data()
    options = {"penalty": 1.0}
    optimum = ours.fit(data, options).optimum
    outcome = race.race(["no-such-solver", "lbfgs"], data, options, optimum, 60, SETTINGS)
    assert re.fullmatch(r"lbfgs, .*s \(no-such-solver failed\)", str(outcome))


def test_a_peers_limit_is_ten_times_ours_within_a_floor_and_a_cap():
    assert [SETTINGS.peer_limit(seconds) for seconds in (0.001, 3, 100)] == [2, 30, 60]


def test_a_run_is_cut_off_even_if_it_catches_errors():
    def endless():
        while True:
            try:
                sum(range(10**5))
            except Exception:
                continue

    assert cpu.mean(endless, 0.01) == cpu.Timing(0.01, is_cut_off=True)
    assert cpu.once(lambda: "done", 60).result == "done"


def test_a_process_that_overruns_is_ended_and_starts_again():
    server = "while True: print(eval(eval(input())[0]), flush=True)"
    process = processes.Process([sys.executable, "-c", server], greeting=["0"])
    assert process.ask("sum(range(10**15))", cpu_limit=0) is None
    assert process.ask("1 + 1") == 2
    process.stop()


def test_a_failed_row_is_shown_and_the_run_goes_on(capsys):
    jobs = [report.Job("a", lambda: 1 / 0), report.Job("b", lambda: [["b", "fine"]])]
    table = report.Table("title", ["problem", "result"], jobs, needs_all_cores=True)
    assert not runner.run_tables([table], n_processes=1)
    assert "| a | failed |\n| b | fine |" in capsys.readouterr().out
