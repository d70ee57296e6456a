"""Columns that name the rows. As features they leak the label of a file that is sorted by it."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.data import words
from sgdsim.data.records import Column
from sgdsim.errors import InputError

_ENOUGH_ROWS = 10  # fewer may count up, or all differ, by chance
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|identifier)|id[\W_].*|row[\W_]?(names?|id)|unnamed: 0.*)|.*[a-z]I[dD]"
)
# These may also head a measurement, as NO does nitric oxide.
_COUNTER = re.compile(
    r"(.*[\W_])?(no|nr|num|number|index|idx|row|obs|observation|case|record|serial)\.?|\.{3}1", re.I
)


def is_identifier(column: Column, values: NDArray[Any]) -> bool:
    """Whether a column's heading and values leave no doubt that it only tells the rows apart."""
    named = bool(_IDENTIFIER.fullmatch(column.name))
    if values.dtype != object:
        if named:
            found = words.distinct(values)
            # With few values, site_id is a category, but a bare id still names the subjects.
            many = 2 * len(found) > len(values) or (column.name.lower() == "id" and len(found) > 2)
            return many and all(x.is_integer() for x in found)
        return bool(_COUNTER.fullmatch(column.name)) and (_counts(values) or _rises(values))
    found = words.distinct(values)
    if named:
        return 2 * len(found) > len(values)
    return len(found) == len(values) >= _ENOUGH_ROWS and not words.are_quantities(found)


def refuse_counter(column: Column, values: NDArray[Any], labels: NDArray[Any]) -> None:
    """Under another heading, a column that counts may be the rows' numbers, or a day or a dose."""
    if values.dtype == object or len(values) < _ENOUGH_ROWS or not _counts(values):
        return
    unnamed_first = column.place == 0 and not column.name
    if values.min() == 1 or unnamed_first or _in_blocks(labels[np.argsort(values)]):
        raise InputError(
            f"{column} counts from {values.min():.0f} to {values.max():.0f}, so it may only "
            f"number the rows. Pass ignore={column.place + 1} if so, or keep={column.place + 1} "
            "if it is a feature."
        )


def _counts(values: NDArray[Any]) -> bool:
    """Whether these are consecutive whole numbers, in any order."""
    head = values[:_ENOUGH_ROWS].tolist()  # which settles most columns without a pass over them
    if len(set(head)) < len(head) or not all(x.is_integer() for x in head):
        return False
    return len(values) > 1 and bool((np.diff(np.sort(values)) == 1).all())


def _rises(values: NDArray[Any]) -> bool:
    """Whether these are rising whole numbers, as are those of the rows that passed a filter."""
    rising = len(values) >= _ENOUGH_ROWS and (np.diff(values) > 0).all()
    return bool(rising and (values % 1 == 0).all())


def _in_blocks(labels: NDArray[Any]) -> bool:
    """Whether the labels are a few classes, with the rows of each one together."""
    labels = labels[~words.absent(labels)]
    classes = len(words.distinct(labels))
    return 1 < classes <= len(labels) // 3 and (labels[1:] != labels[:-1]).sum() < classes
