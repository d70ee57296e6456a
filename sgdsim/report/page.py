"""The HTML page: one file, which needs no network and runs no script."""

import base64
import collections
import functools
import itertools
import struct
from collections.abc import Iterable, Mapping

import jinja2

from sgdsim.report.entry import SUFFIXES, Entry
from sgdsim.report.files import DPI
from sgdsim.report.typeset import typeset

_PIXELS_AN_INCH = 124  # on the page, so that a figure's text is about as large as a table's


def render(entries: Iterable[Entry], images: Mapping[str, bytes]) -> str:
    """The page for these entries, given each one's PNG by its stem."""
    ordered = sorted(entries, key=lambda entry: entry.place)
    return _template().render(
        groups=[(name, [*own]) for name, own in itertools.groupby(ordered, lambda e: e.group)],
        counts=collections.Counter(entry.verdict for entry in ordered),
        images={stem: _embedded(png) for stem, png in images.items()},
        suffixes=SUFFIXES,
    )


def _embedded(png: bytes) -> dict[str, object]:
    width, height = (n * _PIXELS_AN_INCH // DPI for n in struct.unpack(">II", png[16:24]))
    return {"data": base64.b64encode(png).decode(), "width": width, "height": height}


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sgdsim.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["typeset"] = typeset
    return environment.get_template("report.html")
