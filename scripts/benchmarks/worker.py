"""`python -m benchmarks.worker` serves `peers.Peers` to `processes.Process`.

Each line of input is a JSON [method, *arguments], and each answer is a line of JSON.
"""

import json
import os
import sys
import warnings

from .peers import Peers


def main() -> None:
    # What a solver prints goes to standard error, so that it cannot mix with the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    peers = Peers()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        with warnings.catch_warnings(action="ignore"):
            answer = getattr(peers, method)(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
