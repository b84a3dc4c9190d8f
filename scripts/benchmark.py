"""Measure softmax_numba against its peers, on Linux. docs/benchmarks.md gives the method."""

import argparse
import os
import sys
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks import processes, runner
from benchmarks.problems import LOADERS
from benchmarks.sections import (
    alone,
    cluster,
    corpus,
    factors,
    inference,
    lasso,
    paths,
    ridge,
    search,
    startup,
    tall_tables,
    threads,
)
from benchmarks.settings import Settings

# The corpus has the longest jobs, so it starts first.
DEFAULT = {
    "corpus": corpus.corpus,
    "tall-tables": tall_tables.tall_tables,
    "factors": factors.factors,
    "ridge": ridge.ridge,
    "shapes": ridge.shapes,
    "search": search.search,
    "lasso": lasso.lasso,
    "paths": paths.paths,
    "genes": paths.genes,
    "infer": inference.inference,
    "startup": startup.startup,
    "readings": cluster.readings,
}
OPTIONAL = {
    "ours": alone.alone,
    "threads": threads.threads,
    "dask": cluster.dask,
}
SECTIONS = DEFAULT | OPTIONAL


def make_parser() -> argparse.ArgumentParser:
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
        help="run these named problems alone",
    )
    parser.add_argument(
        "--limit",
        type=float,
        default=10,
        metavar="SECONDS",
        help="the most that one fit by a peer may take (default: 10)",
    )
    parser.add_argument(
        "--jobs", type=int, default=2, metavar="N", help="rows to measure at a time (default: 2)"
    )
    parser.add_argument(
        "--update", type=Path, metavar="FILE", help="replace the tables in this Markdown file"
    )
    parser.add_argument("--verbose", action="store_true", help="each table's and each peer's time")
    return parser


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    args = parser.parse_args()
    for section in args.sections:
        if section not in SECTIONS:
            parser.error(f"no such section: {section}")
    if not (args.limit > 0 and args.jobs > 0):
        parser.error("--limit and --jobs must be positive")
    if args.update and not args.update.is_file():
        parser.error(f"--update: there is no file {args.update}")
    return args


def describe_machine() -> None:
    packages = [f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn")]
    print(f"{len(os.sched_getaffinity(0))} cores; {', '.join(packages)}")
    print(f"softmax_numba is from {processes.library_folder()}")


def main() -> None:
    args = parse_arguments()
    settings = Settings(
        limit=args.limit,
        only=tuple(args.only),
        quick=args.quick,
        verbose=args.verbose,
    )
    describe_machine()

    tables = []
    for section in args.sections or DEFAULT:
        tables += SECTIONS[section](settings)
    start = time.monotonic()
    is_sound = runner.run_tables(tables, args.jobs, args.update)
    print(f"\nThe run took {(time.monotonic() - start) / 60:.1f} minutes.")
    if not is_sound:
        sys.exit("Some rows failed.")


if __name__ == "__main__":
    main()
