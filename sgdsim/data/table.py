"""Find the numbers in a table, among its titles, header and index column."""

import re
from collections.abc import Iterable

from sgdsim.checks import Floats
from sgdsim.data.cells import Row, is_label, is_number, require_one_sign, rows_of, values_of
from sgdsim.errors import InputError

CORNERS = ("", "Unnamed: 0", "index")  # what pandas and R write above an index
_TOP = 50  # rows among which a header is looked for, below a title that begins with a digit


def numbers(text: str) -> Floats:
    """The numbers of a table, in two dimensions."""
    if text.startswith("%%MatrixMarket"):  # whose sizes and indices would pass for entries
        raise InputError("it is in Matrix Market's format. Save the dense matrix as CSV or .npy.")
    rows = rows_of(text)
    if not any(is_number(cell.rstrip(",;")) for row in rows for cell in row.cells):
        shown = f"; line {rows[-1].line} has {rows[-1].cells[0][:40]!r}" if rows else ""
        raise InputError(f"it holds no plain numbers{shown}. Write a row of them on each line.")
    titles = titles_of(rows, rows[-1])
    if titles and len(rows[-1].cells) == 1 and _may_be_a_value(titles[-1].cells[0]):
        titles.pop()
    header, body = titles[-1] if titles else None, rows[len(titles) :]
    if _numbers_the_columns(body):
        header, body = body[0], body[1:]
    _check_widths(header, body)
    margin = min(next((i for i, cell in enumerate(row.cells) if cell), 0) for row in body)
    body = [row._replace(cells=row.cells[margin:]) for row in body]
    indexed = _has_index(header.cells[margin:] if header else None, body)
    columns = range(1 if indexed else 0, len(body[0].cells))
    values = values_of(body, columns)
    require_one_sign(body, body, columns)
    return values


def counts(cells: list[str], first: int) -> bool:
    """Whether the cells are the whole numbers from ``first`` on."""
    return all(cell == str(place) for place, cell in enumerate(cells, first))


def titles_of(rows: Iterable[Row], last: Row) -> list[Row]:
    """The rows above the numbers. A lone cell such as a date is one only above a whole header."""
    above: list[Row] = []
    doubtful: list[Row] = []
    for row in rows:
        if row.line == last.line or len(doubtful) > _TOP:
            break
        filled = [cell for cell in row.cells if cell]
        if not _is_title(row, last):
            if len(filled) > 1 or is_number(filled[0]):
                break
            doubtful.append(row)
        elif doubtful and not 1 < len(row.cells) == len(last.cells):
            doubtful.append(row)
        else:
            above += [*doubtful, row]
            doubtful = []
    return above


def _is_title(row: Row, last: Row) -> bool:
    """Whether a row is words, or words and numbers that cannot be a spoilt row of the table."""
    filled = [cell for cell in row.cells if cell]
    if filled and not is_label(filled[0]):
        return False
    if all(map(is_label, filled)):
        return True
    unlike = len(row.cells) != len(last.cells) or not any(map(is_number, filled))
    return unlike and not is_label(last.cells[0])


def _may_be_a_value(cell: str) -> bool:
    """Whether the words just above a single column may be its first entry, such as "about 1.5"."""
    return not cell or any(map(is_number, cell.split()))


def _numbers_the_columns(rows: list[Row]) -> bool:
    """Whether the first row is a header such as pandas' 0,1,2."""
    cells = rows[0].cells
    if len(rows) == 1:
        return False
    if len(cells) > 1 and cells[0] in CORNERS and rows[1].cells[0]:
        return counts(cells[1:], 0) or counts(cells[1:], 1)
    if not counts(cells, 0):
        return False
    if len(rows[1].cells) == len(cells) and len(cells) in (1, len(rows)):
        raise InputError(
            f"line {rows[0].line} is {','.join(cells)[:40]!r}, which may be a header or numbers. "
            "Delete it if it is a header; otherwise write its 0 as 0.0."
        )
    return len(rows) - 1 in (1, len(cells)) or len(rows[1].cells) == len(cells) + 1


def _check_widths(header: Row | None, body: list[Row]) -> None:
    first = body[0]
    if header and header.fields == first.fields and len(header.cells) > len(first.cells):
        first = header  # it names a column that is empty
    for row in body:
        if len(row.cells) != len(first.cells):
            split = {len(row.cells), len(first.cells)} == {1, 2}
            raise InputError(
                f"line {row.line} has {len(row.cells)} cell(s), but line {first.line} has "
                f"{len(first.cells)}. Give every row as many."
                + (" If this is one column, use decimal points." if split else "")
            )


def _has_index(header: list[str] | None, body: list[Row]) -> bool:
    """Whether the first column names the rows. Numbers do so only on further evidence."""
    column, width = [row.cells[0] for row in body], len(body[0].cells)
    if width == 1:
        return False
    if len(body) > 1 and all(map(is_label, column)):
        return True
    if header and len(header) == width and header[0] in CORNERS:
        return all(re.fullmatch(r"\d+(\.0+)?", cell) or is_label(cell) for cell in column)
    if not (counts(column, 0) or counts(column, 1)):
        return False
    if all(row.named for row in body) or (header and len(header) < width and counts(header, 0)):
        return True
    announced = (header and len(header) == width) or (column[0] == "0" and width > 2)
    return bool(announced) and len(body) not in (1, width)
