"""Lines of text as rows of cells, and cells as numbers."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sgdsim.checks import Floats
from sgdsim.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\s]\d{3})+([.,]\d+)?")
_DECIMAL_CELL = re.compile(r'(?<![^;])[ "]*([-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?)[ "]*(?![^;])')
_CUT = re.compile(r",\s*+(0\d+)\s*(,|$)")
_FILLED = re.compile(r"[^\s,;]")
_NUMERALS = frozenset("+-0123456789")  # a line that begins with one needs no closer look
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


def text_of(content: bytes) -> str:
    """Bytes that are not UTF-8 stay distinct, so they neither merge classes nor pass for digits."""
    return content.decode("utf-8-sig", errors="surrogateescape")


def lines_of(text: str) -> tuple[dict[int, str], dict[int, str]]:
    """By their numbers, the lines that are neither empty nor comments, and the comments."""
    if "\0" in text:
        raise InputError("it is not UTF-8 text. Save it as CSV in UTF-8.")
    text = text.replace("\N{MINUS SIGN}", "-").replace("\r\n", "\n").replace("\r", "\n")
    lines, comments = dict(enumerate(text.split("\n"), 1)), {}
    for number in [n for n, line in lines.items() if line[:1] not in _NUMERALS]:
        if _COMMENT.match(lines[number].lstrip()):
            comments[number] = lines.pop(number)
        elif not _FILLED.search(lines[number]):
            del lines[number]
    return lines, comments


def rows_of(text: str) -> list[Row]:
    """The rows that are neither empty nor comments."""
    lines, _ = lines_of(text)
    separator = separator_of(list(lines.values()))
    if separator == ",":
        refuse_cut_numbers(lines.items())
    if separator == ";":
        refuse_thousands_points(lines.items())
    rows = [split(number, line, separator) for number, line in lines.items()]
    return [row for row in rows if row.cells]


def separator_of(lines: list[str]) -> str:
    """Titles come first and may hold any sign, so the last line of several numbers decides."""
    for place, line in enumerate(line for line in reversed(lines) if re.search(r"\d", line)):
        bare = re.sub(r'"[^"]*"', "q", line).strip()
        signs = [sign for sign in ";\t, " if sign in bare]
        if signs and (not place or re.match(r"[-+.\d]", bare)):
            return signs[0]
    return "\t"


def split(number: int, line: str, separator: str) -> Row:
    """A line's cells, without quotes or padding."""
    if separator == " ":
        line = " ".join(line.split())
    if '"' in line or " " in line or not line.isprintable():
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {number} cannot be split into cells: {error}.") from None
        cells = list(map(str.strip, cells))
    else:
        cells = line.split(separator)  # several times faster
    fields = len(cells)
    while cells and not cells[-1] and line != '""':  # which is pandas' missing value in a column
        cells.pop()
    return Row(number, cells, fields, line.startswith('"') and not line.rstrip().endswith('"'))


def refuse_cut_numbers(lines: Iterable[tuple[int, str]]) -> None:
    """Between commas, a cell such as 05 suggests that some commas lie within numbers."""
    for number, line in lines:
        if '"' not in line and (found := _CUT.search(line)):
            before = line[: found.start()].rpartition(",")[2].strip()
            raise InputError(
                f"line {number} has '{before},{found[1]}', which may be one number or two. Use "
                "decimal points, and no thousands separators."
            )


def refuse_thousands_points(lines: Iterable[tuple[int, str]]) -> None:
    """Where semicolons are usual, 1.234 is a thousand, unless some other cell has decimals."""
    first = None
    for number, line in lines:
        for cell in _DECIMAL_CELL.findall(line):
            if "," in cell or not _THOUSANDS.fullmatch(cell):
                return
            first = first or f"line {number} has {cell!r}"
    if first:
        raise InputError(
            f"{first}, whose point may mark decimals or thousands. Save it with no thousands "
            "separators, or with commas or tabs in place of the semicolons."
        )


def loaded(lines: list[str], width: int, **options: Any) -> Floats | None:
    """NumPy's quick reading of these lines, if it finds so many finite numbers in each."""
    try:
        values = np.loadtxt(lines, comments=None, ndmin=2, **options)
    except ValueError:
        return None
    return values if values.shape == (len(lines), width) and np.isfinite(values).all() else None


def values_of(rows: list[Row], columns: Sequence[int], place: str = "line {line}") -> Floats:
    """Those columns as numbers. A refusal gives the ``place``, with its line and column."""
    texts = [";".join([row.cells[i] for i in columns]).replace(",", ".") or "empty" for row in rows]
    if (values := loaded(texts, len(columns), delimiter=";")) is not None:
        return values

    def value(row: Row, i: int) -> float:
        return value_of(place.format(line=row.line, column=i + 1), row.cells[i])

    return np.array([[value(row, i) for i in columns] for row in rows])


def require_one_sign(
    with_commas: Iterable[Row], with_points: Iterable[Row], columns: Sequence[int]
) -> None:
    """Refuse commas in these columns unless they can only mark decimals, given rows with either."""
    commas = (
        (row.line, row.cells[i]) for row in with_commas for i in columns if "," in row.cells[i]
    )
    if first := next(commas, None):
        every = itertools.chain([first], commas)
        points = any("." in row.cells[i] for row in with_points for i in columns)
        if points or all(_GROUPED.fullmatch(cell) for _, cell in every):
            raise InputError(
                f"line {first[0]} has {first[1]!r}, whose comma may mark decimals or thousands. "
                "Use decimal points throughout, and no thousands separators."
            )


def value_of(place: str, cell: str) -> float:
    """A cell as a finite number."""
    if is_number(cell) and math.isfinite(value := float(cell.replace(",", "."))):
        return value
    raise not_a_number(place, cell, "Correct it, or start the line with # if it is a comment.")


def not_a_number(place: str, cell: str, remedy: str) -> InputError:
    """The refusal of a cell, with this remedy unless the cell suggests a better one."""
    found = f"{cell[:40]!r}" if cell else "an empty cell"
    if _THOUSANDS.fullmatch(cell):
        remedy = "Save it with no thousands separators."
    return InputError(f"{place} has {found} where a finite number belongs. {remedy}")
