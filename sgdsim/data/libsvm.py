"""LIBSVM's sparse text: a label, then index:value for each feature that is not zero."""

import itertools
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.data import cells, words
from sgdsim.data.records import Column, Records, numbered, require_room
from sgdsim.errors import InputError

_START = re.compile(r"\s*[^\s;][^\s;#]*\s+(qid|\d+):[^\s:;]+(\s+\d+:|\s*(#|$))")
_NO_INDEX = re.compile(r" (?![0-9]{1,18}:)")
_QUERY = re.compile(r"qid:\d+")
_PAIR = np.dtype([("index", np.int64), ("value", np.float64)])
_BLOCK = 2**17  # characters at a time, since a string for each pair takes far more than the table


def is_libsvm(lines: dict[int, str]) -> bool:
    """Whether these lines are meant as LIBSVM."""
    return any(map(_START.match, itertools.islice(lines.values(), 1000)))


def read(lines: dict[int, str]) -> Records:
    """The rows, still sparse."""
    from scipy import sparse

    numbers = list(lines)
    size = _BLOCK * len(lines) // sum(map(len, lines.values())) + 1
    labels, ends, parts = [], [0], []
    ranked = False
    for start in range(0, len(lines), size):
        block: dict[int, list[str]] = {}
        for number in numbers[start : start + size]:
            label, pairs = _split(number, lines[number])
            if pairs and _QUERY.fullmatch(pairs[0]):  # it groups the rows for ranking
                ranked = True
                del pairs[0]
            block[number] = pairs
            labels.append(label)
            ends.append(ends[-1] + len(block[number]))
        parts.append(_pairs(block))
    indices, values = (
        np.concatenate([part[name] for part in parts]) for name in ("index", "value")
    )
    if not len(indices):
        raise InputError("it has no features. Write index:value after each label.")
    widest = numbers[np.searchsorted(ends, indices.argmax(), side="right") - 1]
    width = int(indices.max())
    require_room(len(labels), width, f"line {widest} has the index {width:,}, so that ")
    table = sparse.csr_array((values, indices, ends), shape=(len(labels), width + 1))
    table.sum_duplicates()
    if len(shortened := np.flatnonzero(table.indptr[1:] < ends[1:])):
        raise InputError(
            f"line {numbers[shortened[0]]} has an index twice. Give each feature once."
        )
    if any(map(cells.is_number, labels)):
        found = _numbers(labels, numbers)
    elif ends[1] == 0 and labels.count(labels[0]) == 1:
        raise InputError(f"line {numbers[0]} may be a title or a row. Start a title with #.")
    else:
        found = words.tidied(labels)
    lacking = np.flatnonzero(words.absent(found))
    return Records(
        table,
        found,
        np.array(numbers),
        label=Column(-1, "label"),
        left_out=("qid",) * ranked,
        first_gap=next((f"line {numbers[i]} has {labels[i]!r} for a label" for i in lacking), None),
    )


def _split(number: int, line: str) -> tuple[str, list[str]]:
    """A line's label and its pairs."""
    label, *pairs = line.partition("#")[0].split() or line.split()  # such as a spreadsheet's #N/A
    if ":" in label or "," in label or "#" in label:
        raise InputError(f"line {number} begins with {label[:40]!r}. Begin it with one label.")
    return label, pairs


def _pairs(block: dict[int, list[str]]) -> NDArray[Any]:
    """The pairs of all these lines. Where one is spoilt, they are read singly to find it."""
    if (found := _loaded([*itertools.chain(*block.values())])) is not None:
        return found
    number, pair = next((n, x) for n, pairs in block.items() for x in pairs if _loaded([x]) is None)
    raise InputError(
        f"line {number} has {pair[:40]!r} where index:value belongs, such as 3:0.5. "
        "Correct it, or start the line with # if it is a comment."
    )


def _loaded(pairs: list[str]) -> NDArray[Any] | None:
    """The indices and values, if each index is plain digits and no value is infinite."""
    if not pairs:
        return np.empty(0, _PAIR)
    if _NO_INDEX.search(" " + " ".join(pairs)):
        return None
    try:
        found = np.loadtxt(pairs, _PAIR, comments=None, delimiter=":", ndmin=1)
    except ValueError:
        return None
    return None if np.isinf(found["value"]).any() else found


def _numbers(labels: list[str], lines: list[int]) -> Floats:
    if (values := cells.loaded(labels, 1)) is not None:
        return values.ravel()
    return np.array(
        [
            np.nan if label.lower() in words.NO_NUMBER else cells.value_of(f"line {n}", label)
            for n, label in zip(lines, labels, strict=True)
        ]
    )


def expanded(files: list[Records]) -> list[Records]:
    """With dense tables of one width. Indices count from 1, unless some file has the index 0."""
    tables = [file.features for file in files]
    first = min(1, *(table.indices.min() for table in tables))
    width = max(table.shape[1] for table in tables)
    require_room(sum(table.shape[0] for table in tables), width - int(first))
    for table in tables:
        table.resize(table.shape[0], width)
    columns = numbered(width - first)
    return [f._replace(features=f.features[:, first:].toarray(), columns=columns) for f in files]
