"""Claims on the last and the averaged iterate, for convex losses with bounded gradients."""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import theory
from sgdsim.checks import Floats
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import (
    Value,
    at_most,
    combined,
    equal,
    slope,
    strict,
    trend,
    within_bound,
    wrong,
)
from sgdsim.claims.runs import CHAINS, counts, final, under
from sgdsim.noise import Draw
from sgdsim.problems import Custom, Projected
from sgdsim.results import Estimate

_HORIZONS = 2 ** np.arange(7, 15)
_NOISE = 2.0
_SETTING = (
    f"Noise is uniform on [-{_NOISE:g}, {_NOISE:g}]. Each power of two from n = {_HORIZONS[0]} to "
    f"{_HORIZONS[-1]:,} has a run of its own."
)
_SWAPPED = (
    "The talk's table swaps its convex and strongly convex rows, and labels them smooth. The rates "
    "need bounded gradients, and no smoothness."
)


def _value(theta: Array, curvature: Array) -> Array:
    """|x| + mu x^2 / 2. The slope at 0 is 1, as it must be where 0 is the domain's left end."""
    return jnp.sum(jnp.where(theta >= 0, theta, -theta) + curvature * theta**2 / 2)


@functools.cache
def _kinked(curvature: float) -> Custom:
    def loss(theta: Array, noise: Array, curvature: Array) -> Array:
        return _value(theta, curvature) + jnp.sum(noise * theta)

    def sample(draw: Draw) -> Array:
        return draw.uniform(1, -_NOISE, _NOISE)

    known: dict[str, Any] = {"optimum": [0.0], "parameters": {"curvature": curvature}}
    return Custom(loss, sample, start=[1.0], excess_risk=_value, **known)


def _risks(
    trial: Trial, curvature: float, low: float, power: float, scale: float = 1.0, chains: int = 2048
) -> dict[str, list[Estimate]]:
    """Each estimate's risk at each horizon, on [low, 1] with the steps scale / n^power."""
    problem = Projected(_kinked(curvature), box=(low, 1))
    options = {"averages": ("polyak", "tail"), "chains": chains}
    runs = [
        under(trial, problem, scale * counts(n) ** -power, **options) for n in _HORIZONS.tolist()
    ]
    names = {"last": "excess_risk", "polyak": "polyak_excess_risk", "tail": "tail_excess_risk"}
    return {short: [final(run, name) for run in runs] for short, name in names.items()}


def _gradient_bound(curvature: float) -> float:
    return math.sqrt((1 + curvature) ** 2 + _NOISE**2 / 3)


@claim("bound", note=_SWAPPED)
def last_iterate_bounds(trial: Trial) -> Evidence:
    """With bounded gradients, the last iterate's excess risk is `O(log n / (mu n))` for a strongly
    convex `f` and steps `1 / (mu n)`, and `O(log n / sqrt(n))` for a convex `f` and steps
    `1 / sqrt(n)`.
    """
    strong = theory.last_iterate_bound_strongly_convex(
        _HORIZONS, gradient_bound=_gradient_bound(1), strong_convexity=1
    )
    weak = theory.last_iterate_bound(_HORIZONS, gradient_bound=_gradient_bound(0), diameter=2)
    for label, curvature, power, bounds, share in (
        ("|x| + x^2/2", 1.0, 1, strong, 0.003),
        ("|x|", 0.0, 0.5, weak, 0.03),
    ):
        risks = _risks(trial, curvature, -1, power, chains=4096)["last"]
        yield (largest := within_bound(label, risks, bounds))
        yield strict(
            at_most("so the bound is loose", Value(largest.estimate, largest.stderr), share)
        )
        yield strict(equal("its slope", slope(_HORIZONS, risks), -power, within=0.05))
        stuck = _risks(trial, curvature, -1, power=0, scale=0.1)["last"]
        yield wrong(equal("that slope at step 0.1", slope(_HORIZONS, stuck), -power, within=0.05))
        constant = within_bound("step 0.1", stuck, bounds)
        yield wrong(constant) if curvature else constant
    yield (
        "On [-1, 1], where no logarithm shows. The convex bound is so loose that a constant step "
        f"meets it, and only the slope tells them apart. {_SETTING}"
    )


def _descend_staircase(steps: int) -> float:
    """The last value of subgradient descent on the instance of `theory.harvey_value`."""
    slopes, point = 0.5 / counts(steps)[::-1], np.zeros(steps)

    def pieces() -> Floats:
        return np.append(0, np.cumsum(slopes * point)) - np.append(point, 0)

    for step in range(1, steps + 1):
        values = pieces()
        active = np.argmax(values >= values.max() - 1e-12)
        gradient = point.copy()
        gradient[:active] += slopes[:active]
        gradient[active : active + 1] -= 1
        point -= gradient / step
    return float(pieces().max() + point @ point / 2)


@claim("bound")
def last_iterate_logarithm(trial: Trial) -> Evidence:
    """The last iterate's factor `log n` is real: on a strongly convex function in dimension `n`,
    after `n` subgradient steps of size `1/k`, the excess risk is at least `log n / (4n)`.
    """
    horizons = (16, 256, 4096)
    scaled = [n * _descend_staircase(n) for n in horizons]
    for n, value in zip(horizons, scaled, strict=True):
        yield equal(f"n f, n = {n:,}", value, n * theory.harvey_value(n), within=1e-9)
    yield within_bound("log n / 4 over n f", np.log(horizons) / 4, scaled)
    yield wrong(equal("n f is constant", scaled[-1], scaled[0], within=0.1))
    yield "The function is after Harvey, Liaw, Plan and Randhawa. Its minimum is at most 0."


@claim("rate", note=_SWAPPED)
def average_logarithm(trial: Trial) -> Evidence:
    """With bounded gradients, the uniform average has the rate `1 / sqrt(n)` on a convex `f`, but
    only `log n / (mu n)` on a strongly convex one. Averaging the last half removes the logarithm.
    """
    convex = _risks(trial, 0.0, 0, power=0.5, chains=CHAINS)["polyak"]
    yield strict(equal("x: slope of the average", slope(_HORIZONS, convex), -0.5, within=0.05))
    risks = _risks(trial, 1.0, 0, power=1, chains=CHAINS)
    tail, average = risks["tail"], risks["polyak"]
    yield strict(equal("x + x^2/2: slope of the tail", slope(_HORIZONS, tail), -1, within=0.05))
    yield wrong(equal("of the average too", slope(_HORIZONS, average), -1, within=0.05))
    # There is no formula for the growth: 0.2 is from an independent simulation.
    for half in (slice(4), slice(4, None)):
        weights = trend(_HORIZONS[half]) * _HORIZONS[half]
        label = f"growth of n risk in log n, to n = {_HORIZONS[half][-1]:,}"
        yield strict(equal(label, combined(weights, average[half]), 0.2, within=0.04))
        yield wrong(equal("the tail's too", combined(weights, tail[half]), 0.2, within=0.04))
    first, last = (_HORIZONS[i] * average[i].value for i in (0, -1))
    yield (
        f"n risk goes from {first:.2f} to {last:.2f} for the average, and ends at "
        f"{_HORIZONS[-1] * tail[-1].value:.2f} for the tail. On [0, 1], with the optimum at the "
        f"left end. {_SETTING}"
    )
