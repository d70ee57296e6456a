"""The result of `compare`."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sgdsim import checks
from sgdsim.checks import Floats
from sgdsim.results import comparison_tables, estimates, plots, tables
from sgdsim.results.estimates import Estimate
from sgdsim.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Result):
    """Estimates with the axes "rule" and, for risks and ratios, "horizon". A suite adds "problem".

    - "last_risk", "tail_risk": of the last iterate, and of the mean of the latest iterates.
    - "last_ratio", "tail_ratio": those over the baseline's, on paired chains. Below 1 is better.
    - "last_held_out_loss", "tail_held_out_loss": their mean loss on held-out rows, without the
      penalties. Present if some problem has such rows, and NaN for the others.
    - "last_geometric_mean", "tail_geometric_mean": of a suite's ratios, with an interval that takes
      the problems for a sample. `arrays` has "last_median", "last_worst", "last_worst_problem"
      (an index into `problems`), and the same for "tail".
    - "cuts": how many a chain made, in all its layers. NaN, like the next two, for a rule that has
      no stages.
    - "never_fired": the share of chains with no cut.
    - "froze": the share whose step size ended below the first one over 10 ``steps``, so that a
      whole run at that size would move less than a tenth of the first step.
    - "diverged": the share whose iterate overflowed, or whose risk ended above 10^12 times the
      risk after one step. Such a rule gets no risk, since a mean over survivors would mislead.
    - "false_alarm", "false_cuts": the share of chains that cut on a pure random walk of the same
      dimension, and their mean number of cuts. The walk has ``settings["walk_steps"]`` steps.

    ``arrays["stages"]`` is a histogram of stage length over the mixing time at that stage's step
    size. It is empty where the problem does not know its mixing time, and for a rule with several
    step sizes.
    """

    kind = "comparison"

    @property
    def rules(self) -> list[str]:
        """The rules' names, in the order of their axis."""
        return self.arrays["rule"].values.tolist()

    @property
    def problems(self) -> list[str]:
        """The problems' names, in the order of their axis if there is one."""
        return list(self.settings["tasks"])

    @property
    def horizons(self) -> NDArray[np.int64]:
        """The gradient evaluations at which the rules are scored."""
        return self.arrays["horizon"].values

    @property
    def is_suite(self) -> bool:
        """Whether the estimates have an axis of problems."""
        return "problem" in self.arrays

    def of(self, rule: str) -> dict[str, Estimate]:
        """Every estimate for one rule."""
        place = self.rules.index(checks.choice("rule", rule, self.rules))
        found = {}
        for name, e in self.items():
            own = e.select((*[slice(None)] * e.dims.index("rule"), place))
            reason = own.reason if np.isnan(own.stderr).any() else None
            found[name] = own.replace(dims=tuple(d for d in e.dims if d != "rule"), reason=reason)
        return found

    def stage_quantiles(self) -> Floats:
        """The 5, 25, 50, 75 and 95% quantiles of stage length over mixing time, for each rule.

        All chains' stages are pooled, and in a suite all problems'. Values are good to 12%.
        """
        centres = self.arrays["stage_ratio"].values
        counts = self.arrays["stages"].values.reshape(-1, len(self.rules), len(centres)).sum(axis=0)
        below = counts.cumsum(axis=-1)
        found = [centres[(below >= q * below[:, -1:]).argmax(axis=-1)] for q in estimates.QUANTILES]
        return np.where(below[:, -1] > 0, found, np.nan).T

    def labels(self) -> list[str]:
        """The rules' names, with a star on those that know the horizon."""
        return [rule + "*" * (rule in self.settings["knows_horizon"]) for rule in self.rules]

    def title(self) -> str:
        settings, first = self.settings, self.settings["tasks"][self.problems[0]]
        where = f"{len(self.problems)} problems"
        if not self.is_suite:
            where = f"first step size {first['step_size']:.4g}"
        momentum = f", momentum {settings['momentum']:g}" if settings["momentum"] else ""
        size = "{chains:,} chains of {steps:,} gradient evaluations, seed {seed}".format(**settings)
        return f"Comparison: {settings['problem']['name']}, {where}{momentum}\n{size}"

    def table(self) -> tables.Table:
        return comparison_tables.of(self)

    def plot_cuts(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the `stage_quantiles` as boxes. Left of 1, a rule cut before its chain had mixed."""
        ax = plots.axes_or_new(ax)
        quantiles = self.stage_quantiles()
        shown = np.flatnonzero(np.isfinite(quantiles[:, 0]))
        (low, left, median, right, high), rows = quantiles[shown].T, np.arange(len(shown))
        ax.hlines(rows, low, high, plots.colour(0), linewidth=1)
        ax.hlines(rows, left, right, plots.colour(0), linewidth=6)
        ax.plot(median, rows, "|", color=plots.colour(1), markersize=11, markeredgewidth=2)
        ax.axvline(1, color="black", linewidth=0.8)
        self._label(ax, shown, "stage length / mixing time (5, 25, 50, 75, 95%)")
        plots.plain_ticks(ax)
        return ax

    def _draw(self, ax: "Axes") -> None:
        """Each rule's final risk with its interval, or on a suite its ratio to the baseline."""
        rows, kind = np.arange(len(self.rules)), "geometric_mean" if self.is_suite else "risk"
        for i, (score, label) in enumerate((("last", "last iterate"), ("tail", "tail average"))):
            final = self[f"{score}_{kind}"].select((..., -1))
            height, colour = rows + 0.3 * i - 0.15, plots.colour(i)
            if self.is_suite:
                each = self[f"{score}_ratio"].value[..., -1]
                ax.plot(each.T, height, "|", color=colour, alpha=0.6, markersize=6)
            low, high = final.interval
            ax.hlines(height, np.where(low > 0, low, final.value), high, colour, linewidth=1.5)
            ax.plot(final.value, height, "os"[i], color=colour, markersize=4, label=label)
        lost, last = comparison_tables.diverged(self), self[f"last_{kind}"].value[:, -1]
        for row in np.flatnonzero(lost | np.isnan(last)).tolist():
            place, why = ax.get_yaxis_transform(), "diverged" if lost[row] else "no estimate"
            ax.text(0.99, row, why, transform=place, ha="right", va="center", size="small")
        what = comparison_tables.risk_name(self)
        if self.is_suite:
            ax.axvline(1, color="black", linewidth=0.8)
            what = f"risk over {self.settings['baseline']}'s"
        positive = self.is_suite or bool(np.any(last > 0))
        self._label(ax, rows, f"{what} after {self.horizons[-1]:,} gradients", positive)
        ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))

    def _label(self, ax: "Axes", shown: Any, xlabel: str, logarithmic: bool = True) -> None:
        names = [plots.literal(self.labels()[i]) for i in shown]
        ax.set_yticks(range(len(names)), names, fontsize="small")
        ax.set(xscale="log" if logarithmic else "linear", xlabel=plots.literal(xlabel))
        ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
        ax.grid(axis="y", linewidth=0.3)
