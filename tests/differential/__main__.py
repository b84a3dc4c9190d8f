"""Judge `fit` and `fit_path` on a range of seeds: python -m tests.differential START STOP"""

import argparse
import sys
import time
from collections import Counter

from .problems import draw
from .verdict import COMPILED, FAULTS, GENERAL, ROUTES, examine_both_ways

TIME_LIMIT = 2  # seconds, for a problem of up to 500 x 60
WARNING_SHARE = 1e-3  # of ordinary problems
FITS_FOR_BOTH_ROUTES = 40  # fewer may miss one by chance


def is_slow(problem, verdict):
    return problem.X.shape[1] <= 60 and verdict.seconds > TIME_LIMIT


def add_to_tally(tally, problem, verdict):
    tally.update(verdict.faults.keys())
    tally.update(
        fits=1,
        slow=int(is_slow(problem, verdict)),
        ordinary=int(problem.is_ordinary),
        separated=int(verdict.claims_separation),
        unsure=int(not verdict.is_sure),
        fitting=verdict.seconds,
    )
    if verdict.warning:
        tally["ordinary warns" if problem.is_ordinary else "extreme warns"] += 1


def troubles(problem, verdict):
    found = [f"{fault.upper()}: {evidence}" for fault, evidence in verdict.faults.items()]
    if verdict.warning:
        found.append(verdict.warning)
    if is_slow(problem, verdict):
        found.append(f"SLOW: {verdict.seconds:.2f} s")
    return found


def report(tallies):
    """Print the counts by route. Return whether every target was met."""
    total = sum(tallies.values(), Counter())
    targets = {fault: (fault, 0) for fault in FAULTS}
    targets["ordinary warns"] = (
        f"warnings on {total['ordinary']} ordinary fits",
        int(WARNING_SHARE * total["ordinary"]),
    )
    targets["slow"] = (f"over {TIME_LIMIT} s, up to 500 x 60", 0)

    def print_row(key, label):
        print("".join(f"{tallies[route][key]:16.0f}" for route in ROUTES), "", label)

    print("".join(f"{route:>16}" for route in ROUTES))
    print_row("fits", "fits")
    is_met = True
    for key, (label, most) in targets.items():
        print_row(key, f"{label}: at most {most}, {'ok' if total[key] <= most else 'MISSED'}")
        is_met &= total[key] <= most
    print_row("extreme warns", "warnings on the other fits")
    print_row("separated", "separated")
    print_row("unsure", "where the judge did not settle, and may have missed a fault")
    print_row("fitting", "seconds of fitting")
    for route in GENERAL, COMPILED:
        if total["fits"] >= FITS_FOR_BOTH_ROUTES and not tallies[route]["fits"]:
            print(f"MISSED: no fit took the {route}")
            is_met = False
    return is_met


def main(seeds, shows_all):
    tallies = {route: Counter() for route in ROUTES}
    start = time.process_time()
    for seed in seeds:
        problem = draw(seed)
        verdicts = examine_both_ways(problem)
        if any(is_slow(problem, verdict) for verdict in verdicts.values()):
            verdicts = examine_both_ways(problem)  # perhaps it was compiling
        for way, verdict in verdicts.items():
            add_to_tally(tallies[verdict.route], problem, verdict)
            found = "; ".join(troubles(problem, verdict))
            if found or shows_all:
                print(f"{seed} {way} | {verdict.route} | {problem} | {found or 'ok'}", flush=True)
    print(f"\n{len(seeds)} problems in {time.process_time() - start:.0f} s of processor time")
    return report(tallies)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("--all", action="store_true", help="show every fit and its route")
    arguments = parser.parse_args()
    is_met = main(range(arguments.start, arguments.stop), arguments.all)
    sys.exit(0 if is_met else 1)
