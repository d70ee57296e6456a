"""What problems, schedules and optimizers share: names, given flags and users' files."""

import dataclasses
import inspect
import runpy
import traceback
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from sgdsim import checks, folders
from sgdsim.engine import placement
from sgdsim.errors import InputError
from sgdsim.recipes import imports
from sgdsim.recipes.messages import about, flag


def given(config: Any) -> dict[str, Any]:
    """The fields of a config object that are neither None nor a switch left off."""
    values = {f.name: getattr(config, f.name) for f in dataclasses.fields(config)}
    return present(**{name: value for name, value in values.items() if value is not False})


def present(**values: Any) -> dict[str, Any]:
    """The arguments that are not None, so that the library's defaults hold for the others."""
    return {name: value for name, value in values.items() if value is not None}


def python_name(typed: str) -> str:
    """A name as Python spells it."""
    return typed.lower().replace("-", "_")


def chosen(name: str, typed: str, options: Collection[str]) -> str:
    """One of ``options``, in either spelling."""
    return checks.choice(name, typed.lower().replace("_", "-"), options)


def chosen_name(name: str, typed: str, options: Iterable[str]) -> str:
    """`chosen`, for options that are Python's names. A refusal spells them with hyphens."""
    return python_name(chosen(name, typed, [option.replace("_", "-") for option in options]))


def refuse_unused(names: Iterable[str], taken: Collection[str], user: str) -> None:
    """Refuse the flags that ``user`` would ignore."""
    if unused := [flag(name) for name in names if name not in taken]:
        others = f" It takes {', '.join(map(flag, taken))}." if taken else ""
        raise InputError(f"{user} does not use {', '.join(unused)}; leave that out.{others}")


def is_file(typed: str) -> bool:
    """Whether a value is meant as ``file.py:name``."""
    return ":" in typed or typed.lower().endswith(".py")


def from_file(name: str, typed: str, wanted: str, fits: Callable[[Any], bool]) -> Any:
    """The object at ``file.py:name``, or what it returns if it takes no arguments."""
    file, _, attribute = typed.rpartition(":")
    with about(name):
        if not file or not attribute.isidentifier():
            raise InputError(f"{typed!r} needs the form file.py:name, where name is {wanted}.")
        path = folders.expanded(file)
        if not path.is_file():
            raise InputError(f"there is no file {path}. Check the path.")
        found = imports.once((path.resolve(), attribute), lambda: _loaded(path, attribute))
        if not fits(found):
            raise InputError(
                f"{typed} must be {wanted}, or a function with no arguments that returns one; "
                f"got {type(found).__name__}."
            )
        return found


def can_call(function: Any, *arguments: Any) -> bool:
    """Whether ``function`` accepts these arguments."""
    try:
        inspect.signature(function).bind(*arguments)
    except (TypeError, ValueError):
        return False
    return True


def _loaded(path: Path, attribute: str) -> Any:
    with imports.beside(path):
        names = _blaming(path, lambda: runpy.run_path(str(path)))
        if attribute not in names:
            public = ", ".join(key for key in names if not key.startswith("_")) or "nothing"
            raise InputError(f"{path} has no {attribute!r}. It defines {public}.")
        found = names[attribute]
        return _blaming(path, found) if callable(found) and can_call(found) else found


def _blaming(path: Path, run: Callable[[], Any]) -> Any:
    try:
        with placement.using(None):  # a study that the file runs is no part of a job
            return run()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}," if lines else str(path)
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{place} failed with {type(error).__name__}: {cause}") from None
