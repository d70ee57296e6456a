"""The labelled rows of one file, as every format gives them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sgdsim.errors import LimitError

MAX_VALUES = 2 * 10**8
"""The most entries of a dense table, which then takes 1.6 GB."""

_SHOWN = 8


class Column(NamedTuple):
    """A column of a file."""

    place: int
    """From 0."""
    name: str = ""
    words: NDArray[Any] | None = None
    """Its cells, if it is a feature that holds words. A missing one is ""."""

    @property
    def title(self) -> str | int:
        """Its name, or else its number from 1."""
        return self.name or self.place + 1

    def __str__(self) -> str:
        return f"column {self.title!r}"


class Role(NamedTuple):
    """How a column of the training file was read, so that a test file is read alike."""

    use: str
    """One of "label", "feature" and "unused"."""
    holds_words: bool


class Records(NamedTuple):
    """Rows whose labels and words are still as they were written. A missing number is NaN."""

    features: Any
    """The features that are numbers. From LIBSVM sparse, with a column for each index from 0."""
    labels: NDArray[Any]
    """Floats, or words in an array of objects."""
    lines: NDArray[Any] | None = None
    """Where each row is in a text file."""
    columns: tuple[Column, ...] = ()
    """Every feature, be it numbers or words."""
    label: Column = Column(0)
    guessed: bool = False
    """Whether the label's column was chosen by its values alone."""
    left_out: tuple[str | int, ...] = ()
    roles: tuple[Role, ...] | None = None
    """Of a table's columns that are not ignored."""
    positive: float | None = None
    """The usual positive class of a known data set."""
    first_gap: str | None = None
    """Where a text file first lacks a value, and what it has there."""
    path: Path = Path()
    rows: NDArray[Any] | None = None
    """Once some rows are dropped, the places that the others had."""

    def only(self, chosen: NDArray[Any]) -> "Records":
        """The rows at which ``chosen`` is true."""
        return self._replace(
            features=self.features[chosen],
            labels=self.labels[chosen],
            columns=tuple(
                column if column.words is None else column._replace(words=column.words[chosen])
                for column in self.columns
            ),
            rows=chosen.nonzero()[0],
        )

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        row = row if self.rows is None else self.rows[row]
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}: {where}"


def numbered(count: int) -> tuple[Column, ...]:
    """So many features without names."""
    return tuple(map(Column, range(count)))


def listed(columns: Sequence[Column]) -> str:
    """The first few of these columns, for a message."""
    titles = ", ".join(repr(column.title) for column in columns[:_SHOWN])
    more = f" and {len(columns) - _SHOWN:,} more" if len(columns) > _SHOWN else ""
    return f"column{'s' * (len(columns) > 1)} {titles}{more}"


def require_room(rows: int, columns: int, cause: str = "") -> None:
    """Refuse a table before it is made dense."""
    if rows * columns > MAX_VALUES:
        raise LimitError(
            f"{cause}{rows:,} rows of {columns:,} columns would take {rows * columns * 8e-9:,.1f} "
            f"GB, and the limit is {MAX_VALUES * 8e-9:g} GB. Keep fewer rows or columns."
        )
