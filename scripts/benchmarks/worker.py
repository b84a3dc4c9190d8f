"""`python -m benchmarks.worker MODULE` serves that module's functions to `processes.Process`.

Each line of input is a JSON [function, *arguments], and each answer is a line of JSON.
"""

import importlib
import json
import os
import sys
import warnings


def main(name: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a solver prints must not mix with the answers
    module = importlib.import_module(f"benchmarks.{name}")
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        with warnings.catch_warnings(action="ignore"):
            answer = getattr(module, function)(*arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
