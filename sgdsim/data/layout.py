"""Where a table's rows begin, and which of its columns hold the features and the label."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdsim.data import cells, table, words
from sgdsim.data.cells import Row
from sgdsim.errors import InputError

_LABEL_NAMES = ("label", "labels", "target", "class", "outcome", "response")
_UNCLEAR = (
    "it is not clear which column is the label. Pass label='last' or label='first', or give the "
    "column's name or its number from 1."
)


class Options(NamedTuple):
    """What the user says of a table."""

    label: str | int | None = None
    ignore: Sequence[str | int] = ()
    header: bool | None = None
    keep: Sequence[str | int] = ()
    missing: str | None = None


def top_of(
    rows: Iterable[Row], sample: list[Row], header: bool | None
) -> tuple[list[Row], list[str]]:
    """The rows above the data, and the columns' names if the last of those is a header.

    The ``sample`` is spread over the file, and ends in its last row.
    """
    rows, again = itertools.tee(rows)
    # The last row may lack values, so the fullest of the last few stands in for it.
    fullest = max(reversed(sample[-3:]), key=lambda row: sum(map(bool, row.cells)))
    last = sample[-1] if fullest.fields != sample[-1].fields else fullest
    above = table.titles_of(_until_data(again, sample), last._replace(line=sample[-1].line))
    row = next(itertools.islice(rows, len(above), None))
    width = len(row.cells)
    if header is False:
        return above, []
    # R writes no name above its row names.
    names = ([""] * (row.named and len(above[-1].cells) < width) + above[-1].cells) if above else []
    if len(names) == width or width < len(names) <= row.fields:
        return above, names
    if header or _numbers_the_columns(row):
        return [*above, row], row.cells
    if headers := [title for title in above if len(title.cells) == width]:
        raise InputError(
            f"line {above[-1].line} is below the header on line {headers[-1].line}, but is not a "
            "full row. Fill it in, or delete it."
        )
    if sum(map(bool, names)) > max(1, width // 2):
        raise InputError(
            f"line {above[-1].line} names {len(names)} columns, but line {row.line} has {width} "
            "cells. Look for an empty cell or decimal commas; if it is a title, pass header=False."
        )
    return above, []


def _until_data(rows: Iterable[Row], sample: list[Row]) -> Iterator[Row]:
    """The rows above one that would pass for a title, but is data with gaps or no numbers."""
    seen = collections.Counter(pair for row in sample for pair in enumerate(row.cells))
    sampled = {row.line for row in sample}
    below = sample[len(sample) // 2 :]
    width = max(len(row.cells) for row in below)
    numeric = {i for row in below for i, cell in enumerate(row.cells) if cells.is_number(cell)}
    under_header = False
    for row in rows:
        filled = [(i, x) for i, x in enumerate(row.cells) if x.lower() not in words.NO_NUMBER]
        worded = [(i, x) for i, x in filled if not cells.is_number(x)]
        if row.fields >= width and not any(i in numeric for i, _ in worded):
            recurring = sum(seen[pair] > (row.line in sampled) for pair in worded)
            signs = under_header, 2 * recurring > len(worded)
            if all(signs) or (any(signs) and len(filled) > 1):  # a lone cell is more often a title
                return
        under_header = len(row.cells) == width > 1 and all(row.cells[1:])
        yield row


def commented_names(comment: str, separator: str, width: int) -> list[str]:
    """The header in a comment such as numpy.savetxt's "# label,a,b", if it cannot be a sentence."""
    names = [name.strip() for name in comment.lstrip("#% ").split(separator)]
    plain = all(cells.is_label(name) and " " not in name for name in names)
    return names if plain and separator != " " and len(names) == width else []


def _numbers_the_columns(row: Row) -> bool:
    """Whether a row is a header such as pandas' 0,1,2,label."""
    numbers = list(filter(cells.is_number, row.cells))
    if len(numbers) < 2 or not (table.counts(numbers, 0) or table.counts(numbers, 1)):
        return False
    if any(cell.lower() in (*_LABEL_NAMES, "y") for cell in row.cells):
        return True
    if len(numbers) > 2 and numbers[0] == "0":
        raise InputError(
            f"line {row.line} counts 0, 1, 2, so it may be a header or a row. Say which, with "
            "header=True or header=False."
        )
    return False


def column_of(argument: str, given: str | int, names: list[str], width: int) -> int:
    """The place of a column that is given by name, by number from 1, or as first or last."""
    text = words.canonical(str(given))
    for spelt in (str, str.lower) if isinstance(given, str) else ():
        matches = [i for i, name in enumerate(names) if spelt(name) == spelt(text)]
        if len(matches) > 1:
            raise InputError(f"{len(matches)} columns are named {text!r}. Give one's number.")
        if matches:
            return matches[0]
    text = {"first": "1", "last": str(width), "-1": str(width)}.get(text.lower(), text)
    if text.isdecimal() and 1 <= int(text) <= width:
        return int(text) - 1
    known = f", or one of {', '.join(map(repr, names))[:200]}" if names else ""
    raise InputError(
        f"there is no column {given!r}. Please set {argument} to first, last, a number from 1 to "
        f"{width}{known}."
    )


def columns_of(argument: str, given: Iterable[str | int], names: list[str], width: int) -> set[int]:
    """The places of several columns."""
    return {column_of(argument, each, names, width) for each in given}


def not_ignored(places: Iterable[int], ignored: set[int]) -> list[int]:
    """The columns that remain, if they are enough."""
    kept = [i for i in places if i not in ignored]
    if len(kept) < 2:
        raise InputError("it needs a label and a feature among the columns that are not ignored.")
    return kept


def named_label(places: Iterable[int], names: list[str]) -> int | None:
    """The column whose heading says that it is the label."""
    lowered = {i: names[i].lower() for i in places if names}
    named = [i for i, name in lowered.items() if name in _LABEL_NAMES]
    if not named and "z" not in lowered.values():  # beside z, y is a coordinate
        named = [i for i, name in lowered.items() if name == "y"]
    if len(named) > 1:
        raise InputError(_UNCLEAR)
    return named[0] if named else None


def guessed_label(columns: dict[int, NDArray[Any]]) -> int:
    """The first or the last column, where the values single out one of them."""
    if not columns:
        raise InputError(_UNCLEAR)
    first, last = min(columns), max(columns)
    worded = [i for i in columns if columns[i].dtype == object]
    kinds = {i: words.distinct(columns[i]) for i in {first, last, *worded}}
    ends = [i for i in {first, last} if i in worded or len(kinds[i]) == 2]
    # A first column of 0 and 1 is as often a feature.
    marked = first in worded or kinds[first] == [-1, 1]
    if ends == [last] or (ends == [first] and marked):
        # Of two columns of words, either may be the label.
        rivals = (i for i in worded if i not in ends and not words.are_quantities(kinds[i]))
        if ends[0] not in worded or next(rivals, None) is None:
            return ends[0]
    raise InputError(_UNCLEAR)


def is_covertype(numbers: NDArray[Any]) -> bool:
    """Whether a table has ten measurements, one of 4 areas, one of 40 soils, and a class."""
    if numbers.shape[1] != 55 or not np.isin(numbers[:, 54], range(1, 8)).all():
        return False
    return bool((numbers[:, 10:14].sum(1) == 1).all() and (numbers[:, 14:54].sum(1) == 1).all())
