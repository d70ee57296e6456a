"""Lines that could be a row of the data or something else, and are refused for it."""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from sgdsim.data import cells, words
from sgdsim.data.cells import Row
from sgdsim.errors import InputError


def refuse_words_on_top(first: Row, numeric: list[int]) -> None:
    """A header such as 2019,2020,label is taken for a row, so its refusal must offer the option."""
    for i in numeric:
        if (cell := first.cells[i]).lower() not in words.NO_NUMBER and not cells.is_number(cell):
            remedy = "Correct it, or pass header=True if the line is a header."
            raise cells.not_a_number(f"line {first.line}, column {i + 1}", cell, remedy)


def refuse_header_as_row(first: Row, labels: NDArray[Any]) -> None:
    """Above labels that are words, such a header passes for a row with a class of its own."""
    others = set(labels[1:]) - {""}
    if labels[0] and labels[0] not in others and 1 < len(others) <= len(labels) // 2:
        raise InputError(
            f"line {first.line} alone has the label {labels[0][:40]!r}, so it may be a header or a "
            "row. Say which, with header=True or header=False."
        )


def refuse_rows_as_titles(above: list[Row], classes: set[str]) -> None:
    """Where labels are words, a row with no numbers looks like a title."""
    _refuse(row for row in above if classes & set(filter(None, row.cells)))


def refuse_commented_rows(
    comments: Iterable[Row], first: int, numeric: list[int], width: int
) -> None:
    """Where the first column holds words or identifiers, a row may well begin with #."""
    _refuse(
        row
        for row in comments
        if len(row.cells) == width
        and (row.line > first or all(cells.is_number(row.cells[i]) for i in numeric))
    )


def _refuse(rows: Iterable[Row]) -> None:
    if row := next(iter(rows), None):
        raise InputError(
            f"line {row.line} may be a row, or a title or comment. Correct it or delete it."
        )
