"""The labelled rows of one file, as every format gives them."""

from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sgdsim.errors import LimitError

MAX_VALUES = 2 * 10**8
"""The most entries of a dense table, which then takes 1.6 GB."""


class Records(NamedTuple):
    """Rows whose labels are still as they were written."""

    features: Any
    """Dense; or from LIBSVM sparse, with a column for each index from 0."""
    labels: NDArray[Any]
    """Floats, or words in an array of objects."""
    lines: NDArray[Any] | None = None
    """Where each row is in a text file."""
    names: tuple[str, ...] | None = None
    """Of the features."""
    position: int | None = None
    """Of the label, among a table's columns that are not ignored."""
    positive: float | None = None
    """The usual positive class of a known data set."""
    path: Path = Path()

    def place(self, row: int) -> str:
        """Where a row is, for a message."""
        where = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.path}: {where}"


def require_room(rows: int, columns: int, cause: str = "") -> None:
    """Refuse a table before it is made dense."""
    if rows * columns > MAX_VALUES:
        raise LimitError(
            f"{cause}{rows:,} rows of {columns:,} columns would take {rows * columns * 8e-9:,.1f} "
            f"GB, and the limit is {MAX_VALUES * 8e-9:g} GB. Keep fewer rows or columns."
        )
