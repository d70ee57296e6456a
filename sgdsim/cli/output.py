"""Print, save and draw a result."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TextIO

from sgdsim.cli import process
from sgdsim.config import OutputConfig
from sgdsim.errors import InputError
from sgdsim.recipes.messages import about
from sgdsim.results import Result, storage

_SUFFIXES = {
    "out": (".nc", ".nc4", ".h5"),
    "plot": (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps"),
}


def print_json(value: Any, stdout: TextIO) -> None:
    """Print strict JSON."""
    print(json.dumps(value, indent=2, allow_nan=False), file=stdout)


def report(make: Callable[[], Result], output: OutputConfig, stdout: TextIO) -> int:
    """Make a result and act on ``--json``, ``--out`` and ``--plot``, which are checked first."""
    paths = {}
    for name, suffixes in _SUFFIXES.items():
        if typed := getattr(output, name):
            with _writing(name, typed):
                paths[name] = _writable(typed, suffixes)
    result = make()
    # Each of the three happens, whichever of the others fails.
    with contextlib.ExitStack() as afterwards:
        for name, path in reversed(paths.items()):
            afterwards.callback(_write, result, name, path)
        if output.json:
            print_json(result.to_dict(), stdout)
        else:
            print(result, file=stdout)
        stdout.flush()
    return 0


def _writable(typed: str, suffixes: Collection[str]) -> Path:
    if Path(typed).suffix.lower() not in suffixes:
        raise InputError(f"{typed!r} must be a file name that ends in {', '.join(suffixes)}.")
    path = storage.writable(typed)
    tempfile.TemporaryFile(dir=path.parent).close()  # permissions alone do not tell
    return path


def _write(result: Result, name: str, path: Path) -> None:
    with _writing(name, path), process.writing:
        if name == "out":
            result.save(path)
        else:
            from matplotlib.figure import Figure  # without pyplot, it needs no display

            figure = Figure(figsize=(6.4, 4.2), layout="constrained")
            result.plot(figure.subplots())
            figure.savefig(path, dpi=200)


@contextlib.contextmanager
def _writing(name: str, path: str | Path) -> Iterator[None]:
    with about(name):
        try:
            yield
        except (OSError, RuntimeError) as error:  # HDF5 reports a full disk as either
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot write {path}: {cause}. Choose another path.") from None
