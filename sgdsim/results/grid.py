"""The result of a job with a grid: the estimates of all its cells, side by side."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.results import plots, tables
from sgdsim.results.estimates import Estimate
from sgdsim.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TIMES = ("step", "horizon", "epoch")
"""Axes along which a run goes on, so that their last entry is its outcome."""

_ROWS_SHOWN = 60
_COLUMNS_SHOWN = 4
_LINES_SHOWN = 16


class Grid(Result):
    """Estimates whose first axes are the keys of the grid. What a cell lacks is NaN."""

    kind = "grid"

    def title(self) -> str:
        sizes = " x ".join(f"{len(self.labels(key))} {key}" for key in self.settings["dimensions"])
        time = next((dim for dim in self._shown()[0][1].dims if dim in TIMES), None)
        last = f"; values at the last {time}" if time else ""
        return f"Grid of {self.settings['command']}: {sizes}{last}"

    def table(self) -> tables.Table:
        shown = self._shown()
        finals = {name: self._final(estimate) for name, estimate in shown}
        first = finals[shown[0][0]]
        header = [*first.dims]
        for name, e in finals.items():
            header += [name, "exact"][: 1 + (e.exact is not None)]
        rows = []
        for at, _ in zip(np.ndindex(first.value.shape), range(_ROWS_SHOWN), strict=False):
            row = [_text(self.labels(dim)[i]) for dim, i in zip(first.dims, at, strict=True)]
            for e in finals.values():
                row.append(tables.with_error(e.value[at], e.stderr[at]))
                row += [] if e.exact is None else [tables.number(e.exact[at])]
            rows.append(row)
        notes = [f"... and {first.value.size - len(rows):,} more rows"] * (
            first.value.size > len(rows)
        )
        if lacking := int(np.sum(self.arrays["finished"].values == 0)):
            notes.append(
                f"{lacking:,} of {self.arrays['finished'].values.size:,} cells have no result."
            )
        if left_out := self.settings["left_out"]:
            notes.append(f"Only the cells' own files hold {', '.join(left_out)}.")
        return tables.Table(self.title(), header, rows, [*notes, *tables.reasons(dict(shown))])

    def labels(self, dim: str) -> NDArray[Any]:
        """The values along a dimension."""
        return self.arrays[dim].values

    def _draw(self, ax: "Axes") -> None:
        """The first estimate along the first key, with a line for each setting of the others."""
        name, estimate = self._shown()[0]
        final = self._final(estimate)
        first, *others = final.dims
        x = self.labels(first)
        order = np.argsort(x) if x.dtype.kind in "iuf" else np.arange(len(x))
        lines = {}
        for at, _ in zip(np.ndindex(final.value.shape[1:]), range(_LINES_SHOWN), strict=False):
            pairs = zip(others, at, strict=True)
            label = ", ".join(f"{dim} = {_text(self.labels(dim)[i])}" for dim, i in pairs)
            lines[label or "simulated"] = final.select((order, *at))
        ticks = x[order] if x.dtype.kind in "iuf" else [plots.literal(str(text)) for text in x]
        plots.curves(
            ax, ticks, lines, first.replace("_", " "), name.replace("_", " "), markers=True
        )
        if (count := math.prod(final.value.shape[1:])) > len(lines):
            ax.set_title(f"The first {len(lines)} of {count:,} lines", fontsize="medium")

    def _shown(self) -> list[tuple[str, Estimate]]:
        """The first estimates, as far as they have the same axes."""
        dims = next(iter(self.values())).dims
        return [pair for pair in self.items() if pair[1].dims == dims][:_COLUMNS_SHOWN]

    def _final(self, estimate: Estimate) -> Estimate:
        """A curve at each cell's own last record."""
        time = next((dim for dim in estimate.dims if f"last_{dim}" in self.arrays), None)
        if time is None:
            return estimate
        axis, shape = estimate.dims.index(time), estimate.value.shape
        index = list(np.indices(shape[:axis] + shape[axis + 1 :], sparse=True))
        last = np.searchsorted(self.labels(time), self.arrays[f"last_{time}"].values)
        index.insert(axis, last.reshape(last.shape + (1,) * (len(index) - last.ndim)))
        dims = tuple(dim for dim in estimate.dims if dim != time)
        return estimate.select(tuple(index)).replace(dims=dims)


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
