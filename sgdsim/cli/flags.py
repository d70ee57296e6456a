"""From a command line to a config object, and to its help."""

import dataclasses
import typing
from typing import Annotated, Any

from sgdsim.cli.commands import Command
from sgdsim.cli.words import canonical
from sgdsim.config.fields import kinds_of, required

HELP = ("-h", "--help")

_METAVARS = {int: "N", float: "X", str: "TEXT", bool: None}


def parse(command: Command, words: list[str]) -> Any:
    """The command's config, or None once its help is printed."""
    import tyro
    from tyro import conf

    marks = {mark for field in dataclasses.fields(command.config) for mark in field.metadata}
    bare, kinds = ("positional" in marks, "paths" in marks), kinds_of(command.config)
    asks_help = any(word in HELP for word in words)
    try:
        parsed: Any = tyro.cli(
            _annotated(command.config),
            prog=f"sgdsim {command.name}",
            description=f"{command.summary}\n\nExample:\nsgdsim {command.name} {command.example}",
            args=["--help"] if asks_help else canonical(command.name, kinds, words, *bare),
            config=(conf.OmitArgPrefixes, conf.FlagCreatePairsOff, conf.DisallowNone),
        )
    except SystemExit as stop:
        if stop.code:
            raise
        return None
    return _plain(command.config, parsed)


def _annotated(config: type) -> type:
    """A subclass with tyro's marks for the help, so that the config classes need no tyro."""
    from tyro import conf

    fields: list[Any] = []
    for field in dataclasses.fields(config):
        kind: Any = field.type
        if dataclasses.is_dataclass(kind):
            group = _annotated(typing.cast(type, kind))
            fields.append((field.name, group, dataclasses.field(default_factory=group)))
            continue
        bare = field.metadata.get("positional")
        hint = f"(default: {field.default})" if field.default or field.default == 0 else ""
        metavar = _METAVARS.get(required(kind), "A,B,...")
        metavar = field.metadata.get("paths", "[NAME ...]") if bare else metavar
        mark = conf.arg(metavar=metavar, help_behavior_hint="" if kind is bool else hint)
        kind = Annotated[kind, conf.Positional] if bare else kind
        fields.append((field.name, Annotated[kind, mark], dataclasses.field(default=field.default)))
    members = {"__doc__": config.__doc__}
    return dataclasses.make_dataclass(
        config.__name__, fields, bases=(config,), namespace=members, frozen=True, kw_only=True
    )


def _plain(config: Any, parsed: Any) -> Any:
    """``parsed`` in the config classes themselves."""
    if not dataclasses.is_dataclass(config):
        return parsed
    values = {f.name: _plain(f.type, getattr(parsed, f.name)) for f in dataclasses.fields(config)}
    return typing.cast(type, config)(**values)
