"""The rows of a table as columns of numbers and of words."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import cells, words
from sgdsim.data.cells import Row
from sgdsim.errors import InputError

_BLOCK = 256  # rows at a time, since a string for each cell would take far more than the table


def checked(row: Row, width: int) -> Row:
    """A row with a cell, perhaps an empty one, in each column and none beyond."""
    count = len(row.cells)
    if count < width <= row.fields:
        return row._replace(cells=row.cells + [""] * (width - count))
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
    numbers, texts = np.empty((len(body), len(numeric))), np.empty((len(body), len(others)), object)
    # Between commas, only a cell in quotes holds one, and NumPy takes that for no number.
    with_commas = [] if separator == "," else [n for n in body if "," in lines[n]]
    for start in range(0, len(body), _BLOCK):
        at = slice(start, start + _BLOCK)
        if found := _without_splitting([lines[n] for n in body[at]], separator, numeric, others):
            numbers[at], texts[at] = found
            continue
        rows = list(split(body[at]))
        numbers[at] = _numbers(rows, numeric)
        texts[at] = [[row.cells[i] for i in others] for row in rows]
        if separator == ",":
            with_commas += [row.line for row in rows if "," in "".join(row.cells)]
    cells.require_one_sign(split(with_commas), split(n for n in body if "." in lines[n]), numeric)
    return numbers, dict(zip(others, texts.T, strict=True))


def _numbers(rows: list[Row], numeric: list[int]) -> Floats:
    """Those columns as numbers, with NaN for each that is missing."""
    if not numeric:
        return np.empty((len(rows), 0))
    gaps = np.array([[row.cells[i].lower() in words.NO_NUMBER for i in numeric] for row in rows])
    filled = [row._replace(cells=row.cells.copy()) for row in rows]
    for row, column in np.argwhere(gaps).tolist():
        filled[row].cells[numeric[column]] = "0"
    return np.where(gaps, np.nan, cells.values_of(filled, numeric, "line {line}, column {column}"))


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
    texts = np.vectorize(str.strip, [object])(padded)
    # NumPy keeps the quotes that follow a space.
    return None if '"' in "".join(texts.flat) else (table[:, numeric], texts)
