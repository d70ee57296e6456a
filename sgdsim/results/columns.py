"""What a result says of the data file behind it: the label, and what became of other columns."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_SHOWN = 12


def accounts(settings: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """The `Data.columns` of each problem in these settings that was read from a file."""
    yield from settings.get("columns_of_cells", ())
    if "columns" in settings:
        yield settings["columns"]
    for inner in (settings.get("problem"), *settings.get("tasks", {}).values()):
        if isinstance(inner, Mapping):
            yield from accounts(inner)


def lines(settings: Mapping[str, Any]) -> list[str]:
    """A line for each distinct reading of a file."""
    return list(dict.fromkeys(map(_line, accounts(settings))))


def _line(account: Mapping[str, Any]) -> str:
    positive, dropped = account["positive"], account["dropped_rows"]
    shown = f"{positive:g}" if isinstance(positive, float) else repr(positive)
    parts = [f"Label: {_titles([account['label']])}" + f" (+1 is {shown})" * (positive is not None)]
    for key in ("left_out", "encoded", "filled"):
        if account[key]:
            parts.append(f"{key.replace('_', ' ')}: {_titles(account[key])}")
    if dropped:
        parts.append(f"rows dropped for missing values: {dropped:,}")
    return "; ".join(parts)


def _titles(columns: Iterable[str | int]) -> str:
    # JSON makes text of a number that is a key.
    titles = [f"column {x}" if str(x).isdecimal() else repr(x) for x in columns]
    more = f" and {len(titles) - _SHOWN:,} more" if len(titles) > _SHOWN else ""
    return ", ".join(titles[:_SHOWN]) + more
