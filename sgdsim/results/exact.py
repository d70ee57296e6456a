"""The results of `exact_risk`, `tune` and `best_schedule`, whose numbers have no sampling error."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sgdsim.checks import Floats
from sgdsim.errors import InputError
from sgdsim.results import plots, tables
from sgdsim.results.estimates import Estimate
from sgdsim.results.kinds import problem_of
from sgdsim.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FLOOR: Any = {"color": "black", "linestyle": "-.", "linewidth": 0.8, "label": "minimax floor"}


def known(values: ArrayLike, dims: tuple[str, ...] = ()) -> Estimate:
    """Exact values in the form of an estimate."""
    value = np.asarray(values, np.float64)[()]
    return Estimate(value, np.zeros_like(value)[()], (value, value), exact=value, dims=dims)


def _run_of(settings: Mapping[str, Any]) -> str:
    average = settings.get("average")
    judged = {None: "", "last": ", last iterate"}.get(average, f", {average} average")
    return f"{problem_of(settings)}, {settings['steps']:,} steps{judged}"


def _log_y(ax: "Axes", values: Any) -> None:
    if np.any(np.isfinite(values) & (values > 0)):
        ax.set_yscale("log")


def _drawable(values: Floats) -> Floats:
    """Without what a log scale cannot show."""
    return np.where((values > 0) & (values < 1e200), values, np.nan)


class ExactRisk(Result):
    """The exact risk along a run, split into bias and variance."""

    kind = "exact_risk"

    @property
    def steps(self) -> NDArray[np.int64]:
        """The steps at which the curves are recorded."""
        return self.arrays["step"].values

    def title(self) -> str:
        return f"Exact risk: {_run_of(self.settings)}\n{self.settings['schedule']}"

    def table(self) -> tables.Table:
        parts = ("_bias", "_variance")
        shown = {k: e.replace(exact=None) for k, e in self.items() if not k.endswith(parts)}
        return tables.of_curves(self.title(), self.steps, shown)

    def plot(self, ax: "Axes | None" = None, label: str | None = None) -> "Axes":
        """Draw the risks, and return the axes.

        ``label`` names this run among others on ``ax``, and leaves out its bias and variance.
        """
        ax = plots.axes_or_new(ax)
        risks = {k: _drawable(e.value) for k, e in self.items() if k.endswith("excess_risk")}
        first, floor = plots.first_index(ax), _drawable(self["minimax_floor"].value)
        for index, (name, values) in enumerate(risks.items(), first):
            words = plots.literal(plots.curve_name(name, "excess_risk", label))
            ax.plot(self.steps, values, color=plots.colour(index), label=words, gid=plots.SERIES)
        ax.plot(self.steps, floor, **_FLOOR)
        ax.set(xscale="log", xlabel="step", ylabel="excess risk")
        _log_y(ax, np.array([*risks.values(), floor]))
        ax.autoscale(axis="y")
        if label is None:
            # The bias falls without end, and must not set the scale.
            low, _ = ax.set_ylim(ax.get_ylim())
            for name, style in ("bias", "--"), ("variance", ":"):
                part = self[name].value.clip(low / 10, 1e200)
                words = f"its {name}" if len(risks) == 1 else f"last iterate's {name}"
                ax.plot(self.steps, part, style, color=plots.colour(first), label=words, lw=1)
        plots.legend(ax)
        plots.plain_ticks(ax)
        return ax


class _Chosen(Result):
    """A result that ends in a schedule."""

    _schedule: Callable[[Any], Any] | None = None
    _rebuild = "family(**result.best)"

    def holding(self, schedule: Callable[[Any], Any]) -> Self:
        """This result, which now has its schedule."""
        self._schedule = schedule
        return self

    @property
    def schedule(self) -> Callable[[Any], Any]:
        """The best schedule, for optax or `simulate`."""
        if self._schedule is None:
            raise InputError(f"A file holds no code. Make the schedule with {self._rebuild}.")
        return self._schedule


class Tuning(_Chosen):
    """The final risk over a grid of schedules, which is infinite on the cells that diverge."""

    kind = "tune"

    @property
    def best(self) -> dict[str, float]:
        """The numbers of the best schedule."""
        return dict(self.settings["best"])

    @property
    def risk(self) -> float:
        """The final excess risk of the best schedule."""
        return self.settings["risk"]

    def title(self) -> str:
        best = ", ".join(f"{name} = {value:.6g}" for name, value in self.best.items())
        refined = ", refined off the grid" if self.settings["refined"] else ""
        return f"Tuning: {_run_of(self.settings)}\nRisk {self.risk:.6g} at {best}{refined}"

    def table(self) -> tables.Table:
        risks, names = self["excess_risk"].value, self["excess_risk"].dims
        rows = []
        for rank, cell in enumerate(np.argsort(risks, axis=None, kind="stable")[:10], 1):
            place = np.unravel_index(cell, risks.shape)
            numbers = [self.arrays[name].values[i] for name, i in zip(names, place, strict=True)]
            rows.append([str(rank), *map(tables.number, [*numbers, risks[place]])])
        note = (
            f"{risks.size:,} cells, of which {np.isinf(risks).sum():,} overflowed. "
            f"The minimax floor is {self.settings['minimax_floor']:.6g}."
        )
        return tables.Table(self.title(), ["rank", *names, "excess_risk"], rows, [note])

    def _draw(self, ax: "Axes") -> None:
        """The risk along the longest axis, for each value of the shortest, at the best others."""
        risks, names = self["excess_risk"].value, self["excess_risk"].dims
        along, *others = np.argsort([-n for n in risks.shape], kind="stable")
        across = [axis for axis in others if 1 < risks.shape[axis] <= len(plots.COLOURS)][-1:]
        ordered = np.moveaxis(risks, [along, *across], range(1 + len(across)))
        lines = ordered.min(axis=tuple(range(1 + len(across), risks.ndim)))
        x = self.arrays[names[along]].values
        order = np.argsort(x)
        for index, line in enumerate(_drawable(lines.reshape(len(x), -1)).T):
            label = [f"{names[a]} = {self.arrays[names[a]].values[index]:g}" for a in across]
            name, look = plots.literal("".join(label)) or "grid", plots.look(index)
            ax.plot(x[order], line[order], label=name, linewidth=1, markersize=3.5, **look)
        ax.plot(self.best[names[along]], self.risk, "k*", markersize=9, label="best")
        if floor := self.settings["minimax_floor"]:
            ax.axhline(floor, **_FLOOR)
        if x.min() >= 0 and x.max() > 10 * (least := x[x > 0].min(initial=np.inf)):
            if x.min():
                ax.set(xscale="log", xlim=(least / 1.3, x.max() * 1.3))
            else:
                ax.set_xscale("symlog", linthresh=least)
                ax.set_xlim(-least / 3, x.max() * 1.3)
        _log_y(ax, _drawable(lines))
        if self.risk and ax.get_ylim()[1] > 1e6 * self.risk:  # unstable cells would squash the rest
            ax.set_ylim(min(self.risk, floor or self.risk) / 2, 1e6 * self.risk)
        ax.set(xlabel=names[along], ylabel="final excess risk")
        plots.legend(ax)


class BestSchedule(_Chosen):
    """The step sizes that minimise the final risk."""

    kind = "best_schedule"
    _rebuild = "sgdsim.schedules.tabulated(result.step_sizes)"

    @property
    def step_sizes(self) -> Floats:
        """gamma_1, ..., gamma_N."""
        return self.arrays["step_sizes"].values

    @property
    def risk(self) -> float:
        """The final excess risk under them."""
        return float(self["excess_risk"].value)

    def title(self) -> str:
        floor = self["minimax_floor"].value
        ratio = f", {self.risk / floor:.4g} times the minimax floor" if floor else ""
        return f"Best schedule: {_run_of(self.settings)}\nRisk {self.risk:.6g}{ratio}"

    def table(self) -> tables.Table:
        n = len(self.step_sizes)
        steps = np.unique(np.append(np.geomspace(1, n, 7), np.linspace(1, n, 7)).round())
        rows = [[f"{k:,}", tables.number(self.step_sizes[k - 1])] for k in steps.astype(int)]
        return tables.Table(self.title(), ["step", "step_size"], rows)

    def _draw(self, ax: "Axes") -> None:
        steps = np.arange(1, len(self.step_sizes) + 1)
        ax.plot(steps, self.step_sizes, color=plots.colour(0), linewidth=1.5)
        ax.set(xlabel="step", ylabel="step size")
        _log_y(ax, self.step_sizes)
        ax.set_title(f"Best schedule: final risk {self.risk:.3g}", fontsize="medium")
