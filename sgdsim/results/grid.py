"""The result of a job with a grid: the estimates of all its cells, side by side."""

import itertools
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

_COLUMNS_SHOWN = 4
_LINES_SHOWN = 16


class Grid(Result):
    """Estimates whose first axes are the keys of the grid. What a cell lacks is NaN."""

    kind = "grid"

    def title(self) -> str:
        sizes = " x ".join(f"{len(self.labels(key))} {key}" for key in self.settings["dimensions"])
        time = next((dim for dim in next(iter(self.values())).dims if dim in TIMES), None)
        last = f"; values at the last {time}" if time else ""
        return f"Grid of {self.settings['command']}: {sizes}{last}"

    def table(self) -> tables.Table:
        first = next(iter(self.values()))
        shown = [name for name, e in self.items() if e.dims == first.dims][:_COLUMNS_SHOWN]
        finals = {name: self._final(self[name]) for name in shown}
        axes = {dim: self.labels(dim) for dim in finals[shown[0]].dims}
        notes, finished = [], self.arrays["finished"].values
        if lacking := np.sum(finished == 0):
            notes.append(f"{lacking:,} of {finished.size:,} cells have no result.")
        if left_out := self.settings["left_out"]:
            notes.append(f"Only the cells' own files hold {', '.join(left_out)}.")
        return tables.of_cells(self.title(), axes, finals, notes)

    def labels(self, dim: str) -> NDArray[Any]:
        """The values along a dimension."""
        return self.arrays[dim].values

    def _draw(self, ax: "Axes") -> None:
        """The first estimate along the first key, with a line for each setting of the others."""
        name, estimate = next(iter(self.items()))
        final = self._final(estimate)
        first, others = final.dims[0], {dim: self.labels(dim) for dim in final.dims[1:]}
        x = self.labels(first)
        order = np.argsort(x) if x.dtype.kind in "iuf" else np.arange(len(x))
        cells = itertools.islice(np.ndindex(final.value.shape[1:]), _LINES_SHOWN)
        lines = {plots.cell_name(others, at): final.select((order, *at)) for at in cells}
        ticks = x[order] if x.dtype.kind in "iuf" else [plots.literal(str(text)) for text in x]
        plots.curves(
            ax, ticks, lines, first.replace("_", " "), name.replace("_", " "), markers=True
        )
        if (count := math.prod(final.value.shape[1:])) > len(lines):
            ax.set_title(f"The first {len(lines)} of {count:,} lines", fontsize="medium")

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
