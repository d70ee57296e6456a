"""The rows of a table as columns of numbers and of words."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import cells
from sgdsim.data.cells import Row
from sgdsim.errors import InputError

_BLOCK = 256  # rows at a time, since a string for each cell would take far more than the table


def checked(row: Row, width: int) -> Row:
    """A row, once it has a cell in the last column and none beyond."""
    count = len(row.cells)
    if count < width <= row.fields:
        raise InputError(f"line {row.line}, column {count + 1} has an empty cell. Fill it in.")
    if count != width:
        raise InputError(
            f"line {row.line} has {count} cell(s), but the table has {width} columns. Give every "
            "row as many, or start the line with # if it is a comment."
        )
    return row


def parsed(
    lines: dict[int, str], body: list[int], separator: str, width: int, numeric: list[int]
) -> tuple[Floats, dict[int, NDArray[Any]]]:
    """Of the lines in ``body``, the numeric columns as one table, and each of the others."""

    def split(numbers: Iterable[int]) -> Iterable[Row]:
        return (checked(cells.split(n, lines[n], separator), width) for n in numbers)

    others = sorted(set(range(width)).difference(numeric))
    numbers, words = np.empty((len(body), len(numeric))), np.empty((len(body), len(others)), object)
    # Between commas, only a cell in quotes holds one, and NumPy takes that for no number.
    with_commas = [] if separator == "," else [n for n in body if "," in lines[n]]
    for start in range(0, len(body), _BLOCK):
        at = slice(start, start + _BLOCK)
        if found := _without_splitting([lines[n] for n in body[at]], separator, numeric, others):
            numbers[at], words[at] = found
            continue
        rows = list(split(body[at]))
        numbers[at] = cells.values_of(rows, numeric, "line {line}, column {column}")
        words[at] = [[row.cells[i] for i in others] for row in rows]
        if separator == ",":
            with_commas += [row.line for row in rows if "," in "".join(row.cells)]
    cells.require_one_sign(split(with_commas), split(n for n in body if "." in lines[n]), numeric)
    return numbers, dict(zip(others, words.T, strict=True))


def _without_splitting(
    lines: list[str], separator: str, numeric: list[int], others: list[int]
) -> tuple[Floats, NDArray[Any]] | None:
    """Numbers and words straight from NumPy, unless some line needs tidying or refusing."""
    width = len(numeric) + len(others)
    dialect: Any = {} if separator == " " else {"delimiter": separator, "quotechar": '"'}
    pointed = lines if separator == "," else [line.replace(",", ".") for line in lines]
    # Under usecols, NumPy would not count the cells.
    table = cells.loaded(pointed, width, converters=dict.fromkeys(others, len), **dialect)
    if table is None:
        return None
    if not others:
        return table, np.empty((len(lines), 0), object)
    padded = np.loadtxt(lines, object, comments=None, usecols=others, ndmin=2, **dialect)
    words = np.vectorize(str.strip, [object])(padded)
    # NumPy keeps the quotes that follow a space.
    if '"' in "".join(words.flat) or (others[-1] == width - 1 and not all(words[:, -1])):
        return None
    return table[:, numeric], words
