"""Features that are words, as columns of 0 and 1."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import cells, gaps, words
from sgdsim.data.records import Column, Records, listed, require_room
from sgdsim.errors import InputError, LimitError

MAX_WORDS = 100
"""The most distinct words in one column."""

_BOOLEANS = (["false", "true"], ["no", "yes"], ["f", "t"], ["n", "y"])


class Coding(NamedTuple):
    """The sorted words of a column. Each but the first has an indicator.

    One for the first too would make the features linearly dependent, given an intercept or a
    second such column, and then the optimum would not be unique.
    """

    words: list[str]
    boolean: bool = False

    def numbers_of(self, column: NDArray[Any]) -> Floats:
        """Each cell's place among the words; NaN if it has none."""
        places: dict[str, float] = {word: i for i, word in enumerate(self.words)}
        found = column.tolist()
        if self.boolean:
            places |= {"0": 0, "1": 1}
            places = {word: places.get(word.lower(), np.nan) for word in set(found)}
        return np.array([places.get(word, np.nan) for word in found], float)


def codings_of(train: Records) -> list[Coding | None]:
    """For each feature of the training file, its coding; None for one that holds numbers."""
    found = [None if c.words is None else _coding(train, c, c.words) for c in train.columns]
    pairs = zip(train.columns, found, strict=True)
    if large := [column for column, coding in pairs if coding and len(coding.words) > MAX_WORDS]:
        places = ",".join(str(column.place + 1) for column in large)
        raise LimitError(
            f"{train.path}: there are too many distinct words in {listed(large)}. Each becomes an "
            f"indicator, and the limit is {MAX_WORDS} for a column. Merge the rare words, or "
            f"ignore such columns ({places})."
        )
    return found


def _coding(train: Records, column: Column, values: NDArray[Any]) -> Coding:
    found = words.distinct(values)
    for pair in _BOOLEANS:
        if all(word.lower() in pair for word in found):
            return Coding(pair, boolean=True)

    def place(row: int) -> str:
        return f"{train.place(row)}, column {column.place + 1}"

    if words.are_quantities(found):
        filled = np.flatnonzero(~words.absent(values)).tolist()
        row = next((i for i in filled if not cells.is_number(values[i])), filled[0])
        remedy = f"Write the column as plain numbers, or pass ignore={column.place + 1}."
        raise cells.not_a_number(place(row), values[row], remedy)
    spellings: dict[str, str] = {}
    for word in found if len(found) <= MAX_WORDS else ():
        if (other := spellings.setdefault(words.folded(word), word)) != word:
            raise InputError(
                f"{place(values.tolist().index(other))} has {other!r}, and others have {word!r}. "
                "Spell each word in one way."
            )
    return Coding(found)


def without_new_words(test: Records, codings: list[Coding | None], missing: str | None) -> Records:
    """A test file in which each word that the training rows lack counts as missing."""
    columns = []
    for column, coding in zip(test.columns, codings, strict=True):
        if coding is None or column.words is None:
            columns.append(column)
            continue
        new = np.isnan(coding.numbers_of(column.words)) & ~words.absent(column.words)
        if new.any() and missing is None:
            row = int(new.argmax())
            raise InputError(
                f"{test.place(row)} has {column.words[row][:40]!r} in {column}, which no training "
                f"row has, so it counts as missing. {gaps.REMEDY}"
            )
        columns.append(column._replace(words=np.where(new, "", column.words)))
    return test._replace(columns=tuple(columns))


def layout_of(train: Records, codings: list[Coding | None]) -> list[tuple[Column, str]]:
    """For each column of the coded table, the file's column that it comes from, and its name."""
    found = []
    for column, coding in zip(train.columns, codings, strict=True):
        ends = [f"={word}" for word in coding.words[1:]] if coding and not coding.boolean else [""]
        found += [(column._replace(words=None), column.name + end) for end in ends]
    return found


def table_of(file: Records, codings: list[Coding | None]) -> Floats:
    """The features as numbers, in the file's order. A missing word is NaN in each indicator."""
    if not any(codings):
        return file.features
    edges = np.cumsum([0, *(len(coding.words) - 1 if coding else 1 for coding in codings)])
    require_room(len(file.labels), edges[-1], f"{file.path}: with its indicators, ")
    table = np.zeros((len(file.labels), edges[-1]))
    table[:, edges[:-1][[coding is None for coding in codings]]] = file.features
    for column, coding, start, end in zip(file.columns, codings, edges, edges[1:], strict=False):
        if coding and column.words is not None:
            places = coding.numbers_of(column.words)
            rows = np.flatnonzero(places > 0)
            table[rows, start + places[rows].astype(int) - 1] = 1
            table[np.isnan(places), start:end] = np.nan
    return table
