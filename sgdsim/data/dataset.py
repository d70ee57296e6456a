"""`load_data`: features and labels, ready for a `FiniteSum`."""

import dataclasses
import os
from collections.abc import Iterable, Sequence

import numpy as np

from sgdsim import checks
from sgdsim.checks import Floats
from sgdsim.data import formats, labels, libsvm, named
from sgdsim.data.layout import Options
from sgdsim.data.records import Records
from sgdsim.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Data:
    """Training rows, and those that are held out."""

    features: Floats
    labels: Floats
    held_out: tuple[Floats, Floats] | None
    """Features and labels, as `FiniteSum` takes them."""
    positive: float | str | None
    """The class that became +1; None if the labels are the file's own numbers."""
    names: tuple[str, ...] | None
    """Of the features, where the file has a header."""

    def __repr__(self) -> str:
        rows, dim = self.features.shape
        others = f", {len(self.held_out[1]):,} rows held out" if self.held_out else ""
        return f"Data({rows:,} rows, {dim:,} features, positive={self.positive!r}{others})"


def load_data(
    source: str | os.PathLike[str],
    *,
    label: str | int | None = None,
    positive: str | float | None = None,
    ignore: Sequence[str | int] | str | int | None = (),
    header: bool | None = None,
    binary: bool = False,
    standardise: bool = False,
    intercept: bool = False,
    test_fraction: float | None = None,
    test_data: str | os.PathLike[str] | None = None,
    seed: int = 0,
) -> Data:
    """Read labelled rows. Two classes become -1 and +1; other numbers stay as they are.

    Args:
        source: A LIBSVM, CSV or TSV file, plain or as .gz, .bz2, .xz or .zip; an .npz file; or
            "covertype", which is downloaded once.
        label: The label's column: a name, a number from 1, "first" or "last". It is needed
            where neither the header nor the values single one out.
        positive: The class that becomes +1, against all others. By default the one of two that
            sorts last, and 2 for Covertype.
        ignore: Columns to leave out.
        header: Whether a table has a header, where that is not clear.
        binary: Refuse labels that are not two classes, with the line of the rarest.
        standardise: Give each feature mean 0 and variance 1 on the training rows.
        intercept: Add a last column of ones.
        test_fraction: The share of the rows to hold out at random.
        test_data: A second file, whose rows are held out.
        seed: Of the split.
    """
    seed = checks.count("seed", seed, at_least=0)
    if test_fraction is not None:
        test_fraction = checks.number("test_fraction", test_fraction, above=0, below=1)
        if test_data is not None:
            raise InputError("test_fraction and test_data both hold rows out; give only one.")
    if header not in (None, True, False):
        raise InputError(f"header must be True, False or None; got {header!r}.")
    if isinstance(ignore, str) or not isinstance(ignore, Iterable):
        ignore = () if ignore is None else (ignore,)
    options = Options(label, tuple(ignore), header)
    files = [formats.read(named.path_of("source", source), options)]
    if test_data is not None:
        files.append(
            formats.read(named.path_of("test_data", test_data), options, files[0].position)
        )
    tables = _aligned(files)
    codes, chosen = labels.coded(files, positive, binary)
    if test_fraction is not None:
        parts = _split(len(codes[0]), test_fraction, seed)
        tables, codes = [tables[0][rows] for rows in parts], [codes[0][rows] for rows in parts]
    if standardise:
        _standardise(tables)
    names = files[0].names
    if intercept:
        tables = [np.column_stack([table, np.ones(len(table))]) for table in tables]
        names = names and (*names, "intercept")
    held_out = (tables[1], codes[1]) if len(tables) > 1 else None
    return Data(tables[0], codes[0], held_out, chosen, names)


def _aligned(files: list[Records]) -> list[Floats]:
    """Dense tables whose columns mean the same."""
    dense = [isinstance(file.features, np.ndarray) for file in files]
    if not any(dense):
        return libsvm.expanded(files)
    train, test = files[0], files[-1]
    if not all(dense):
        raise InputError(f"Only one of {train.path} and {test.path} is LIBSVM. Save both alike.")
    if train.features.shape[1] != test.features.shape[1]:
        raise InputError(
            f"{test.path} has {test.features.shape[1]} features, but {train.path} has "
            f"{train.features.shape[1]}. Give both the same columns."
        )
    for ours, theirs in zip(train.names or (), test.names or (), strict=False):
        if ours.lower() != theirs.lower():
            raise InputError(
                f"{test.path} has the column {theirs!r} where {train.path} has {ours!r}. Give "
                "both the same columns, in one order."
            )
    return [file.features for file in files]


def _split(rows: int, fraction: float, seed: int) -> list[np.ndarray]:
    held = round(fraction * rows)
    if not 0 < held < rows:
        raise InputError(
            f"test_fraction is {fraction:g}, which holds out {held:,} of {rows:,} rows. Leave "
            "some on each side."
        )
    order = np.random.default_rng(seed).permutation(rows)
    return [order[held:], order[:held]]


@np.errstate(over="ignore", invalid="ignore")
def _standardise(tables: list[Floats]) -> None:
    """In place, by the first table. A constant column becomes exactly zero there."""
    train = tables[0]
    varies = np.ptp(train, axis=0) > 0
    mean = np.where(varies, train.mean(axis=0), train[0])
    scale = np.where(varies, train.std(axis=0), 1.0)
    if len(lost := np.flatnonzero(~np.isfinite(scale) | (scale == 0))):
        raise InputError(f"The variance of feature {lost[0] + 1} is beyond float64. Rescale it.")
    for table in tables:
        table -= mean
        table /= scale
