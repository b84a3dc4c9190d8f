"""Reproduce the tutorial's Iris experiment with the loop reference and with the Numba core."""

import argparse
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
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
STEPS_MEANT = round(STEPS * RATE_RUN / RATE_MEANT)  # that go as far at the lower rate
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


def print_table(columns: list[str], rows: list[list[str]], gap: int = 2) -> None:
    """Each row starts with its name."""
    lines = [["", *columns], *rows]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *cells in lines:
        print(name.ljust(first), *map(str.rjust, cells, widths), sep=" " * gap)


def compare_implementations(train: Flowers, test: Flowers) -> Any:
    print(f"1. The tutorial's descent: rate 1/14, {STEPS} steps a class, {len(train.y)} flowers\n")
    thetas, rows = [], []
    for module in (reference, sn):
        start = time.perf_counter()
        thetas.append(module.gradient_descent(*train, 3, RATE_RUN, STEPS))
        milliseconds = 1e3 * (time.perf_counter() - start)
        rows.append(
            [module.__name__, f"{test.accuracy(thetas[-1]):.2%}", f"{milliseconds:7.1f} ms"]
        )
    print_table(["test accuracy", "time"], rows, gap=1)
    print(f"\nLargest difference in theta: {np.abs(thetas[0] - thetas[1]).max():.1e}")
    return thetas[1]


def compare_with_published(theta: Any, flowers: Flowers) -> None:
    print("\n2. Our theta beside the published one\n")
    rows = []
    for species, ours, published in zip(SPECIES, theta, PUBLISHED_THETA, strict=True):
        rows.append([f"{species:10} ours", *(f"{value:.3f}" for value in ours)])
        rows.append([f"{'':10} published", *(f"{value:.3f}" for value in published)])
    print_table([*MEASUREMENTS, "intercept"], rows)
    difference, accuracy = np.abs(theta - PUBLISHED_THETA).max(), flowers.accuracy(PUBLISHED_THETA)
    print(
        f"\nThey differ by up to {difference:.2f}; the tutorial's own split is unknown.\n"
        f"The published theta classifies {accuracy:.2%} of all {len(flowers.y)} flowers correctly."
    )


def score_split(split: tuple[Flowers, Flowers]) -> list[float]:
    train, test = split
    thetas = [sn.gradient_descent(*train, 3, rate, STEPS) for rate in (RATE_RUN, RATE_MEANT)]
    return [test.accuracy(theta) for theta in (*thetas, train.fit())]


def compare_rates(accuracies: Iterable[list[float]]) -> None:
    print(f"\n3. Test accuracy over {N_SPLITS} random splits\n")
    methods = ["rate 1/14, as the tutorial ran", "rate 1e-4, as it meant", "fit, at its defaults"]
    table = np.transpose(list(accuracies))
    rows = [
        [method, *(f"{value:.1%}" for value in (values.mean(), values.min(), values.max()))]
        for method, values in zip(methods, table, strict=True)
    ]
    print_table(["mean", "min", "max"], rows, gap=1)
    lead = (table[0] - PUBLISHED_ACCURACY).round(9)
    print(
        f"\nAgainst the published {PUBLISHED_ACCURACY:.2%}, rate 1/14 does worse on "
        f"{(lead < 0).mean():.0%} of splits and better on {(lead > 0).mean():.0%}."
    )


def explain_rates(accuracy: float) -> None:
    ratio, steps = RATE_RUN / RATE_MEANT, STEPS_MEANT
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
    y = table[:, -1].astype(int)
    for k, needed in enumerate(TRAINING_COUNTS):
        if (found := np.count_nonzero(y == k)) <= needed:
            raise ValueError(
                f"{path} has {found} {SPECIES[k]} flowers; the split needs more than {needed}."
            )
    return Flowers(np.column_stack([table[:, :-1], np.ones(len(y))]), y)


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
    sn.gradient_descent(*train, 3, iters=1)  # compile before any clock starts
    with ThreadPoolExecutor(2) as pool:  # the long descent runs beside everything else
        slow = pool.submit(sn.gradient_descent, *train, 3, RATE_MEANT, STEPS_MEANT)
        compare_with_published(compare_implementations(train, test), flowers)
        compare_rates(pool.map(score_split, [flowers.split(rng) for _ in range(N_SPLITS)]))
        explain_rates(test.accuracy(slow.result()))


if __name__ == "__main__":
    main()
