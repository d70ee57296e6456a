"""A figure as PNG and PDF at a paper's column width, with its numbers as CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from sgdsim.results import spreadsheet

COLUMN = 3.4
"""In inches."""
DPI = 180

STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 7.5,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "mathtext.fontset": "dejavusans",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


def files_of(
    draw: Callable[[Figure], object], header: Sequence[str], rows: Iterable[Sequence[Any]]
) -> dict[str, bytes]:
    """The bytes of each file by its suffix. ``draw`` fills a new figure, and sets its size."""
    png, pdf = io.BytesIO(), io.BytesIO()
    # The user's own style neither shows in the files nor changes.
    with style.context(["default", STYLE]):
        figure = Figure(layout="constrained")
        draw(figure)
        figure.savefig(png, format="png", dpi=DPI)
        figure.set_layout_engine("none")  # the layout is the slow part, and is done
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return {".png": png.getvalue(), ".pdf": pdf.getvalue(), ".csv": _csv(header, rows)}


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([*map(spreadsheet.field, row)] for row in rows)])
    return text.getvalue().encode()
