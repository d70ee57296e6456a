"""What the report says of one statement."""

import dataclasses
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from sgdsim.results import storage
from sgdsim.results.tables import Table

PAGE = "report.html"
SUFFIXES = (".png", ".pdf", ".csv")
HOLDS, FAILS, NOT_SEEN, NOT_RUN = "holds", "fails", "not seen", "not run"


def stem_of(name: str) -> str:
    """A name that is safe for a file and for a link."""
    return re.sub(r"[^\w-]", "_", name)


def command_line(*words: str, **flags: object) -> str:
    """An sgdsim command in which every value stays one word, whatever it holds."""
    parts = ["sgdsim", *map(shlex.quote, words)]
    for name, value in flags.items():
        flag, text = "--" + name.replace("_", "-"), str(value)
        if value is True:
            parts.append(flag)
        elif value is not None and value is not False:
            parts.append(flag + ("=" if text.startswith("-") else " ") + shlex.quote(text))
    return " ".join(parts)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """A statement with its verdict. The statement and the notes are in `notation`."""

    stem: str
    """The name of its files, which no other entry has."""
    place: int
    """Entries are shown in this order."""
    group: str
    title: str
    statement: str
    verdict: str
    command: str
    """What repeats it or, if it is not run, what makes it."""
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
    full: bool = False
    """Whether it comes from a long run, which a quick one must not replace."""
    versions: Mapping[str, str] = dataclasses.field(default_factory=storage.versions)

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Entry":
        """The reverse of `dataclasses.asdict`."""
        own = {"stem": stem_of(fields["stem"]), "tables": [Table(**t) for t in fields["tables"]]}
        return cls(**{**fields, **own})
