"""Gradient descent on the step sizes of a run, through the recursion of its final risk."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from sgdsim import checks, theory
from sgdsim.checks import Floats
from sgdsim.engine import host
from sgdsim.studies import averages
from sgdsim.theory import Recursion, curves

MAX_STEPS = 2**22
"""The search keeps some forty numbers for each step."""
MAX_WORK = 10**9

Chart = Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]
"""From a point of the search to its step sizes, and to the transpose of that map's derivative."""


class Horizon(NamedTuple):
    """The end of a run, and the estimate of the optimum that is judged there."""

    steps: int
    average: str
    tail_begin: int

    @classmethod
    def of(cls, steps: int, average: str, tail_fraction: float) -> "Horizon":
        """Check a user's choice."""
        average = checks.choice("average", average, ("last", *curves.AVERAGES))
        return cls(steps, average, int(averages.tail_begins(np.array([steps]), tail_fraction)[0]))

    def weights(self, indices: Any) -> Floats | None:
        """The weights of these iterates in the average; None for the last iterate."""
        n, k = self.steps, np.asarray(indices, np.float64)
        if self.average == "polyak":
            return (k < n) / n
        if self.average == "weighted":
            return (k <= n) * k / (n * (n + 1) / 2)
        if self.average == "tail":
            return ((self.tail_begin < k) & (k <= n)) / (n - self.tail_begin)
        return None


def check_size(recursion: Recursion, steps: int) -> None:
    """Refuse a search that would take too much memory or time."""
    most = min(MAX_STEPS, MAX_WORK // len(recursion.start))
    checks.count("steps, for gradient descent in this dimension,", steps, at_most=most)


def descend(
    recursion: Recursion,
    horizon: Horizon,
    chart: Chart,
    point: Floats,
    iterations: int,
    bounds: Any = None,
) -> tuple[Floats, float]:
    """The best point that L-BFGS meets from ``point``, and its risk. It needs float64 enabled."""
    from scipy import optimize

    # Few lengths, so that similar horizons share a kernel.
    grain = 1 << max(horizon.steps.bit_length() - 3, 6)
    padding = -horizon.steps % grain
    weights = horizon.weights(np.arange(horizon.steps + padding + 1))
    recursion, weights = jax.device_put((recursion, weights))
    best, lowest = point, np.inf

    def objective(x: Floats) -> tuple[float, Floats]:
        nonlocal best, lowest
        sizes, pull_back = chart(x)
        found = host.jit(_with_gradient)(np.pad(sizes, (0, padding)), recursion, weights)
        risk, slopes = float(found[0]), np.asarray(found[1])[: horizon.steps]
        if risk < lowest:
            best, lowest = x.copy(), risk
        gradient = pull_back(slopes / risk)
        if risk > 0 and np.isfinite(gradient).all():
            return np.log(risk), gradient
        # A finite wall makes the line search step back, where infinity would end the search.
        return np.log(lowest or 1e-320) + 10 * (risk != 0), np.zeros_like(x)

    options = {"maxiter": iterations, "ftol": 1e-9, "gtol": 0.0}
    with np.errstate(all="ignore"):
        optimize.minimize(
            objective, point, method="L-BFGS-B", jac=True, bounds=bounds, options=options
        )
    return best, lowest


def _with_gradient(sizes: Array, recursion: Recursion, weights: Array | None) -> Any:
    return jax.value_and_grad(theory.final_risk, 1)(recursion, sizes, weights)
