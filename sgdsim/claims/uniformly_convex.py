"""Claims on f = |theta|^rho / rho, which is flatter than a quadratic. tau is 1 - 2 / rho."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import Value, combined, entries, equal, slope, strict, within_bound, wrong
from sgdsim.claims.runs import CHAINS, counts, final, under
from sgdsim.problems import Problem, Projected, UniformlyConvex
from sgdsim.results import Simulation

_EXPONENT, _WALL, _WITHIN = 2.5, 2.0, 0.035
_SETTING = f"One dimension, unit Gaussian noise, projected onto [-{_WALL:g}, {_WALL:g}]."


def on_power(
    trial: Trial,
    step_sizes: ArrayLike,
    exponent: float = _EXPONENT,
    start: float = 1.0,
    wall: float | None = _WALL,
    **options: Any,
) -> Simulation:
    """A run in one dimension, with unit noise. Walls keep the gradients bounded."""
    problem: Problem = UniformlyConvex(1, exponent)
    if wall is not None:
        problem = Projected(problem, box=(-wall, wall))
    # The optimum is 0, so float32 loses nothing, and its powers are much the faster.
    return under(trial, problem, step_sizes, start=[start], precision="float32", **options)


@claim("rate", note="The talk lets `tau` be 0 or 1. For `rho > 2` it lies strictly between them.")
def uniformly_convex_descent(trial: Trial) -> Evidence:
    """On `f = |theta|^rho / rho` without noise, gradient descent has the rate `n^(-1/tau)`, where
    `tau = 1 - 2/rho`.
    """
    step_size, steps, tau = 0.1, (10**4, 10**6), 1 - 2 / _EXPONENT
    theta, values = 1.0, []
    for length in np.diff(steps, prepend=0):
        for _ in range(length):
            theta -= step_size * theta ** (_EXPONENT - 1)
        values.append(theta**_EXPONENT / _EXPONENT)
    order = slope(steps, values)
    yield equal(f"slope, rho = {_EXPONENT}", order, -1 / tau, within=0.02)
    yield wrong(equal("-tau", order, -tau, within=0.02))
    yield wrong(equal("-1 / (1 + tau), as with noise", order, -1 / (1 + tau), within=0.02))


@claim("bound", note="It needs `n >= 2`. The talk leaves `C` open; here it is the gradient flow's.")
def uniformly_convex_bound(trial: Trial) -> Evidence:
    """On a uniformly convex `f` with `E |g|^2 <= G^2`, a constant step size has an excess risk of
    at most `C (gamma n)^(-1/tau) + G^2 gamma log n`.
    """
    squared_gradient = _WALL ** (2 * _EXPONENT - 2) + 1
    records = list(range(2, 3001))
    for size in (0.1, 0.01):
        run = on_power(trial, np.full(records[-1], size), start=_WALL, records=records, chains=2048)
        risks = entries(run["excess_risk"])
        flow = theory.uniformly_convex_flow(_EXPONENT, size, run.steps)
        bounds = flow + squared_gradient * size * np.log(run.steps)
        yield within_bound(f"gamma = {size}", risks, bounds)
        yield wrong(within_bound("first term alone", risks, flow))
    yield f"rho = {_EXPONENT}. {_SETTING}"


@claim("rate", note="The talk's bound has a further `log N`, which these functions do not attain.")
def uniformly_convex_horizon(trial: Trial) -> Evidence:
    """With a known horizon `N`, the constant step size `N^(-1/(1 + tau))` gives an excess risk of
    that same order, between the convex rate `N^(-1/2)` and the strongly convex rate `1/N`.
    """
    horizons = (2**7, 2**12)

    def order(exponent: float, power: float, chains: int) -> Value:
        # The short run is cheap, so it gets more chains.
        runs = (
            on_power(trial, np.full(n, 3 * n**-power), exponent, chains=share * chains)
            for n, share in zip(horizons, (5, 1), strict=True)
        )
        return slope(horizons, [final(run) for run in runs])

    for exponent in (_EXPONENT, 4.0):
        rate = theory.uniformly_convex_rate(exponent)
        found = order(exponent, rate, chains=3 * CHAINS)
        yield strict(equal(f"slope, rho = {exponent:g}", found, -rate, within=_WITHIN))
        yield wrong(equal("the strongly convex rate", found, -1, within=_WITHIN))
    found, rate = order(_EXPONENT, 0.5, chains=2048), theory.uniformly_convex_rate(_EXPONENT)
    yield wrong(equal(f"gamma ~ N^(-1/2), rho = {_EXPONENT}", found, -rate, within=_WITHIN))
    yield f"N = {horizons[0]} and {horizons[1]:,}. {_SETTING}"


@claim(
    "rate",
    note="The talk rounds the rate for `rho = 2.5` to `n^-0.8`. It is `n^(-5/6)`, in expectation, "
    "and the bound's factor `log n` is not attained.",
)
def uniformly_convex_oracle(trial: Trial) -> Evidence:
    """On `f = |theta|^rho / rho`, halving the step size whenever the bias falls to the variance
    gives the rate `n^(-1/(1 + tau))`, with no horizon. The steps `1/n` and `1/sqrt(n)` are slower.
    """
    phases = theory.uniformly_convex_phases(0.25, 12, exponent=_EXPONENT, noise_variance=1)
    sizes, ends = np.repeat(phases.step_sizes, phases.lengths.astype(int)), phases.ends[-8:]
    rate = theory.uniformly_convex_rate(_EXPONENT)

    def risks_under(sizes: ArrayLike, chains: int) -> list[Value]:
        run = on_power(trial, sizes, wall=None, records=ends, chains=chains)
        return entries(run["excess_risk"])

    # A phase lasts several mixing times, so the errors at the phases' ends are independent.
    risks = risks_under(sizes, chains=3072)
    yield strict(equal("slope at the restarts", slope(ends, risks), -rate, within=_WITHIN))
    yield wrong(equal("the strongly convex rate", slope(ends, risks), -1, within=_WITHIN))
    floors = [theory.uniformly_convex_floor(_EXPONENT, size, 1) for size in phases.step_sizes[-8:]]
    level = combined(1 / np.array(floors) / len(floors), risks)
    yield strict(equal("E f over gamma / (2 rho), on average", level, 1, within=0.1))
    for label, power in (("gamma = 1 / sqrt(n)", 0.5), ("gamma = 1 / n", 1)):
        slower = risks_under(counts(len(sizes)) ** -power, chains=1536)
        yield wrong(equal(label, slope(ends, slower), -rate, within=_WITHIN))
    yield (
        f"rho = {_EXPONENT}, in one dimension with unit Gaussian noise. Fits are over the last 8 "
        f"of 12 phases, which take {len(sizes):,} steps. The tolerance also admits -0.8."
    )
