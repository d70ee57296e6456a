"""Print, save and draw a result."""

import contextlib
import json
import tempfile
from collections.abc import Callable, Iterator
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
    paths = {
        name: _writable(name, typed, name) for name in _SUFFIXES if (typed := getattr(output, name))
    }
    result = make()
    # Each of the three happens, whichever of the others fails.
    with contextlib.ExitStack() as afterwards:
        for name, path in reversed(paths.items()):
            afterwards.callback(_write, result, name, path, name)
        print_result(result, output.json, stdout)
    return 0


def print_result(result: Result, as_json: bool, stdout: TextIO) -> None:
    """Print the table, or JSON."""
    if as_json:
        print_json(result.to_dict(), stdout)
    else:
        print(result, file=stdout)
    stdout.flush()


def draw(result: Result, typed: str, flag: str) -> Path:
    """Draw a result in the file that a flag names."""
    path = _writable("plot", typed, flag)
    _write(result, "plot", path, flag)
    return path


def _writable(name: str, typed: str, flag: str) -> Path:
    with _writing(flag, typed):
        if Path(typed).suffix.lower() not in _SUFFIXES[name]:
            endings = ", ".join(_SUFFIXES[name])
            raise InputError(f"{typed!r} must be a file name that ends in {endings}.")
        path = storage.writable(typed)
        tempfile.TemporaryFile(dir=path.parent).close()  # permissions alone do not tell
    return path


def _write(result: Result, name: str, path: Path, flag: str) -> None:
    with _writing(flag, path), process.writing:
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
        except OSError as error:
            cause = error.strerror or error
            raise InputError(f"Cannot write {path}: {cause}. Choose another path.") from None
