"""From a path to labelled rows, whatever the format and the compression."""

import bz2
import gzip
import lzma
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from sgdsim import checks
from sgdsim.data import cells, delimited, libsvm, stored
from sgdsim.data.layout import Options
from sgdsim.data.records import Records
from sgdsim.errors import InputError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARRAYS = (("features", "labels"), ("X", "y"), ("x", "y"), ("data", "target"))


def read(path: Path, options: Options, position: int | None = None) -> Records:
    """The rows of a file. Errors begin with its path."""
    with stored.reading(path):
        found = _npz(path) if path.suffix.lower() == ".npz" else _text(path, options, position)
        if found.position is None and options != Options():
            raise InputError("it has no columns to choose. Leave out label, ignore and header.")
    return found._replace(path=path)


def _content(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir()]
            members = [m for m in members if not m.filename.startswith("__MACOSX/")]
            if len(members) != 1:
                raise InputError("it must hold one file. Unpack it first.")
            stored.require_size(members[0].file_size)
            return stored.unzipped(archive, members[0])
    with _OPENERS.get(suffix, open)(path, "rb") as file:
        content = file.read(stored.MAX_BYTES + 1)
    stored.require_size(len(content))
    return content


def _text(path: Path, options: Options, position: int | None) -> Records:
    lines, comments = cells.lines_of(cells.text_of(_content(path)))
    # Spreadsheets that quote every cell quote those of empty rows too.
    lines = {n: line for n, line in lines.items() if line.strip('",; \t')}
    if not any(re.search(r"\d", line) for line in lines.values()):
        raise InputError("it has no rows of numbers. Write the features and a label on each line.")
    if libsvm.is_libsvm(lines):
        return libsvm.read(lines)
    return delimited.read(lines, comments, options, position)


def _npz(path: Path) -> Records:
    with zipfile.ZipFile(path) as archive:
        stored.require_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        pairs = [pair for pair in _ARRAYS if set(pair) <= set(arrays.files)]
        if len(pairs) != 1:
            raise InputError(
                f"it holds {', '.join(arrays.files) or 'nothing'}. Save one pair of arrays, named "
                "features and labels, or X and y."
            )
        try:
            features, labels = (np.asarray(arrays[name]) for name in pairs[0])
        except (ValueError, MemoryError):
            raise InputError(
                "it is damaged or holds Python objects, which are never unpickled. Save arrays "
                "of numbers, or of str for labels."
            ) from None
    features = checks.array("features", features)
    if features.ndim != 2 or labels.shape not in ((len(features),), (len(features), 1)):
        raise InputError(
            f"it has features of shape {features.shape} and labels of shape {labels.shape}. Save "
            "them as (rows, columns) and (rows,)."
        )
    if labels.dtype.kind == "U":
        return Records(features, labels.ravel().astype(object))
    return Records(features, checks.array("labels", labels.ravel()))
