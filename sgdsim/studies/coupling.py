"""The burn-in of a problem whose curvature is not known, from coupled chains.

A twin leaves the start T steps after its chain and gets the same samples. If T steps later the two
are far closer than chains are to each other, then T steps are enough to forget the start. Where
the gradient jumps, twins never meet; there the gap and the variance must both have levelled off,
and a chain must be uncorrelated with where it was T steps before.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sgdsim import pytree, tracing
from sgdsim.checks import Floats
from sgdsim.engine.chain import Chain
from sgdsim.engine.ensemble import Ensemble
from sgdsim.engine.methods import Method
from sgdsim.engine.starts import Point
from sgdsim.engine.statistics import Statistic, Step, View
from sgdsim.errors import LimitError, UnstableError
from sgdsim.noise import layout_of
from sgdsim.problems import Problem
from sgdsim.pytree import Tree
from sgdsim.results import estimates

MAX_LAG = 2**20
MAX_WORK = 5e10
"""The most coordinate-steps that the search takes."""

_PAIRS = 512
_STREAM = 2
# Squared gaps, as shares of the variance. Independent chains would have a gap of 2.
_MET = 1e-7
_APART = 4.0
# Chains that float32 has frozen would seem to have met their twins. So a search in float32 needs
# their spread to be at least this share of their size.
_RESOLVED = 1e-3


class Twin(Statistic):
    """A second thread on the same samples, sent back to the start at every power of two."""

    def init(self, view: View) -> Tree:
        start = view.theta, view.method_state
        return start, start

    def update(self, memory: Tree, step: Step) -> tuple[Tree, None]:
        start, (theta, state) = memory
        return (start, step.method.step(step.problem, theta, state, step.sample)[:2]), None

    def read(self, memory: Tree, totals: None, view: View) -> tuple[Tree, Tree]:
        start, twin = memory
        due = view.steps & (view.steps - 1) == 0
        reset = jax.tree.map(lambda first, now: jnp.where(due, first, now), start, twin)
        return (start, reset), (pytree.ravel(view.theta), pytree.ravel(twin[0]))


def burn_in(
    problem: Problem, method: Method, start: Floats, seed: int, dtype: Any, label: str | None
) -> int:
    """Steps after which chains from ``start`` have forgotten it."""
    program = Chain(problem, method, Point(pytree.unravel(start, problem.start)), {"twin": Twin()})
    ensemble = Ensemble(program, _PAIRS, seed, stream=_STREAM, dtype=dtype, label=label, pilot=True)
    gaps: list[float] = []
    variances: list[Floats] = []
    lag = 16
    earlier = ensemble.advance([lag]).values["twin"][0][0]
    kinked = not _is_smooth(problem)
    while True:
        finite, values = jax.tree.map(lambda rows: rows[0], ensemble.advance([2 * lag]))
        if not finite.all():
            raise UnstableError(
                f"{np.sum(~finite)} of {_PAIRS} trial chains diverged within {2 * lag:,} steps, so "
                "there is no stationary law at this step_size. Use a smaller step_size."
            )
        chains, twins = (rows.astype(np.float64) for rows in values["twin"])
        if dtype == np.float32 and np.any(chains.std(1) < _RESOLVED * np.abs(chains).max(1)):
            return burn_in(problem, method, start, seed, np.float64, label)
        gap, variance = _gap(chains, twins, start)
        gaps, variances = [*gaps[-2:], gap], [*variances[-2:], variance]
        if gap < _MET:
            return lag
        if kinked and _levelled(gaps, variances) and _uncorrelated(earlier, chains, variance):
            return 4 * lag  # this evidence is the weaker
        earlier = chains
        if lag >= MAX_LAG or 16 * lag * _PAIRS * problem.dim > MAX_WORK:
            raise LimitError(
                f"Chains still remember their start after {lag:,} steps, where the search for a "
                "burn-in ends. There may be no stationary law: a flat direction needs a ridge "
                "term. Otherwise use a larger step_size, or pass a burn_in that you trust."
            )
        lag *= 2


@np.errstate(invalid="ignore", over="ignore")
def _gap(chains: Floats, twins: Floats, start: Floats) -> tuple[float, Floats]:
    """The largest mean squared gap of a coordinate as a share of its variance; the variances."""
    # A coordinate without noise has no variance; it has to come to rest instead.
    moved = np.mean((chains - start[:, None]) ** 2, axis=1)
    floor = 1e-12 * moved + 1e-22 * np.mean(chains**2, axis=1) + np.finfo(float).tiny
    variances = np.var(chains, axis=1) + floor
    shares = np.mean((chains - twins) ** 2, axis=1) / variances
    return float(np.nan_to_num(shares, nan=np.inf).max()), variances


def _levelled(gaps: list[float], variances: list[Floats]) -> bool:
    """Along a slow direction, either would have grown over the last three lags."""
    growth = variances[-1] / variances[0]
    level = len(gaps) == 3 and max(gaps) < min(_APART, 2 * min(gaps))
    return bool(level and growth.max() < 2 and growth.mean() < 1.05)


def _uncorrelated(earlier: Floats, later: Floats, variances: Floats) -> bool:
    products = np.sum(estimates.spread(earlier) * estimates.spread(later) / variances[:, None], 0)
    return bool(products.mean() <= 2 * products.std() / np.sqrt(len(products)))


def _is_smooth(problem: Problem) -> bool:
    def loss(theta: Tree, sample: Tree) -> jax.Array:
        return problem.loss(problem.project(theta), sample)

    with tracing.precise():
        _, sample = layout_of(problem.sample, jnp.float64)
        return tracing.is_smooth(jax.make_jaxpr(loss)(problem.start, sample))
