"""A result as CSV, with a row for each number."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

import numpy as np

from sgdsim.results.estimates import Estimate
from sgdsim.results.storage import Labelled

_PARTS = ("value", "stderr", "low", "high", "exact", "asymptotic")
# Where a formula could begin: at the start, or after what some spreadsheet takes for a cell's end.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*([=@]|[+-](?![\d.]+\Z)))|^(?=[\t\r])""")


def write(estimates: Mapping[str, Estimate], arrays: Mapping[str, Labelled], file: TextIO) -> None:
    """Numbers keep all their digits, and a missing one is empty."""
    dims = list(dict.fromkeys(dim for estimate in estimates.values() for dim in estimate.dims))
    file.write(_line(["estimate", *dims, *_PARTS]))
    for name, e in estimates.items():
        shape = np.shape(e.value)
        labels = {
            dim: arrays[dim].values.tolist() if dim in arrays else range(size)
            for dim, size in zip(e.dims, shape, strict=True)
        }
        for at in np.ndindex(shape):
            place = {dim: labels[dim][i] for dim, i in zip(e.dims, at, strict=True)}
            numbers = (None if part is None else float(np.asarray(part)[at]) for part in e.parts)
            file.write(_line([name, *map(place.get, dims), *numbers]))


def _line(cells: Iterable[Any]) -> str:
    # The csv module quotes a carriage return only if its own lines end in one.
    line = io.StringIO()
    csv.writer(line, lineterminator="\r\n").writerow(map(field, cells))
    return line.getvalue().removesuffix("\r\n") + "\n"


def field(value: Any) -> Any:
    """One cell of a CSV file."""
    if isinstance(value, str):
        # A spreadsheet would run such text as a formula, even within quotes.
        return _FORMULA.sub("'", value)
    return None if isinstance(value, float) and math.isnan(value) else value
