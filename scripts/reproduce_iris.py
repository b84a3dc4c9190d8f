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
RATE_RUN = 1 / 14  # what the tutorial's 1/(10^4) is in Python
RATE_MEANT = 1e-4
STEPS = 500  # for each class
STEPS_MEANT = round(STEPS * RATE_RUN / RATE_MEANT)  # that go as far at the lower rate
N_SPLITS = 200
N_CLASSES = len(SPECIES)


class Flowers(NamedTuple):
    X: Any  # with the ones column last
    y: Any

    def accuracy(self, theta: Any) -> float:
        predicted = sn.h_theta(theta, self.X).argmax(axis=1)
        return float(np.mean(predicted == self.y))

    def split(self, rng: np.random.Generator) -> tuple["Flowers", "Flowers"]:
        """Split at random, with the tutorial's number of training flowers of each species."""
        is_training = np.zeros(len(self.y), bool)
        for species, count in enumerate(TRAINING_COUNTS):
            rows = np.flatnonzero(self.y == species)
            is_training[rng.choice(rows, count, replace=False)] = True
        train = Flowers(self.X[is_training], self.y[is_training])
        test = Flowers(self.X[~is_training], self.y[~is_training])
        return train, test

    def descend(self, rate: float, steps: int = STEPS) -> Any:
        """Return theta after the tutorial's gradient descent."""
        return sn.gradient_descent(self.X, self.y, N_CLASSES, rate, steps)

    def fit(self) -> Any:
        """Return the optimum at `fit`'s defaults, laid out as the tutorial's theta."""
        model = sn.fit(self.X[:, :-1], self.y)
        return np.column_stack([model.coef, model.intercept])


def print_table(columns: list[str], rows: list[list[str]], gap: int = 2) -> None:
    """Print rows that each start with their name. Names align left, and the other cells right."""
    lines = [["", *columns], *rows]
    name_width, *widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for name, *cells in lines:
        padded = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        print(name.ljust(name_width), *padded, sep=" " * gap)


def compare_implementations(train: Flowers, test: Flowers) -> Any:
    """Run the descent in plain loops and in Numba. Return Numba's theta."""
    print(f"1. The tutorial's descent: rate 1/14, {STEPS} steps a class, {len(train.y)} flowers\n")
    thetas = {}
    rows = []
    for module in (reference, sn):
        start = time.perf_counter()
        theta = module.gradient_descent(train.X, train.y, N_CLASSES, RATE_RUN, STEPS)
        milliseconds = 1e3 * (time.perf_counter() - start)
        thetas[module] = theta
        rows.append([module.__name__, f"{test.accuracy(theta):.2%}", f"{milliseconds:7.1f} ms"])
    print_table(["test accuracy", "time"], rows, gap=1)
    difference = np.abs(thetas[reference] - thetas[sn]).max()
    print(f"\nLargest difference in theta: {difference:.1e}")
    return thetas[sn]


def compare_with_published(theta: Any, flowers: Flowers) -> None:
    print("\n2. Our theta beside the published one\n")
    rows = []
    for species, ours, published in zip(SPECIES, theta, PUBLISHED_THETA, strict=True):
        rows.append([f"{species:10} ours"] + [f"{value:.3f}" for value in ours])
        rows.append([f"{'':10} published"] + [f"{value:.3f}" for value in published])
    print_table([*MEASUREMENTS, "intercept"], rows)
    difference = np.abs(theta - PUBLISHED_THETA).max()
    accuracy = flowers.accuracy(PUBLISHED_THETA)
    print(
        f"\nThey differ by up to {difference:.2f}; the tutorial's own split is unknown.\n"
        f"The published theta classifies {accuracy:.2%} of all {len(flowers.y)} flowers correctly."
    )


def score_split(split: tuple[Flowers, Flowers]) -> list[float]:
    """Return the test accuracy of each method of `compare_rates`."""
    train, test = split
    thetas = [train.descend(RATE_RUN), train.descend(RATE_MEANT), train.fit()]
    return [test.accuracy(theta) for theta in thetas]


def compare_rates(accuracies: Iterable[list[float]]) -> None:
    print(f"\n3. Test accuracy over {N_SPLITS} random splits\n")
    methods = ["rate 1/14, as the tutorial ran", "rate 1e-4, as it meant", "fit, at its defaults"]
    by_method = np.transpose(list(accuracies))
    rows = []
    for method, values in zip(methods, by_method, strict=True):
        rows.append([method, f"{values.mean():.1%}", f"{values.min():.1%}", f"{values.max():.1%}"])
    print_table(["mean", "min", "max"], rows, gap=1)
    lead = (by_method[0] - PUBLISHED_ACCURACY).round(9)  # so that a tie is exactly zero
    print(
        f"\nAgainst the published {PUBLISHED_ACCURACY:.2%}, rate 1/14 does worse on "
        f"{(lead < 0).mean():.0%} of splits and better on {(lead > 0).mean():.0%}."
    )


def explain_rates(accuracy: float) -> None:
    ratio = RATE_RUN / RATE_MEANT
    print(
        "\n4. Why the rates differ\n\n"
        "The tutorial wrote 1/(10^4). In Python ^ is XOR, so it ran at 1/14, and its result rests\n"
        f"on that bug. At 1e-4, {STEPS} steps go {ratio:.0f} times less far: theta barely leaves\n"
        "zero, and accuracy is about chance. "
        f"Given {STEPS_MEANT:,} steps a class, the same total\n"
        f"distance, 1e-4 reaches {accuracy:.2%} on the split of part 1."
    )


def costs_of_descent(train: Flowers, rate: float) -> list[float]:
    """Return the training cost before each step. The tutorial descends one class at a time."""
    theta = np.zeros((N_CLASSES, train.X.shape[1]))
    costs = []
    for species in range(N_CLASSES):
        for _ in range(STEPS):
            costs.append(sn.cost(theta, train.X, train.y))
            theta[species] -= rate * sn.gradient(theta, train.X, train.y)[species]
    return costs


def draw_costs(ax: Any, train: Flowers) -> None:
    ax.plot(costs_of_descent(train, RATE_RUN), label="rate 1/14, as run")
    ax.plot(costs_of_descent(train, RATE_MEANT), label="rate 1e-4, as meant")
    ax.set(title="Descent, one class after another", xlabel="step", ylabel="training cost")
    ax.legend()


def draw_regions(ax: Any, train: Flowers, flowers: Flowers) -> None:
    """Shade the species that a fit on the petals predicts, and mark every flower."""
    petal_columns = slice(2, 4)
    model = sn.fit(train.X[:, petal_columns], train.y)
    petals = flowers.X[:, petal_columns]

    margin = 0.3
    ticks = np.linspace(petals.min(axis=0) - margin, petals.max(axis=0) + margin, 400)
    lengths, widths = np.meshgrid(ticks[:, 0], ticks[:, 1])
    predicted = model.predict(np.column_stack([lengths.ravel(), widths.ravel()]))
    regions = predicted.reshape(lengths.shape)
    edges = [-0.5, 0.5, 1.5, 2.5]  # round the codes of the species
    ax.contourf(lengths, widths, regions, edges, colors=["C0", "C1", "C2"], alpha=0.2)

    markers = "os^"
    for species, name in enumerate(SPECIES):
        points = petals[flowers.y == species]
        ax.plot(points[:, 0], points[:, 1], markers[species], markersize=4, label=name)
    ax.set(title="fit, on the petals alone", xlabel=MEASUREMENTS[2], ylabel=MEASUREMENTS[3])
    ax.legend(loc="upper left")


def plot(train: Flowers, flowers: Flowers, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_costs(left, train)
    draw_regions(right, train, flowers)
    figure.savefig(path, dpi=90)


def read_flowers(path: Path) -> Flowers:
    table = read_iris(path)
    y = table[:, -1].astype(int)
    for species, needed in enumerate(TRAINING_COUNTS):
        found = np.count_nonzero(y == species)
        if found <= needed:
            name = SPECIES[species]
            raise ValueError(
                f"{path} has {found} {name} flowers; the split needs more than {needed}."
            )
    X = np.column_stack([table[:, :-1], np.ones(len(y))])
    return Flowers(X, y)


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

    train.descend(RATE_RUN, steps=1)  # compile before any clock starts
    with ThreadPoolExecutor(2) as pool:  # the long descent runs beside everything else
        long_descent = pool.submit(train.descend, RATE_MEANT, STEPS_MEANT)
        theta = compare_implementations(train, test)
        compare_with_published(theta, flowers)
        splits = [flowers.split(rng) for _ in range(N_SPLITS)]
        compare_rates(pool.map(score_split, splits))
        explain_rates(test.accuracy(long_descent.result()))


if __name__ == "__main__":
    main()
