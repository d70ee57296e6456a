"""Claims on the classical rates of SGD and of gradient descent on quadratics."""

import math

import numpy as np

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import Value, equal, slope, wrong
from sgdsim.claims.runs import counts, final
from sgdsim.claims.uniformly_convex import on_power


@claim(
    "rate",
    note="The talk says that a slight error in `mu` can make SGD arbitrarily slow. The rate is "
    "lost only if `mu` is overestimated by a factor of 2 or more.",
)
def inverse_time_rate(trial: Trial) -> Evidence:
    """With `gamma_n = c / (mu n)`, `E |theta_n - theta*|^2` falls as `n^(-min(1, 2c))`, with a
    further `log n` at `c = 1/2`. For `c = 1` on a scalar quadratic it is exactly
    `sigma^2 / (mu^2 n)`.
    """
    steps = (10**5, 10**6)
    for scale in (0.1, 0.25, 1, 2):
        exact = [theory.inverse_time_distance(1, 1, n, distance=1, scale=scale) for n in steps]
        yield equal(f"slope, c = {scale}", slope(steps, exact), -min(1, 2 * scale), within=0.01)
        if scale < 0.5:
            yield wrong(equal("still 1 / n", slope(steps, exact), -1, within=0.01))
    early, late = (n * theory.inverse_time_distance(1, 1, n, distance=1, scale=0.5) for n in steps)
    yield equal("c = 0.5: growth of n times it in log n", (late - early) / math.log(10), 0.25, 0.01)
    length, mu = 1000, 0.5
    found = theory.inverse_time_distance(mu, 1, length, distance=4)
    yield equal(f"c = 1, mu = {mu}, n = {length:,}", found, 1 / (mu**2 * length), within=1e-12)
    for scale in (0.25, 1):
        risk = final(on_power(trial, scale / counts(length), exponent=2, wall=100))
        distance = theory.inverse_time_distance(1, 1, length, distance=1, scale=scale)
        yield equal(f"simulated risk, c = {scale}", risk, distance / 2)


def _slopes_without_noise(source: float, dim: int, steps: tuple[int, int]) -> tuple[Value, Value]:
    """Of the last iterate's risk and the average's, at step size 1/2."""
    pulls, shares = counts(dim) ** -2 / 2, counts(dim) ** -source
    logs = np.outer(steps, np.log1p(-pulls))
    last, mean = np.exp(logs), np.expm1(logs) / np.outer(steps, pulls)
    return slope(steps, list(last**2 @ shares)), slope(steps, list(mean**2 @ shares))


@claim("rate")
def source_condition(trial: Trial) -> Evidence:
    """Without noise, take eigenvalues `i^-a` and an initial risk of `i^-b` in direction `i`. The
    last iterate's risk falls as `n^(-(b - 1)/a)`. The average's does too, but never faster than
    `n^-2`, even in finite dimension, where the last iterate converges geometrically.
    """
    steps, dim = (10**3, 10**4), 200_000
    for source in (2, 7):
        last, mean = _slopes_without_noise(source, dim, steps)
        rate = (source - 1) / 2
        yield equal(f"last iterate, b = {source}", last, -rate, within=0.02)
        yield equal(f"average, b = {source}", mean, -min(rate, 2), within=0.02)
    yield wrong(equal("the average keeps up", mean, -rate, within=0.02))
    last, mean = _slopes_without_noise(2, 5, steps)
    yield equal("average, d = 5", mean, -2, within=0.02)
    geometric = 2 * math.log1p(-(5**-2) / 2) * (steps[1] - steps[0]) / math.log(steps[1] / steps[0])
    yield equal("last iterate, d = 5", last, geometric, within=0.02)
    yield f"Exact log-log slopes from n = {steps[0]:,} to {steps[1]:,}, with a = 2, d = {dim:,}."
