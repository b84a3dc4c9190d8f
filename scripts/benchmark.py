"""Measure softmax_numba against its peers, on Linux. docs/benchmarks.md gives the method."""

import argparse
import os
import shutil
import sys
import time
from importlib.metadata import version
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # `reference` is not installed

from benchmarks import baseline, cluster, costs, inference, lasso, paths, ridge, startup
from benchmarks.plan import Settings, run_tables
from benchmarks.problems import LOADERS

# The races come last, as they can use whatever time the others leave.
DEFAULT = {
    "startup": startup.startup,
    "baseline": baseline.baseline,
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
SECTIONS = DEFAULT | {"threads": costs.threads, "dask": cluster.dask}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all but the last two"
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
    parser.add_argument("--limit", type=float, default=100, help="seconds for one fit by a peer")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw gap against time")
    parser.add_argument(
        "--baseline", type=Path, metavar="DIR", help="another checkout of the library, to compare"
    )
    parser.add_argument(
        "--budget", type=float, default=30, metavar="MINUTES", help="for the run (default: 30)"
    )
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if not (args.budget > 0 and args.limit > 0):
        parser.error("--budget and --limit must be positive")
    if args.baseline and not (args.baseline / "softmax_numba" / "__init__.py").exists():
        parser.error(f"--baseline: {args.baseline} does not hold the folder softmax_numba")
    if "baseline" in args.sections and not args.baseline:
        parser.error("the section baseline needs --baseline DIR")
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
        baseline=args.baseline and args.baseline.resolve(),
    )

    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    print(f"{len(os.sched_getaffinity(0))} cores; {packages}")
    tables = [table for name in args.sections or DEFAULT for table in SECTIONS[name](settings)]
    start = time.monotonic()
    is_sound = run_tables(tables, 60 * args.budget)
    print(f"\nThe run took {(time.monotonic() - start) / 60:.1f} minutes.")
    sys.exit(0 if is_sound else "Some rows failed.")


if __name__ == "__main__":
    main()
