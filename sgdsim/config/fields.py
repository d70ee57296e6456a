"""A config object as one flat table, which is how flags and job files name its settings."""

import dataclasses
import types
from collections.abc import Iterator, Mapping
from typing import Any


def kinds_of(config: type) -> dict[str, Any]:
    """The type of each setting of a config class and of the classes within it, without None."""
    named = (field for field in _leaves(config) if not field.metadata.get("positional"))
    return {field.name: required(field.type) for field in named}


def defaults_of(config: type) -> dict[str, Any]:
    """The settings that have a value even where none is given."""
    return {field.name: field.default for field in _leaves(config) if field.default is not None}


def built(config: Any, settings: Mapping[str, Any]) -> Any:
    """An object of a config class, with these settings wherever within it they belong."""
    values = {
        field.name: built(field.type, settings) if _is_group(field) else settings[field.name]
        for field in dataclasses.fields(config)
        if _is_group(field) or field.name in settings
    }
    return config(**values)


def required(kind: Any) -> Any:
    """``X`` for ``X | None``."""
    return kind.__args__[0] if isinstance(kind, types.UnionType) else kind


def _is_group(field: dataclasses.Field[Any]) -> bool:
    return dataclasses.is_dataclass(field.type)


def _leaves(config: Any) -> Iterator[dataclasses.Field[Any]]:
    for field in dataclasses.fields(config):
        yield from _leaves(field.type) if _is_group(field) else [field]
