"""Flags as people type them: ``1e6`` for a count, ``0.1,0.2`` for a list, ``-1,2`` for a point."""

import decimal
import difflib
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sgdsim.errors import InputError
from sgdsim.recipes.messages import flag

_NUMERIC = re.compile(r"([-+\d.,;\[\]() ]|(?<=[\d.])[eE]|inf)+")


def canonical(
    command: str, kinds: dict[str, Any], words: list[str], takes_names: bool, paths: bool = False
) -> list[str]:
    """``words`` as tyro reads them, given the type of each flag. ``paths`` are never split."""
    names: list[str] = []
    given: dict[str, list[str]] = {}
    for typed, values in _grouped(words):
        if typed:
            name = _known(command, typed, kinds)
            if name in given:
                raise InputError(f"{typed} is given twice. Give it once, and a list as a,b.")
            used = _taken(kinds[name], values)
            if kinds[name] == tuple[Path, ...] and values:  # a name may hold spaces and commas
                given[name] = [flag(name), *(re.sub("^-", "./-", value) for value in values)]
            else:
                given[name] = _spelt(flag(name), kinds[name], " ".join(values[:used]))
            values = values[used:]
        if values and not takes_names:
            after = f" after {typed}" if typed else ""
            raise InputError(f"{values[0]!r}{after} belongs to no flag. See {_help(command)}.")
        names += [re.sub("^-", "./-", v) for v in values] if paths else _items(" ".join(values))
    return names + [word for spelt in given.values() for word in spelt]


def only(words: tuple[str, ...], wanted: str) -> str:
    """The single word that a command takes without a flag."""
    if len(words) != 1:
        raise InputError(f"Give {wanted}; got {', '.join(map(repr, words)) or 'none'}.")
    return words[0]


def _grouped(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Each flag with the words after it, beginning with those before any flag."""
    typed = ""
    values: list[str] = []
    for word in words:
        if re.match(r"--|-(?!inf)[a-zA-Z]", word):
            yield typed, values
            typed, *values = word.split("=", 1)
        else:
            values.append(word)
    yield typed, values


def _known(command: str, typed: str, kinds: dict[str, Any]) -> str:
    name = typed.removeprefix("--").replace("-", "_")
    if name in kinds:
        return name
    near = difflib.get_close_matches(name, kinds, n=1)
    hint = f"Did you mean {flag(near[0])}?" if near else f"See {_help(command)}."
    raise InputError(f"{command} has no flag {typed}. {hint}")


def _help(command: str) -> str:
    return f"sgdsim {command} --help"


def _taken(kind: Any, values: list[str]) -> int:
    """How many of the words after a flag are its value."""
    if kind is bool:
        return 0
    if typing.get_origin(kind) is tuple:
        return len(values)
    numeric = next((i for i, v in enumerate(values) if not _NUMERIC.fullmatch(v)), len(values))
    return max(numeric, 1)


def _spelt(typed: str, kind: Any, value: str) -> list[str]:
    """A flag and its value, as tyro reads them."""
    if kind is bool:
        return [typed]
    if not _items(value):
        raise InputError(f"{typed} needs a value.")
    if typing.get_origin(kind) is tuple:
        return [typed, *(_scalar(typed, kind.__args__[0], item) for item in _items(value))]
    return [f"{typed}={_scalar(typed, kind, value)}"]


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,;\[\]()]+", text)


def _scalar(typed: str, kind: type, text: str) -> str:
    if kind is str:
        return text
    grouped = kind is int and re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text)
    try:
        # Decimal keeps every digit of a long seed.
        number = decimal.Decimal(text.replace(",", "") if grouped else text)
        if kind is float:
            return repr(float(number))
        if number == number.to_integral_value() and number.adjusted() < 100:
            return str(int(number))
    except (ArithmeticError, ValueError):
        pass
    wanted = "one whole number, such as 1000 or 1e6" if kind is int else "one number, such as 0.5"
    raise InputError(f"{typed} must be {wanted}; got {text!r}.")
