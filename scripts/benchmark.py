"""Measure softmax_numba against its peers, on Linux. docs/benchmarks.md gives the method."""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # `reference` is not installed

from benchmarks import cluster, costs, inference, lasso, ridge
from benchmarks.problems import LOADERS, Missing
from benchmarks.race import Settings

SECTIONS = {
    "ridge": ridge.ridge,
    "shapes": ridge.shapes,
    "costs": costs.costs,
    "threads": costs.threads,
    "paths": lasso.paths,
    "lasso": lasso.lasso,
    "search": lasso.search,
    "infer": inference.inference,
    "dask": cluster.dask,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; default: all")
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
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    limit = min(args.limit, 3) if args.quick else args.limit
    settings = Settings(args.peer_python, limit, args.only, args.quick, args.plot)

    packages = ", ".join(f"{name} {version(name)}" for name in ("numba", "numpy", "scikit-learn"))
    print(f"{len(os.sched_getaffinity(0))} cores; {packages}")
    for name in args.sections or SECTIONS:
        try:
            SECTIONS[name](settings)
        except Missing as error:
            print(f"\nThe rest of `{name}` needs something that is missing: {error}.")


if __name__ == "__main__":
    main()
