"""Reproduce the tutorial's Iris experiment with the loop reference and with the Numba core."""

import argparse
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from iris_file import MEASUREMENTS, SPECIES, read_iris

sys.path.append(str(Path(__file__).resolve().parents[1]))  # `reference` is not installed

import reference
import softmax_numba as sn

TRAINING_COUNTS = (38, 32, 35)
PUBLISHED_ACCURACY = 43 / 45
PUBLISHED_THETA = np.array(
    [
        [0.54750154, 1.46069551, -2.24366996, -1.0321951, 0.32658186],
        [0.76749424, -0.27807236, -0.57695025, -1.08978552, 0.30959322],
        [-0.90090227, -0.79051953, 1.31002273, 1.09595382, -0.45057825],
    ]
)
RATE_RUN, RATE_MEANT, STEPS = 1 / 14, 1e-4, 500
N_SPLITS = 200


class Flowers(NamedTuple):
    X: Any  # with the ones column last
    y: Any

    def accuracy(self, theta: Any) -> float:
        return float(np.mean(sn.h_theta(theta, self.X).argmax(axis=1) == self.y))

    def split(self, rng: np.random.Generator) -> tuple["Flowers", "Flowers"]:
        """A random split with the tutorial's number of training flowers of each species."""
        is_training = np.zeros(len(self.y), bool)
        for k, count in enumerate(TRAINING_COUNTS):
            is_training[rng.choice(np.flatnonzero(self.y == k), count, replace=False)] = True
        return Flowers(*(a[is_training] for a in self)), Flowers(*(a[~is_training] for a in self))

    def fit(self) -> Any:
        model = sn.fit(self.X[:, :-1], self.y)
        return np.column_stack([model.coef, model.intercept])


def compare_implementations(train: Flowers, test: Flowers) -> Any:
    print(f"1. The tutorial's descent: rate 1/14, {STEPS} steps a class, {len(train.y)} flowers\n")
    sn.gradient_descent(*train, 3, iters=1)  # compile before the clock starts
    thetas, rows = [], {}
    for module in (reference, sn):
        start = time.perf_counter()
        thetas.append(module.gradient_descent(*train, 3, RATE_RUN, STEPS))
        milliseconds = 1e3 * (time.perf_counter() - start)
        rows[module.__name__] = {
            "test accuracy": f"{test.accuracy(thetas[-1]):.2%}",
            "time": f"{milliseconds:.1f} ms",
        }
    print(pd.DataFrame(rows).T.to_string())
    print(f"\nLargest difference in theta: {np.abs(thetas[0] - thetas[1]).max():.1e}")
    return thetas[1]


def compare_with_published(theta: Any, flowers: Flowers) -> None:
    print("\n2. Our theta beside the published one\n")
    frames = [
        pd.DataFrame(t, SPECIES, [*MEASUREMENTS, "intercept"]) for t in (theta, PUBLISHED_THETA)
    ]
    both = pd.concat(frames, keys=["ours", "published"]).swaplevel().sort_index()
    print(both.round(3).to_string())
    difference, accuracy = np.abs(theta - PUBLISHED_THETA).max(), flowers.accuracy(PUBLISHED_THETA)
    print(
        f"\nThey differ by up to {difference:.2f}; the tutorial's own split is unknown.\n"
        f"The published theta classifies {accuracy:.2%} of all {len(flowers.y)} flowers correctly."
    )


def compare_rates(flowers: Flowers, rng: np.random.Generator) -> None:
    print(f"\n3. Test accuracy over {N_SPLITS} random splits\n")
    accuracies = []
    for _ in range(N_SPLITS):
        train, test = flowers.split(rng)
        thetas = [sn.gradient_descent(*train, 3, rate, STEPS) for rate in (RATE_RUN, RATE_MEANT)]
        accuracies.append([test.accuracy(theta) for theta in (*thetas, train.fit())])
    methods = ["rate 1/14, as the tutorial ran", "rate 1e-4, as it meant", "fit, at its defaults"]
    table = pd.DataFrame(accuracies, columns=methods)
    print(table.agg(["mean", "min", "max"]).T.to_string(float_format="{:.1%}".format))
    lead = (table[methods[0]] - PUBLISHED_ACCURACY).round(9)
    print(
        f"\nAgainst the published {PUBLISHED_ACCURACY:.2%}, rate 1/14 does worse on "
        f"{(lead < 0).mean():.0%} of splits and better on {(lead > 0).mean():.0%}."
    )


def explain_rates(train: Flowers, test: Flowers) -> None:
    ratio = RATE_RUN / RATE_MEANT
    steps = round(STEPS * ratio)
    accuracy = test.accuracy(sn.gradient_descent(*train, 3, RATE_MEANT, steps))
    print(
        "\n4. Why the rates differ\n\n"
        "The tutorial wrote 1/(10^4). In Python ^ is XOR, so it ran at 1/14, and its result rests\n"
        f"on that bug. At 1e-4, {STEPS} steps go {ratio:.0f} times less far: theta barely leaves\n"
        f"zero, and accuracy is about chance. Given {steps:,} steps a class, the same total\n"
        f"distance, 1e-4 reaches {accuracy:.2%} on the split of part 1."
    )


def plot(train: Flowers, flowers: Flowers, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    for rate, label in ((RATE_RUN, "rate 1/14, as run"), (RATE_MEANT, "rate 1e-4, as meant")):
        theta, costs = np.zeros((3, 5)), []
        for k in np.repeat(range(3), STEPS):
            costs.append(sn.cost(theta, *train))
            theta[k] -= rate * sn.gradient(theta, *train)[k]
        left.plot(costs, label=label)
    left.set(title="Descent, one class after another", xlabel="step", ylabel="training cost")
    left.legend()

    petals = flowers.X[:, 2:4]
    grid = np.meshgrid(*np.linspace(petals.min(axis=0) - 0.3, petals.max(axis=0) + 0.3, 400).T)
    regions = sn.fit(train.X[:, 2:4], train.y).predict(np.reshape(grid, (2, -1)).T)
    edges, colors = [-0.5, 0.5, 1.5, 2.5], ["C0", "C1", "C2"]
    right.contourf(*grid, regions.reshape(400, 400), edges, colors=colors, alpha=0.2)
    for k, name in enumerate(SPECIES):
        right.plot(*petals[flowers.y == k].T, "os^"[k], markersize=4, label=name)
    right.set(title="fit, on the petals alone", xlabel=MEASUREMENTS[2], ylabel=MEASUREMENTS[3])
    right.legend(loc="upper left")
    figure.savefig(path, dpi=90)


def read_flowers(path: Path) -> Flowers:
    table = read_iris(path)
    y = table.pop("species").to_numpy()
    for k, needed in enumerate(TRAINING_COUNTS):
        if (found := np.count_nonzero(y == k)) <= needed:
            raise ValueError(
                f"{path} has {found} {SPECIES[k]} flowers; the split needs more than {needed}."
            )
    return Flowers(table.assign(one=1.0).to_numpy(), y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the random splits (default: 0)")
    parser.add_argument("--data", type=Path, metavar="FILE", help="another copy of Iris")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw costs and decision regions")
    args = parser.parse_args()
    if args.seed < 0:
        parser.error("--seed must not be negative")
    if args.plot and not find_spec("matplotlib"):
        parser.error("--plot needs matplotlib: pip install '.[plot]'")
    try:
        flowers = read_flowers(args.data or reference.IRIS_FILE)
        rng = np.random.default_rng(args.seed)
        train, test = flowers.split(rng)
        if args.plot:
            plot(train, flowers, args.plot)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    compare_with_published(compare_implementations(train, test), flowers)
    compare_rates(flowers, rng)
    explain_rates(train, test)


if __name__ == "__main__":
    main()
