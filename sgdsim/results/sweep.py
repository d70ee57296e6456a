"""The result of `sweep`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sgdsim import checks
from sgdsim.errors import InputError
from sgdsim.results import plots, tables
from sgdsim.results.kinds import size_of
from sgdsim.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Sweep(Result):
    """Curves for each cell of a grid. Their axes are the swept dimensions and then "step"."""

    kind = "sweep"

    @property
    def steps(self) -> NDArray[np.int64]:
        """The steps at which the curves are recorded."""
        return self.arrays["step"].values

    @property
    def grids(self) -> dict[str, NDArray[Any]]:
        """The values of each dimension."""
        return {name: self.arrays[name].values for name in self.settings["dimensions"]}

    @property
    def diverged(self) -> NDArray[np.bool_]:
        """For each cell, whether a chain diverged or the step size is known to be unstable."""
        return self.arrays["diverged"].values.astype(bool)

    def best(self, name: str | None = None) -> dict[str, Any]:
        """The settings with the least final value of a curve, by default the last iterate's."""
        name = checks.choice("name", name or self.settings["risk"], self._numeric())
        final = self[name].value[..., -1]
        if np.isnan(final).all():
            raise InputError(f"No cell has an estimate of {name}. {self[name].reason}")
        place = np.unravel_index(np.nanargmin(final), final.shape)
        return {k: v.tolist()[i] for (k, v), i in zip(self.grids.items(), place, strict=True)}

    def title(self) -> str:
        grid = " x ".join(f"{len(values)} {name}" for name, values in self.grids.items())
        problem = self.settings["problem"]["name"]
        return f"Sweep: {problem}, {grid}; values at the last step\n{size_of(self.settings)}"

    def table(self) -> tables.Table:
        shown = [name for name in self._numeric() if name != "step_size_in_force"]
        finals = {name: self[name].select((..., -1)) for name in shown}
        return tables.of_cells(self.title(), self.grids, finals, diverged=self.diverged)

    def _draw(self, ax: "Axes") -> None:
        """The final risk along the first dimension, with a line for each setting of the others."""
        (name, x), *others = self.grids.items()
        risk, order = self[self.settings["risk"]], np.argsort(x, kind="stable")
        lines = {}
        for cell in np.ndindex(self.diverged.shape[1:]):
            line = risk.select((order, *cell, -1))
            if line.exact is not None:  # an unstable cell's exact risk would squash the rest
                lost = self.diverged[(order, *cell)]
                line = line.replace(exact=np.where(lost, np.nan, line.exact))
            lines[plots.cell_name(dict(others), cell)] = line
        ylabel = f"final {self.settings['risk']}".replace("_", " ")
        plots.curves(ax, x[order], lines, name.replace("_", " "), ylabel, markers=True)

    def _numeric(self) -> list[str]:
        """The curves that have one number for each cell and step."""
        return [name for name, e in self.items() if e.dims[-1] == "step"]
