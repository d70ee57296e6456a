"""Drawings on matplotlib axes. They change no global style."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sgdsim.checks import Floats
from sgdsim.results.estimates import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#000000")


def axes_or_new(ax: "Axes | None") -> "Axes":
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.2, 3.6), layout="constrained")[1]


def colour(index: int) -> str:
    """The colour of a plot's ``index``-th series."""
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def cloud(ax: "Axes", draws: Floats) -> None:
    """The first two coordinates of up to 5,000 draws, or a histogram if there is only one."""
    if draws.shape[1] == 1:
        _histogram(ax, draws[:, 0], r"$\theta$")
        return
    ax.plot(*draws[:5000, :2].T, ".", color=colour(0), alpha=0.35, markersize=4, markeredgewidth=0)
    ax.set(xlabel=r"$\theta_1$", ylabel=r"$\theta_2$")
    ax.set_aspect("equal", adjustable="datalim")


def signs(ax: "Axes", statistic: Floats, probability: Estimate) -> None:
    """The law of S_n, split at zero."""
    edges, bars = _histogram(ax, statistic, "$S_n$")
    for left, bar in zip(edges, bars, strict=False):
        bar.set_facecolor(colour(int(left < 0)))
    ax.axvline(0, color="black", linewidth=0.8)
    exact = "" if probability.exact is None else f" (exact {probability.exact:.3f})"
    ax.set_title(rf"$P(S_n \leq 0)$ = {probability.value:.3f}{exact}", fontsize="medium")


def curves(
    ax: "Axes",
    x: Any,
    estimates: Mapping[str, Estimate],
    xlabel: str,
    ylabel: str,
    marker: str = "",
) -> None:
    """Each estimate with its 95% band, and its exact curve dashed."""
    for index, (name, estimate) in enumerate(estimates.items()):
        ax.plot(
            x,
            estimate.value,
            color=colour(index),
            label=literal(name),
            linewidth=1.5,
            marker=marker,
            markersize=3,
        )
        ax.fill_between(x, *estimate.interval, color=colour(index), alpha=0.25, linewidth=0)
    exact = [estimate.exact for estimate in estimates.values() if estimate.exact is not None]
    for index, values in enumerate(exact):
        ax.plot(x, values, "k--", linewidth=0.8, label=None if index else "exact")
    values = np.concatenate([estimate.value for estimate in estimates.values()] + exact)
    values = values[np.isfinite(values)]
    for axis, numbers in (("x", np.asarray(x)), ("y", values)):
        if numbers.dtype.kind in "fi" and (numbers >= 0).all() and (numbers > 0).any():
            ax.set(**{f"{axis}scale": "log"})
    if ax.get_yscale() == "log":
        # A band that reaches down to zero would otherwise squash the curves.
        ax.set_ylim(bottom=max(ax.get_ylim()[0], values[values > 0].min() / 3))
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.legend(frameon=False, fontsize="small")


def _histogram(ax: "Axes", values: Floats, label: str) -> tuple[Any, Any]:
    """A density whose bins have an edge at zero."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if values.size else (0.0, 0.0)
    width = (high - low) / min(60, math.isqrt(values.size) + 1) or abs(high) or 1.0
    edges = width * np.arange(math.floor(low / width), math.floor(high / width) + 2)
    weights = np.full(values.size, 1 / (max(values.size, 1) * width))
    _, _, bars = ax.hist(values, edges.tolist(), weights=weights, color=colour(0))
    ax.set(xlabel=label, ylabel="density")
    return edges, bars
