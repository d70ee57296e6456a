"""Labelled rows from CSV, TSV and the like."""

import statistics
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.data import cells, columns, doubts, layout, table
from sgdsim.data.cells import Row
from sgdsim.data.records import Records, require_room
from sgdsim.errors import InputError

_SAMPLE = 200  # rows that tell the columns of words from those of numbers


def read(
    lines: dict[int, str], comments: dict[int, str], options: layout.Options, position: int | None
) -> Records:
    """The rows of a table. ``position`` is the label's in the training file, for a test file."""
    separator = cells.separator_of(list(lines.values()))

    def split(numbers: Iterable[int]) -> Iterable[Row]:
        return (cells.split(n, lines[n], separator) for n in numbers)

    (last,) = split([max(lines)])
    if len(last.cells) < 2:
        raise InputError(
            f"line {last.line} has one cell. Give every row features and a label, with commas, "
            "semicolons, tabs or spaces between them, or start the line with # if it is a comment."
        )
    above, names = layout.top_of(split(lines), last, options.header)
    body = list(lines)[len(above) :]
    sample = list(split(body[:: len(body) // _SAMPLE + 1]))
    if not sample:
        raise InputError("it has a header but no rows. Add them, or pass header=False.")
    if separator == "," and not names:
        cells.refuse_cut_numbers((n, lines[n]) for n in body)
    if separator == ";":
        cells.refuse_thousands_points((n, lines[n]) for n in body)
    width = len(names) or statistics.mode(len(row.cells) for row in sample)
    if not names and options.header is None:
        names = layout.commented_names(comments.get(body[0] - 1, ""), separator, width)
    unsure = not names and options.header is None  # that the first row is no header
    require_room(len(body), width)
    sample = [columns.checked(row, width) for row in sample]

    ignored = {layout.column_of("ignore", given, names, width) for given in options.ignore}
    margin = min(next(i for i, cell in enumerate(row.cells) if cell) for row in sample)
    blank = [i for i in range(margin) if not (names and names[i])]
    if names and names[len(blank)] in table.CORNERS:
        ignored.add(len(blank))
    kept = [i for i in range(len(blank), width) if i not in ignored]
    if len(kept) < 2:
        raise InputError("it needs a label and a feature among the columns that are not ignored.")
    worded = [i for i in kept if _holds_words([row.cells[i] for row in sample])]
    numeric = [i for i in kept if i not in worded]
    if not numeric:
        raise InputError("it has no column of plain numbers. Remove units and thousands signs.")
    if unsure:
        doubts.refuse_words_on_top(sample[0], numeric)
    numbers, words = columns.parsed(lines, body, separator, width, numeric)
    for column in blank:
        if filled := _first_filled(words[column], body, column):
            place, word = filled
            raise InputError(
                f"{place} has {word[:40]!r} in a column that is otherwise empty. Delete it."
            )
    found = dict(zip(numeric, numbers.T, strict=True)) | {i: words[i] for i in worded}

    covertype = layout.is_covertype(numbers)
    if position is not None:
        label = kept[min(position, len(kept) - 1)]
    elif options.label is not None:
        label = layout.column_of("label", options.label, names, width)
    else:
        label = numeric[-1] if covertype else layout.label_of(found, names)
    if label not in kept:
        raise InputError(f"column {label + 1} is the label, but is ignored or is an index.")
    for column in (i for i in worded if i != label):
        remedy = f"Code the column as numbers, or pass ignore={column + 1}."
        if filled := _first_filled(words[column], body, column):
            raise cells.not_a_number(*filled, remedy)
    skipped = (cells.split(n, line, separator) for n, line in comments.items())
    if 0 not in numeric and not blank:
        doubts.refuse_commented_rows(skipped, body[0], numeric, width)
    if label in worded:
        doubts.refuse_rows_as_titles(above, set(words[label]))
        if unsure and position is None:
            doubts.refuse_header_as_row(sample[0], words[label])
    return Records(
        np.delete(numbers, numeric.index(label), axis=1) if label in numeric else numbers,
        found[label].copy(),
        np.array(body),
        tuple(names[i] for i in kept if i != label) if names else None,
        kept.index(label),
        2.0 if covertype and label == numeric[-1] else None,
    )


def _holds_words(column: list[str]) -> bool:
    return 2 * sum(bool(cell) and not cells.is_number(cell) for cell in column) > len(column)


def _first_filled(words: NDArray[Any], lines: list[int], column: int) -> tuple[str, str] | None:
    """The place and the text of the first of these cells that is not empty."""
    filled = ((line, word) for line, word in zip(lines, words, strict=True) if word)
    return next(((f"line {line}, column {column + 1}", word) for line, word in filled), None)
