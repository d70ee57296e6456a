"""Folders that one run writes at a time, and files that appear whole or not at all."""

import contextlib
import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sgdsim.errors import InputError

LOCK = ".lock"

_PARTIAL = ".partial"


def expanded(path: str | os.PathLike[str]) -> Path:
    """A user's path with ``~`` expanded. `Path.expanduser` would fail on an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it, and clear away what a killed run left half written."""
    with lock(folder / LOCK):
        clear_partial(folder)
        yield


@contextlib.contextmanager
def lock(path: Path, seconds: float = 0) -> Iterator[None]:
    """Hold a lock, after a wait of up to ``seconds``. It is freed however the process ends."""
    import filelock

    # A soft lock is a mere file, which would outlive a crash and keep every later run out.
    held = filelock.FileLock(path, seconds, thread_local=False, fallback_to_soft=False)
    folder = path.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it to end, or choose another folder."
        ) from None
    except OSError as error:
        lockless = error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
        cause = "its file system has no flock" if lockless else error.strerror or error
        raise InputError(f"Cannot use the folder {folder}: {cause}. Choose another.") from None
    try:
        yield
    finally:
        held.release()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Within this block, a failure to write a run's work is an error that gives the remedy."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise InputError(
            f"Cannot write {path}: {cause}. What was saved before is intact. Make room there, and "
            "run the same command again."
        ) from None


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write a file or a folder to, which takes the name ``target`` once it is on disk."""
    partial = _hidden(target)
    try:
        yield partial
        for path in (*partial.rglob("*"), partial):
            _flush(path)
        partial.replace(target)
        _flush(target.parent)
    finally:
        _remove(partial)


def clear_partial(folder: Path) -> None:
    """Delete what a run that was killed had begun to write here."""
    for leftover in folder.glob(f".{'[0-9a-f]' * 16}{_PARTIAL}"):
        _remove(leftover)


def write_json(path: Path, value: Any) -> None:
    """Write the whole file, or leave what was there."""
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file that `write_json` wrote."""
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}. Restore it, or start anew.") from None


def copy(source: Path, target: Path) -> None:
    """Replace ``target`` by a file or a folder, without hidden files, and whole or not at all."""

    def link(old: str | Path, new: str | Path) -> None:
        """These files are replaced and never changed, so two folders can share them."""
        try:
            os.link(old, new)
        except OSError:
            shutil.copyfile(old, new)

    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as partial:
        if source.is_dir():
            shutil.copytree(
                source, partial, ignore=shutil.ignore_patterns(".*"), copy_function=link
            )
            discard(target)
        else:
            link(source, partial)


def discard(path: Path) -> None:
    """Delete a file or a folder, if it is there. A kill leaves no half of it under its name."""
    with contextlib.suppress(FileNotFoundError):
        _remove(path.replace(_hidden(path)))


def difference(there: Any, here: Any, key: str = "") -> str | None:
    """In words, the first key at which two JSON values differ. A missing key counts as None."""
    if isinstance(there, Mapping) and isinstance(here, Mapping):
        found = (
            difference(there.get(name), here.get(name), f"{key}.{name}" if key else name)
            for name in {**here, **there}
        )
        return next(filter(None, found), None)
    # NaN is equal to itself only as text.
    if there == here or repr(there) == repr(here):
        return None
    return f"{key} is {_shown(there)} there and {_shown(here)} here"


def _shown(value: Any) -> str:
    return "not given" if value is None else repr(value)[:200]


def _hidden(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}{_PARTIAL}")


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    if path.is_dir() and os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
