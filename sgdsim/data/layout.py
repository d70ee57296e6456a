"""Where a table's rows begin, and which of its columns hold the features and the label."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdsim.data import cells, table
from sgdsim.data.cells import Row
from sgdsim.errors import InputError

_LABEL_NAMES = ("label", "labels", "target", "class", "outcome", "response")


class Options(NamedTuple):
    """What the user says of a table."""

    label: str | int | None = None
    ignore: Sequence[str | int] = ()
    header: bool | None = None


def top_of(rows: Iterable[Row], last: Row, header: bool | None) -> tuple[list[Row], list[str]]:
    """The rows above the data, and the columns' names if the last of those is a header."""
    rows, again = itertools.tee(rows)
    above = table.titles_of(again, last)
    row = next(itertools.islice(rows, len(above), None))
    width = len(row.cells)
    if header is False:
        return above, []
    # R writes no name above its row names.
    names = ([""] * (row.named and len(above[-1].cells) < width) + above[-1].cells) if above else []
    if len(names) == width:
        return above, names
    if header or _numbers_the_columns(row):
        return [*above, row], row.cells
    if headers := [title for title in above if len(title.cells) == width]:
        raise InputError(
            f"line {above[-1].line} is below the header on line {headers[-1].line}, but is not a "
            "full row. Fill it in, or delete it."
        )
    if len(row.cells) < len(names) == row.fields:
        return above, names  # so that the empty cell is refused with its column
    if sum(map(bool, names)) > max(1, width // 2):
        raise InputError(
            f"line {above[-1].line} names {len(names)} columns, but line {row.line} has {width} "
            "cells. Look for an empty cell or decimal commas; if it is a title, pass header=False."
        )
    return above, []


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
    text = str(given).strip()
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


def label_of(columns: dict[int, NDArray[Any]], names: list[str]) -> int:
    """The label's column, where its name or its values leave no doubt."""
    lowered = {i: names[i].lower() for i in columns if names}
    named = [i for i, name in lowered.items() if name in _LABEL_NAMES]
    if not named and "z" not in lowered.values():  # beside z, y is a coordinate
        named = [i for i, name in lowered.items() if name == "y"]
    if len(named) == 1:
        return named[0]
    first, last = min(columns), max(columns)
    kinds = {i: set(columns[i].tolist()) for i in (first, last)}
    ends = [i for i in kinds if columns[i].dtype == object or len(kinds[i]) == 2]
    # A first column of 0 and 1 is as often a feature.
    marked = columns[first].dtype == object or kinds[first] == {-1, 1}
    if not named and (ends == [last] or (ends == [first] and marked)):
        return ends[0]
    raise InputError(
        "it is not clear which column is the label. Pass label='last' or label='first', or give "
        "the column's name or its number from 1."
    )


def is_covertype(numbers: NDArray[Any]) -> bool:
    """Whether a table has ten measurements, one of 4 areas, one of 40 soils, and a class."""
    if numbers.shape[1] != 55 or not np.isin(numbers[:, 54], range(1, 8)).all():
        return False
    return bool((numbers[:, 10:14].sum(1) == 1).all() and (numbers[:, 14:54].sum(1) == 1).all())
