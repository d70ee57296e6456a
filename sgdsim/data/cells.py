"""Lines of text as rows of cells, and cells as numbers."""

import csv
import itertools
import math
import re
from typing import NamedTuple

from sgdsim.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# A missing or mistyped number, which must not be skipped as a label.
_SPOILT = re.compile(
    r"\W*(\d.*|\w[.,]\d.*|n/?a|nan|null|none|missing|inf|infinity|true|false|)|#\S*", re.I
)
# A spreadsheet's #N/A or #DIV/0! is a cell.
_COMMENT = re.compile(r'"?(#(?!N/A|[A-Z/0]+[!?])|%|//|```)')


class Row(NamedTuple):
    """The cells of a line, without the empty ones at its end."""

    line: int
    cells: list[str]
    fields: int
    """How many cells it had with them."""
    named: bool
    """Whether the first cell is in quotes and the last is not, as R writes a row's name."""


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(cell))


def is_label(cell: str) -> bool:
    """Whether a cell is words, and no attempt at a number."""
    return not _SPOILT.fullmatch(cell)


def rows_of(text: str) -> list[Row]:
    """The rows that are neither empty nor comments."""
    if "\0" in text:
        raise InputError("it is not UTF-8 text. Save it as CSV in UTF-8, or as .npy.")
    every = enumerate(re.split(r"\r\n?|\n", text.replace("\N{MINUS SIGN}", "-")), 1)
    lines = {n: s for n, s in every if re.search(r"[^\s,;]", s) and not _COMMENT.match(s.lstrip())}
    separator = _separator(list(lines.values()))
    rows = [_split(number, line, separator) for number, line in lines.items()]
    return [row for row in rows if row.cells]


def _separator(lines: list[str]) -> str:
    """Titles come first and may hold any sign, so the last line of several numbers decides."""
    for place, line in enumerate(line for line in reversed(lines) if re.search(r"\d", line)):
        bare = re.sub(r'"[^"]*"', "q", line).strip()
        signs = [sign for sign in ";\t, " if sign in bare]
        if signs and (not place or re.match(r"[-+.\d]", bare)):
            return signs[0]
    return "\t"


def _split(number: int, line: str, separator: str) -> Row:
    if separator == " ":
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"line {number} cannot be split into cells: {error}.") from None
    cells, fields = [cell.strip() for cell in cells], len(cells)
    while cells and not cells[-1] and line != '""':  # which is pandas' missing value in a column
        cells.pop()
    if separator == "," and '"' not in line:
        for before, cell in itertools.pairwise(cells):
            if re.fullmatch(r"0\d+", cell):
                raise InputError(
                    f"line {number} has '{before},{cell}', which may be one number or two. Use "
                    "decimal points, and no thousands separators."
                )
    return Row(number, cells, fields, line.startswith('"') and not line.rstrip().endswith('"'))


def values_of(rows: list[Row]) -> list[list[float]]:
    """Every cell as a number, under one decimal sign."""
    values = [[_value(row.line, cell) for cell in row.cells] for row in rows]
    commas = [(row.line, cell) for row in rows for cell in row.cells if "," in cell]
    if commas:
        line, cell = commas[0]
        points = any("." in cell for row in rows for cell in row.cells)
        if points or all(_GROUPED.fullmatch(cell) for _, cell in commas):
            raise InputError(
                f"line {line} has {cell!r}, whose comma may mark decimals or thousands. Use "
                "decimal points throughout, and no thousands separators."
            )
    return values


def _value(line: int, cell: str) -> float:
    if is_number(cell) and math.isfinite(value := float(cell.replace(",", "."))):
        return value
    found = f"{cell[:40]!r}" if cell else "an empty cell"
    raise InputError(
        f"line {line} has {found} where a finite number belongs. Correct it, or start the line "
        "with # if it is a comment."
    )
