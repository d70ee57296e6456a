"""LIBSVM's sparse text: a label, then index:value for each feature that is not zero."""

import array
import itertools
import math
import re

import numpy as np

from sgdsim.checks import Floats
from sgdsim.data import cells
from sgdsim.data.records import Records, require_room
from sgdsim.errors import InputError

_START = re.compile(r"\s*[^\s;]+\s+(qid|\d+):[^\s:;]+(\s+\d+:|\s*(#|$))")
_PAIR = re.compile(r"(\d{1,18}):([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)")


def is_libsvm(lines: dict[int, str]) -> bool:
    """Whether these lines are meant as LIBSVM."""
    return any(map(_START.match, itertools.islice(lines.values(), 1000)))


def read(lines: dict[int, str]) -> Records:
    """The rows, still sparse."""
    from scipy import sparse

    labels, ends, indices, values = [], [0], array.array("q"), array.array("d")
    for number, line in lines.items():
        label, *pairs = line.partition("#")[0].split()
        if ":" in label or "," in label:
            raise InputError(f"line {number} begins with {label[:40]!r}. Begin it with one label.")
        for pair in pairs:
            found = _PAIR.fullmatch(pair)
            if not found or not math.isfinite(value := float(found[2])):
                raise InputError(
                    f"line {number} has {pair[:40]!r} where index:value belongs, such as 3:0.5. "
                    "Correct it, or start the line with # if it is a comment."
                )
            indices.append(int(found[1]))
            values.append(value)
        if len(set(indices[ends[-1] :])) < len(pairs):
            raise InputError(f"line {number} has an index twice. Give each feature once.")
        labels.append(label)
        ends.append(len(indices))
    columns, numbers = np.asarray(indices), np.array(list(lines))
    widest = numbers[np.searchsorted(ends, columns.argmax(), side="right") - 1]
    width = int(columns.max())
    require_room(len(labels), width, f"line {widest} has the index {width:,}, so that ")
    table = sparse.csr_array((np.asarray(values), columns, ends), shape=(len(labels), width + 1))
    if any(map(cells.is_number, labels)):
        found_labels = [cells.value_of(f"line {n}", x) for n, x in zip(lines, labels, strict=True)]
        return Records(table, np.array(found_labels), numbers)
    if ends[1] == 0 and labels.count(labels[0]) == 1:
        raise InputError(f"line {numbers[0]} may be a title or a row. Start a title with #.")
    return Records(table, np.array(labels, object), numbers)


def expanded(files: list[Records]) -> list[Floats]:
    """Dense tables of one width. Indices count from 1, unless some file has the index 0."""
    tables = [file.features for file in files]
    first = min(1, *(table.indices.min() for table in tables))
    width = max(table.shape[1] for table in tables)
    require_room(sum(table.shape[0] for table in tables), width - int(first))
    for table in tables:
        table.resize(table.shape[0], width)
    return [table[:, first:].toarray() for table in tables]
