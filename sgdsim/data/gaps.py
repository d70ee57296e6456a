"""Missing values: refuse them, drop their rows, or fill them with means."""

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import words
from sgdsim.data.records import Column, Records, listed
from sgdsim.errors import InputError

REMEDY = (
    "Pass missing='drop' to leave out such rows, or missing='mean' to fill in each feature with "
    "its mean."
)


def by_column(file: Records) -> dict[Column, NDArray[np.bool_]]:
    """For each column that lacks values, the label's included, the rows that lack them."""
    numeric = [column for column in file.columns if column.words is None]
    gaps = np.isnan(file.features)
    found = {numeric[j]: gaps[:, j] for j in np.flatnonzero(gaps.any(axis=0))}
    for column in file.columns:
        if column.words is not None:
            found[column._replace(words=None)] = words.absent(column.words)
    found[file.label] = words.absent(file.labels)
    return {column: rows for column, rows in found.items() if rows.any()}


def first(gaps: dict[Column, NDArray[np.bool_]]) -> tuple[int, Column]:
    """The row and the column of the first missing value."""
    return min((int(rows.argmax()), column) for column, rows in gaps.items())


def settled(file: Records, missing: str | None) -> Records:
    """The rows that stay. A label is never made up, so a row without one goes under "mean" too."""
    if not (gaps := by_column(file)):
        return file
    lacking = np.logical_or.reduce([*gaps.values()])
    if missing is None:
        where = f"{file.place(first(gaps)[0])} lacks a value"
        where = f"{file.path}: {file.first_gap}" if file.first_gap else where
        raise InputError(
            f"{where}. Values are missing in {lacking.sum():,} of {len(lacking):,} rows, in "
            f"{listed(sorted(gaps))}. {REMEDY}"
        )
    dropped = lacking if missing == "drop" else words.absent(file.labels)
    if dropped.all():
        raise InputError(
            f"{file.path}: no row is left, since each lacks a value in {listed(sorted(gaps))}. "
            "Fill them in, or ignore the emptiest features."
        )
    return file.only(~dropped) if dropped.any() else file


def fill(tables: list[Floats], sources: list[Column]) -> list[Column]:
    """In place, with the means of the first table. Returns the columns that had gaps."""
    lacking = np.logical_or.reduce([np.isnan(table).any(axis=0) for table in tables])
    for j in np.flatnonzero(lacking):
        known = tables[0][~np.isnan(tables[0][:, j]), j]
        if not len(known):
            raise InputError(
                f"{sources[j]} has no value in the training rows, and so no mean. Leave it out."
            )
        for table in tables:
            table[np.isnan(table[:, j]), j] = known.mean()
    return list(dict.fromkeys(sources[j] for j in np.flatnonzero(lacking)))
