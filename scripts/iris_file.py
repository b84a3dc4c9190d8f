"""Reads Iris from a text file as people keep it."""

import csv
import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SPECIES = ("setosa", "versicolor", "virginica")
MEASUREMENTS = ["sepal length", "sepal width", "petal length", "petal width"]
_WANTED_COLUMN = re.compile(r"sepal|petal|species|class|variety|target", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def read_iris(path: Path) -> NDArray[np.float64]:
    """Rows of four measurements and the species, as 0, 1 or 2. A ValueError names what is wrong."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    flowers: list[list[float]] = []
    header: list[str] = []
    order = [0, 1, 2, 3]
    for line_number, line in enumerate(lines, start=1):
        cells = _cells(line)
        is_comment = line.startswith("#") and not _SPREADSHEET_ERROR.match(line)
        if not cells or is_comment or not (flowers or _resembles_a_flower(line, cells)):
            if not flowers and (named := _order_in_header(cells)):  # otherwise a title
                header, order = cells, named
        elif flower := _flower(_without_extras(cells, header), order):
            flowers.append(flower)
        else:
            raise ValueError(
                f"{path}, line {line_number}: expected four measurements and a species "
                f"({', '.join(SPECIES)}, or 0 to 2), but found {line[:80]!r}."
            )
    if not flowers:
        raise ValueError(f"{path} has no line with four measurements and a species.")
    return np.array(flowers)


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in ";\t|," if mark in line), " ")
    cells = [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _resembles_a_flower(line: str, cells: list[str]) -> bool:
    """A damaged first row must be reported, and not skipped as a title."""
    if sum(_number(cell) is not None for cell in cells) >= 3:
        return True
    has_one_species = sum(name in line.lower() for name in SPECIES) == 1
    return has_one_species and len(re.split(r"[;\t|,]", line)) >= 5


def _without_extras(cells: list[str], header: list[str]) -> list[str]:
    wanted = [i for i, name in enumerate(header) if _WANTED_COLUMN.search(name)]
    is_aligned = len(wanted) == 5 and wanted[-1] < len(cells) <= len(header)
    return [cells[i] for i in wanted] if is_aligned else cells


def _order_in_header(cells: list[str]) -> list[int] | None:
    """Where each measurement comes among the four, if these cells name them all."""
    found = re.findall(r"(sepal|petal)[\W_]*(length|width)", " ".join(cells).lower())
    names = [" ".join(parts) for parts in found]
    return [names.index(m) for m in MEASUREMENTS] if sorted(names) == sorted(MEASUREMENTS) else None


def _flower(cells: list[str], order: list[int]) -> list[float] | None:
    if len(cells) == 6 and (cells[0].isdecimal() or not cells[0]):
        cells = cells[1:]  # a row number
    if len(cells) != 5:
        return None
    place = next((i for i, cell in enumerate(cells) if any(s in cell.lower() for s in SPECIES)), 4)
    label, numbers = cells[place].lower(), list(map(_number, cells[:place] + cells[place + 1 :]))
    species = [k for k, name in enumerate(SPECIES) if name in label or _number(label) == k]
    values = [number for number in numbers if number is not None]
    return (
        [*(values[i] for i in order), *species] if len(values) == 4 and len(species) == 1 else None
    )
