"""Reads Iris from a text file as people keep it."""

import csv
import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SPECIES = ("setosa", "versicolor", "virginica")
MEASUREMENTS = ["sepal length", "sepal width", "petal length", "petal width"]
_N_FIELDS = 5  # four measurements and a species
_SEPARATORS = ";\t|,"  # a comma comes last, as it may be a decimal mark
_WANTED_COLUMN = re.compile(r"sepal|petal|species|class|variety|target", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def read_iris(path: Path) -> NDArray[np.float64]:
    """Return rows of four measurements and the species, as 0, 1 or 2.

    Raise a ValueError that names the line, if one cannot be read.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None

    flowers: list[list[float]] = []
    header: list[str] = []
    order = [0, 1, 2, 3]  # where each of MEASUREMENTS is among the file's four
    for line_number, line in enumerate(lines, start=1):
        cells = _cells(line)
        is_comment = line.startswith("#") and not _SPREADSHEET_ERROR.match(line)
        if not cells:
            continue
        if not flowers and (is_comment or not _resembles_a_flower(line, cells)):
            # Above the data, a line is a title unless it names the measurements.
            if named_order := _order_in_header(cells):
                header = cells
                order = named_order
            continue
        if is_comment:
            continue
        flower = _flower(_without_extras(cells, header), order)
        if flower is None:
            raise ValueError(
                f"{path}, line {line_number}: expected four measurements and a species "
                f"({', '.join(SPECIES)}, or 0 to 2), but found {line[:80]!r}."
            )
        flowers.append(flower)
    if not flowers:
        raise ValueError(f"{path} has no line with four measurements and a species.")
    return np.array(flowers)


def _cells(line: str) -> list[str]:
    """Split the line at its separator, or else at spaces. Empty cells at its end are dropped."""
    separator = next((mark for mark in _SEPARATORS if mark in line), " ")
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader, [])]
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
    """Say whether the line is meant as data. A damaged first row must not pass for a title."""
    numbers = [cell for cell in cells if _number(cell) is not None]
    if len(numbers) >= 3:
        return True
    species = [name for name in SPECIES if name in line.lower()]
    fields = re.split(f"[{_SEPARATORS}]", line)
    return len(species) == 1 and len(fields) >= _N_FIELDS


def _without_extras(cells: list[str], header: list[str]) -> list[str]:
    """Drop the cells that the header shows to be neither a measurement nor the species."""
    wanted = [index for index, name in enumerate(header) if _WANTED_COLUMN.search(name)]
    is_aligned = len(wanted) == _N_FIELDS and wanted[-1] < len(cells) <= len(header)
    if not is_aligned:
        return cells
    return [cells[index] for index in wanted]


def _order_in_header(cells: list[str]) -> list[int] | None:
    """Return where each measurement comes among the four, or None unless the cells name all."""
    found = re.findall(r"(sepal|petal)[\W_]*(length|width)", " ".join(cells).lower())
    names = [f"{part} {dimension}" for part, dimension in found]
    if sorted(names) != sorted(MEASUREMENTS):
        return None
    return [names.index(measurement) for measurement in MEASUREMENTS]


def _flower(cells: list[str], order: list[int]) -> list[float] | None:
    """Return the measurements and the species, or None if the cells do not hold them."""
    has_row_number = len(cells) == _N_FIELDS + 1 and (cells[0].isdecimal() or not cells[0])
    if has_row_number:
        cells = cells[1:]
    if len(cells) != _N_FIELDS:
        return None

    place = _place_of_species(cells)
    species = _species(cells[place])
    if species is None:
        return None
    values = []
    for cell in cells[:place] + cells[place + 1 :]:
        value = _number(cell)
        if value is None:
            return None
        values.append(value)
    measurements = [values[index] for index in order]
    return [*measurements, species]


def _place_of_species(cells: list[str]) -> int:
    """Return the index of the first cell that names a species, or else of the last cell."""
    for index, cell in enumerate(cells):
        if any(name in cell.lower() for name in SPECIES):
            return index
    return len(cells) - 1


def _species(cell: str) -> int | None:
    """Return 0, 1 or 2, if the cell is that number or names that species alone."""
    matches = []
    for code, name in enumerate(SPECIES):
        if name in cell.lower() or _number(cell) == code:
            matches.append(code)
    return matches[0] if len(matches) == 1 else None
