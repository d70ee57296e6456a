"""Labelled rows from CSV, TSV and the like."""

import re
import statistics
from collections.abc import Iterable, Iterator

import numpy as np

from sgdsim.data import cells, columns, doubts, gaps, layout, selection, table, words
from sgdsim.data.cells import Row
from sgdsim.data.records import Records, Role, require_room
from sgdsim.errors import InputError

_SAMPLE = 200  # rows that tell the columns of words from those of numbers


def read(
    lines: dict[int, str],
    comments: dict[int, str],
    options: layout.Options,
    training: tuple[Role, ...] | None,
) -> Records:
    """The rows of a table. A test file comes with the roles of the ``training`` file's columns."""
    separator = _separator_of(list(lines.values()))

    def split(numbers: Iterable[int]) -> Iterator[Row]:
        return (cells.split(n, lines[n], separator) for n in numbers)

    body = list(lines)
    spread = list(split(body[:: -(len(body) // _SAMPLE + 1)]))[::-1]
    if spread[-1].fields < 2:
        raise InputError(
            f"line {body[-1]} has one cell. Give every row features and a label, with commas, "
            "semicolons, tabs or spaces between them, or start the line with # if it is a comment."
        )
    above, names = layout.top_of(split(lines), spread, options.header)
    del body[: len(above)]
    if not body:
        raise InputError("it has a header but no rows. Add them, or pass header=False.")
    sample = [*split(body[:1]), *(row for row in spread if row.line > body[0])]
    if separator == "," and not names:
        cells.refuse_cut_numbers((n, lines[n]) for n in body)
    if separator == ";":
        cells.refuse_thousands_points((n, lines[n]) for n in body)
    width = len(names) or _width_of(sample)
    if not names and options.header is None:
        names = layout.commented_names(comments.get(body[0] - 1, ""), separator, width)
    names = [*map(words.canonical, names)]
    unsure = not names and options.header is None  # that the first row is no header
    require_room(len(body), width)
    sample = [columns.checked(row, width) for row in sample]

    ignored = layout.columns_of("ignore", options.ignore, names, width)
    margin = min(next((i for i, cell in enumerate(row.cells) if cell), 0) for row in sample)
    blank = [i for i in range(margin) if not (names and names[i])]
    if names and names[len(blank)] in table.CORNERS:
        ignored |= {len(blank)} - layout.columns_of("keep", options.keep, names, width)
    kept = layout.not_ignored(range(len(blank), width), ignored)
    roles = selection.roles_in_test_file(training, kept) if training else None
    if roles:
        worded = {i for i, role in roles.items() if role.holds_words or role.use == "unused"}
    else:
        worded = _worded(kept, sample, split(body))
    numeric = [i for i in kept if i not in worded]
    if not numeric and separator == " ":
        raise InputError("it has no column of plain numbers. Remove units and thousands signs.")
    if unsure:
        doubts.refuse_words_on_top(sample[0], numeric)
    numbers, texts = columns.parsed(lines, body, separator, width, numeric)
    for column in blank:
        for row in np.flatnonzero(texts[column] != "")[:1]:
            raise InputError(
                f"line {body[row]}, column {column + 1} has {texts[column][row][:40]!r} in a "
                "column that is otherwise empty. Delete it."
            )
    tidy = {i: words.tidied(texts.pop(i)) for i in worded}
    sheet = selection.Sheet(names, width, numeric, numbers, tidy, ignored, np.array(body))
    found = selection.records_of(sheet, options, roles)

    if 0 not in numeric and not blank:
        skipped = (cells.split(n, line, separator) for n, line in comments.items())
        doubts.refuse_commented_rows(skipped, body[0], numeric, width)
    if found.label.place in worded:
        doubts.refuse_rows_as_titles(above, set(found.labels))
        if unsure and not training:
            doubts.refuse_header_as_row(sample[0], found.labels)
    if options.missing or not (lacking := gaps.by_column(found)):
        return found
    at, lacker = gaps.first(lacking)
    cell = columns.checked(next(split([body[at]])), width).cells[lacker.place]
    if cell and lacker == found.label:
        return found._replace(first_gap=f"line {body[at]} has {cell!r} for a label")
    shown = repr(cell) if cell else "an empty cell"
    return found._replace(first_gap=f"line {body[at]}, column {lacker.place + 1} has {shown}")


def _separator_of(lines: list[str]) -> str:
    """That of the rows of numbers; in a table that ends in words, that of its last two rows."""
    if len(lines) > 1 and not re.search(r"\d", lines[-1]):
        for sign in ";\t,":
            if sign in lines[-1] and sign in lines[-2]:
                return sign
    if not any(re.search(r"\d", line) for line in lines):
        raise InputError("it has no rows of numbers. Write the features and a label on each line.")
    return cells.separator_of(lines)


def _width_of(sample: list[Row]) -> int:
    """The number of columns, of which the last may often be empty."""
    usual = statistics.mode(row.fields for row in sample)
    return max(len(row.cells) for row in sample if row.fields == usual)


def _worded(kept: list[int], sample: list[Row], rows: Iterable[Row]) -> set[int]:
    """The columns that hold mostly words. For one that the sample lacks, its first cell decides."""
    known = {
        i: [row.cells[i] for row in sample if row.cells[i].lower() not in words.NO_NUMBER]
        for i in kept
    }
    unseen = {i for i in kept if not known[i]}
    for row in rows:
        if not unseen:
            break
        for i in [
            i for i in unseen if "".join(row.cells[i : i + 1]).lower() not in words.NO_NUMBER
        ]:
            known[i].append(row.cells[i])
            unseen.remove(i)
    return {i for i in kept if 2 * sum(map(cells.is_number, known[i])) < len(known[i])}
