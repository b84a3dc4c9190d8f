"""Measure softmax_numba against its peers, on Linux. docs/benchmarks.md gives the method."""

import argparse
import os
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # `reference` is not installed

from benchmarks import (
    cliffs,
    cluster,
    corpus,
    costs,
    inference,
    lasso,
    paths,
    ridge,
    serial,
    startup,
    sweep,
)
from benchmarks.plan import Settings, run_tables
from benchmarks.problems import LOADERS

# The races come last, as they can use whatever time the others leave.
DEFAULT = {
    "corpus": corpus.corpus,
    "startup": startup.startup,
    "serial": serial.serial,
    "cliffs": cliffs.cliffs,
    "readings": cluster.readings,
    "genes": paths.genes,
    "hashed": costs.hashed,
    "costs": costs.costs,
    "infer": inference.inference,
    "paths": paths.paths,
    "search": lasso.search,
    "lasso": lasso.lasso,
    "shapes": ridge.shapes,
    "ridge": ridge.ridge,
}
OPTIONAL = {
    "sweep": sweep.sweep,
    "sweep-infer": sweep.sweep_infer,
    "threads": costs.threads,
    "dask": cluster.dask,
}
SECTIONS = DEFAULT | OPTIONAL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"default: {', '.join(DEFAULT)}; also: {', '.join(OPTIONAL)}"
    )
    parser.add_argument("--quick", action="store_true", help="small data that needs no download")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[],
        choices=LOADERS,
        metavar="PROBLEM",
        help="limit the problems",
    )
    parser.add_argument(
        "--peer-python",
        action="append",
        default=[],
        metavar="PYTHON",
        help="another interpreter with peers installed; may be repeated",
    )
    parser.add_argument(
        "--limit", type=float, default=100, help="seconds for one fit by a peer, or in a sweep"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw gap against time")
    parser.add_argument(
        "--update", type=Path, metavar="FILE", help="replace the tables in this Markdown file"
    )
    parser.add_argument("--verbose", action="store_true", help="each table's and each peer's time")
    parser.add_argument(
        "--budget", type=float, default=18, metavar="MINUTES", help="for the run (default: 18)"
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if not (args.budget > 0 and args.limit > 0):
        parser.error("--budget and --limit must be positive")
    if args.update and not args.update.is_file():
        parser.error(f"--update: there is no file {args.update}")
    if args.plot and not args.plot.parent.is_dir():
        parser.error(f"--plot: there is no folder {args.plot.parent}")
    for python in args.peer_python:
        if not shutil.which(python):
            parser.error(f"--peer-python: {python} is not a program")
    settings = Settings(
        pythons=tuple(os.path.abspath(shutil.which(p) or p) for p in args.peer_python),
        limit=min(args.limit, 3) if args.quick else args.limit,
        only=tuple(args.only),
        quick=args.quick,
        plot=args.plot,
        verbose=args.verbose,
    )

    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    print(f"{len(os.sched_getaffinity(0))} cores; {packages}")
    tables = [table for name in args.sections or DEFAULT for table in SECTIONS[name](settings)]
    start = time.monotonic()
    is_sound = run_tables(tables, 60 * args.budget, args.update)
    print(f"\nThe run took {(time.monotonic() - start) / 60:.1f} minutes.")
    sys.exit(0 if is_sound else "Some rows failed.")


if __name__ == "__main__":
    main()
