"""Print, save and draw a result."""

import contextlib
import functools
import json
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

from sgdsim.cli import process
from sgdsim.cli.messages import about, renamed
from sgdsim.config import StudyConfig
from sgdsim.errors import InputError
from sgdsim.results import Result, storage

Config = TypeVar("Config", bound=StudyConfig)

_SUFFIXES = {
    "out": (".nc", ".nc4", ".h5"),
    "plot": (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps"),
}


def print_json(value: Any, stdout: TextIO) -> None:
    """Print strict JSON."""
    print(json.dumps(value, indent=2, allow_nan=False), file=stdout)


def reported(study: Callable[[Config], Result]) -> Callable[[Config, TextIO], int]:
    """Make a command of a study, with ``--json``, ``--out`` and ``--plot``."""

    @functools.wraps(study)
    def command(config: Config, stdout: TextIO) -> int:
        paths = {}
        for name, suffixes in _SUFFIXES.items():
            if typed := getattr(config.output, name):
                with _writing(name, typed):
                    paths[name] = _writable(typed, suffixes)
        # Least squares takes --hessian, but the library calls that matrix feature_cov.
        with renamed(feature_cov="hessian" if config.problem.hessian else "feature_cov"):
            result = study(config)
        # Each of the three happens, whichever of the others fails.
        with contextlib.ExitStack() as afterwards:
            for name, path in reversed(paths.items()):
                afterwards.callback(_write, result, name, path)
            if config.output.json:
                print_json(result.to_dict(), stdout)
            else:
                print(result, file=stdout)
            stdout.flush()
        return 0

    return command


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
