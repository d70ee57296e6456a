"""From a path to labelled rows, whatever the format and the compression."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path
from typing import Any

from sgdsim.data import arrays, cells, delimited, libsvm, stored
from sgdsim.data.layout import Options
from sgdsim.data.records import Records, Role
from sgdsim.errors import InputError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FOREIGN = {
    "an Excel workbook": (".xlsx", ".xls", ".xlsm", ".xlsb"),
    "an OpenDocument spreadsheet": (".ods",),
    "a Numbers spreadsheet": (".numbers",),
    "a Parquet file": (".parquet", ".pq"),
    "an Arrow file": (".feather", ".arrow"),
    "an HDF5 or netCDF file": (".h5", ".hdf5", ".nc"),
    "a Python pickle": (".pkl", ".pickle", ".joblib"),
    "a PyTorch file": (".pt", ".pth"),
    "an R data file": (".rds", ".rdata", ".rda"),
    "a Stata, SPSS or SAS file": (".dta", ".sav", ".sas7bdat"),
    "a database": (".sqlite", ".sqlite3", ".db"),
    "an archive": (".tar", ".tgz", ".7z", ".rar", ".zst"),
}


def read(path: Path, options: Options, training: tuple[Role, ...] | None = None) -> Records:
    """A file's rows, by the ``training`` roles for a test file. Errors begin with its path."""
    with stored.reading(path):
        suffix, content = _unpacked(path)
        for kind, suffixes in _FOREIGN.items():
            if suffix in suffixes and b"\0" in content:  # many an .xls file is text
                raise InputError(f"it is {kind} ({suffix}), which is not read. Save it as CSV.")
        if suffix in (".npy", ".npz", ".mat"):
            return arrays.read(suffix, content, options, training)._replace(path=path)
        lines, comments = cells.lines_of(cells.text_of(content))
        del content  # a large file's bytes need not outlive its lines
        return _text(lines, comments, options, training)._replace(path=path)


def _unpacked(path: Path) -> tuple[str, bytes]:
    """The suffix and the content of a file, or of the one that is compressed in it."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.is_dir()]
            members = [m for m in members if not m.filename.startswith("__MACOSX/")]
            if len(members) != 1:
                raise InputError("it must hold one file. Unpack it first.")
            stored.require_size(members[0].file_size)
            return Path(members[0].filename).suffix.lower(), stored.unzipped(archive, members[0])
    with _OPENERS.get(suffix, open)(path, "rb") as file:
        content = file.read(stored.MAX_BYTES + 1)
    stored.require_size(len(content))
    return Path(path.stem).suffix.lower() if suffix in _OPENERS else suffix, content


def _text(
    lines: dict[int, str],
    comments: dict[int, str],
    options: Options,
    training: tuple[Role, ...] | None,
) -> Records:
    # Spreadsheets that quote every cell quote those of empty rows too.
    for number in [n for n, line in lines.items() if not line.strip('",; \t')]:
        del lines[number]
    if not libsvm.is_libsvm(lines):
        return delimited.read(lines, comments, options, training)
    if options != Options(missing=options.missing):
        raise InputError("it has no columns to choose. Leave out label, ignore, keep and header.")
    return libsvm.read(lines)
