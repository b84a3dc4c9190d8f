"""Judge `fit` on a range of seeds: python -m tests.differential START STOP"""

import argparse
import sys
import time
from collections import Counter

from .problems import draw
from .verdict import FAULTS, examine

TIME_LIMIT = 2  # seconds, for a problem of up to 500 x 60
WARNING_SHARE = 1e-3  # of ordinary problems


def main(seeds):
    tally, slowest, start = Counter(), 0, time.process_time()
    for seed in seeds:
        problem = draw(seed)
        verdict = examine(problem)
        is_timed = problem.X.shape[1] <= 60
        if is_timed and verdict.seconds > TIME_LIMIT:  # perhaps it was compiling
            verdict = examine(problem)
        is_slow = is_timed and verdict.seconds > TIME_LIMIT
        slowest = max(slowest, verdict.seconds * is_timed)

        tally.update(verdict.faults.keys())
        tally.update(
            slow=int(is_slow),
            ordinary=int(problem.is_ordinary),
            separated=int(verdict.claims_separation),
            unsure=int(not verdict.is_sure),
            fitting=verdict.seconds,
        )
        causes = [f"{fault.upper()}: {evidence}" for fault, evidence in verdict.faults.items()]
        if verdict.warning:
            tally["ordinary warns" if problem.is_ordinary else "extreme warns"] += 1
            causes.append(verdict.warning)
        if causes or is_slow:
            cause = "; ".join(causes + ["SLOW"] * bool(is_slow))
            print(f"{seed} | {problem} | {cause} | {verdict.seconds:.2f} s", flush=True)

    allowed = int(WARNING_SHARE * tally["ordinary"])
    targets = [(fault, tally[fault], 0) for fault in FAULTS] + [
        (f"warnings on {tally['ordinary']} ordinary problems", tally["ordinary warns"], allowed),
        (f"over {TIME_LIMIT} s, up to 500 x 60 (slowest {slowest:.2f} s)", tally["slow"], 0),
    ]
    print(f"\n{len(seeds)} problems in {time.process_time() - start:.0f} s of processor time")
    for name, count, most in targets:
        print(f"{count:6} {'ok    ' if count <= most else 'MISSED'} {name}: at most {most}")
    print(f"{tally['extreme warns']:6} warnings on the other problems")
    print(f"{tally['separated']:6} separated")
    print(f"{tally['unsure']:6} where the judge did not settle, and may have missed a fault")
    print(f"{tally['fitting']:6.0f} s in fit")
    return any(count > most for _, count, most in targets)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int)
    parser.add_argument("stop", type=int)
    arguments = parser.parse_args()
    sys.exit(int(main(range(arguments.start, arguments.stop))))
