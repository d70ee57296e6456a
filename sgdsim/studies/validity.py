"""Where a mean over chains has an error bar that can be trusted, and why not elsewhere."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sgdsim.checks import Floats
from sgdsim.engine.statistics import Statistic
from sgdsim.problems import Problem
from sgdsim.pytree import Tree
from sgdsim.results import Estimate, estimates, tails
from sgdsim.studies.optimizers import Constant

HasMoment = Callable[[int], bool | None]

_ORDINALS = {2: "second", 4: "fourth", 8: "eighth"}


def moments_under(problem: Problem, constant: Constant | None) -> HasMoment:
    """Which moments stay bounded along a run. A step size known to be unstable is refused."""
    if constant is None:
        return problem.has_moment
    return functools.cache(problem.moments_at(constant.step_size, constant.momentum))


def estimate_of(
    statistic: Statistic, values: Tree, has_moment: HasMoment, diverged: int = 0
) -> Estimate:
    """A statistic's estimate from its readings at one stop."""
    with np.errstate(invalid="ignore", over="ignore"):
        per_chain = statistic.per_chain(values)
    moment = statistic.moment_needed(has_moment)
    return valid_mean(per_chain, moment, has_moment, diverged, statistic.lowest)


def valid_mean(
    per_chain: Floats,
    moment: int | None,
    has_moment: HasMoment,
    diverged: Any,
    lowest: float = -np.inf,
    bounded: Any = False,
    early: Any = False,
) -> Estimate:
    """The mean over chains, with NaN and a reason wherever no error bar can be trusted.

    ``diverged`` counts chains. If it is an array, each entry of the leading axes is judged alone.
    Entries that are ``bounded`` have a variance, however widely their chains are spread. Those
    that are ``early`` in a run have had no time to grow a tail.
    """
    estimate, separate = estimates.mean(per_chain, lowest), np.ndim(diverged)
    finite = np.isfinite(per_chain).reshape(*np.shape(diverged), -1).all(axis=-1)
    sound = finite & (diverged == 0)
    estimate = estimate.withheld(divergence(diverged, per_chain.shape[-1]), diverged > 0)
    estimate = estimate.withheld(
        "It is undefined or infinite on some chains.", ~finite & (diverged == 0)
    )
    if moment == 0:
        return estimate
    known = None if moment is None else has_moment(moment)
    if known is not None and not known:
        return estimate.withheld(
            f"Its error bar needs the {_ORDINALS.get(moment or 0, f'{moment}th')} moment of the "
            "iterates, which is infinite for this step size and noise.",
            sound,
        )
    doubtful = np.zeros_like(sound)
    if known is None:
        doubtful = tails.too_heavy(per_chain, separate) & ~np.asarray(bounded)
    if lowest == 0 and per_chain.ndim == separate + 1:
        # A finite variance is no help if the chains that carry the mean are too rare to be drawn.
        doubtful = doubtful | tails.too_spread(per_chain, estimate)
    return estimate.withheld(
        "A few chains dominate the mean (a low tail index), so no error bar is valid. Use more "
        "chains, or lighten the tail with a smaller step size or a larger batch.",
        sound & doubtful & ~np.asarray(early),
    )


def divergence(diverged: Any, chains: int) -> str:
    """The reason for giving no estimate where chains have diverged."""
    return (
        f"{np.max(diverged):,} of {chains:,} chains diverged, and a mean over the others would "
        "mislead. Use a smaller step size."
    )
