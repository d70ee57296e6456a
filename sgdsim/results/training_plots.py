"""The drawings of a `Training`, one for each of its views."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sgdsim.results import plots, training_tables
from sgdsim.results.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sgdsim.results.training import Training


def curves(ax: "Axes", result: "Training", rules: Sequence[str] | None = None) -> None:
    """The test error of some rules, by default all, over the epochs."""
    _errors(ax, result, result.epochs, result["test_accuracy"], rules or result.rules, "epoch")


def schedules(ax: "Axes", result: "Training") -> None:
    """The same, for each family's best."""
    curves(ax, result, [result.best(family) for family in result.families])


def averages(ax: "Axes", result: "Training") -> None:
    """The test error against the length of the averaged suffix."""
    tails, accuracy = result.arrays["tail"].values, result["tail_test_accuracy"]
    label = "last epochs averaged (0: the last iterate)"
    _errors(ax, result, tails, accuracy, training_tables.shown(result), label)


def shortened(ax: "Axes", result: "Training") -> None:
    """Each rule's rank in a shortened run against its rank in the full one."""
    final = training_tables.ranks(result, 1.0)
    ax.plot([1, len(final)], [1, len(final)], "k--", linewidth=0.8, label="same rank")
    for index, (name, share) in enumerate(training_tables.SHARES.items()):
        early = training_tables.ranks(result, share)
        style: Any = plots.look(index) | {"fillstyle": "none" if index else "full", "linestyle": ""}
        ax.plot(final, early, markersize=4 + 3 * index, label=f"stopped at {name}", **style)
    ax.set(xlabel="rank after the full run (1 is best)", ylabel="rank when stopped")
    ax.locator_params(integer=True)
    ax.legend(frameon=False, fontsize="small")


def step_sizes(ax: "Axes", result: "Training", rules: Sequence[str]) -> None:
    """The first seed's step size at the end of each epoch, in each layer."""
    for rule in rules:
        sizes = result.arrays["step_size"].values[result.place(rule), ..., 0]
        sizes = np.unique(sizes[:, np.isfinite(sizes).any(axis=0)], axis=1)
        thin: Any = {"linewidth": 0.7, "alpha": 0.6} if sizes.shape[1] > 1 else {}
        if lines := ax.plot(result.epochs, sizes, color=plots.colour(result.place(rule)), **thin):
            lines[0].set_label(_label(rule))
    ax.set(xlabel="epoch", ylabel="step size", yscale="log")
    ax.locator_params("x", integer=True)
    if ax.lines:
        # A layer that has stopped goes on cutting, which would squash the others.
        low, high = ax.dataLim.intervaly
        ax.set_ylim(max(low, high * 1e-6) / 2, 2 * high)
        _legend(ax, len(rules))


def _errors(
    ax: "Axes", result: "Training", x: Any, accuracy: Estimate, rules: Sequence[str], xlabel: str
) -> None:
    """With a band of one standard error: over three seeds, a 95% band would hide the curves."""
    for index, rule in enumerate(rules):
        own = accuracy.select((result.place(rule),))
        error, band, look = 100 * (1 - own.value), 100 * own.stderr, plots.look(index)
        ax.plot(x, error, label=_label(rule), markersize=3, markevery=len(x) // 25 + 1, **look)
        ax.fill_between(x, error - band, error + band, color=look["color"], alpha=0.2, linewidth=0)
    bands = " (± 1 SE)" if result.settings["seeds"] > 1 else ""
    ax.set(xlabel=xlabel, ylabel=f"test error, %{bands}")
    ax.locator_params("x", integer=True)
    _legend(ax, len(rules))


def _legend(ax: "Axes", entries: int) -> None:
    beside: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "xx-small"}
    ax.legend(frameon=False, **(beside if entries > 6 else {"fontsize": "small"}))


def _label(rule: str) -> str:
    return plots.literal(rule.replace("_", " "))
