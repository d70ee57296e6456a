"""Claims on the sign of Pflug's statistic under skewed, averaged and multiplicative noise."""

import dataclasses
import math

import numpy as np

from sgdsim import theory
from sgdsim.checks import Floats
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.restarts import SETTING, predicted, restarted, started
from sgdsim.claims.rows import at_most, equal, strict, wrong
from sgdsim.problems import LeastSquares, Quadratic


def _normal_rows(trial: Trial, variance: float, chains: int, dim: int) -> Floats:
    return np.random.default_rng(trial.seed()).normal(0, math.sqrt(variance), (chains, dim))


@claim("exact")
def skewed_noise(trial: Trial) -> Evidence:
    """The coin toss needs symmetric noise if `n` stays fixed. With centred exponential noise in one
    dimension, `P(S_1 <= 0)` tends to `2 (1 - 1/e) / e` as `gamma -> 0`, and not to `1/2`.
    """
    step_size = 1e-4
    variance = theory.stationary_covariance(1.0, 1.0, step_size).item()
    rows = _normal_rows(trial, variance, chains=10**6, dim=1)
    problem = Quadratic(1.0, 1.0, noise="exponential")
    fires = started(trial, problem, step_size, 1, rows)["prob_nonpositive"]
    yield equal("P(S_1 <= 0)", fires, 2 * (1 - 1 / math.e) / math.e)
    yield wrong(equal("a fair coin", fires, 0.5))
    yield f"gamma = {step_size}. Chains start from a normal law with the stationary variance."


@claim("exact")
def batches_do_not_help(trial: Trial) -> Evidence:
    """A mini-batch divides the mean and the standard deviation of `S_n` by the same number. So with
    Gaussian noise, `P(S_n <= 0)` after a restart is the same for every batch size.
    """
    steps, batch_size = 100, 64
    single, longer = (predicted(theory.prob_nonpositive, n) for n in (steps, batch_size * steps))
    fires = restarted(trial, steps, batch_size=batch_size)["prob_nonpositive"]
    yield equal(f"P(S_{steps} <= 0), batch of {batch_size}", fires, single)
    yield wrong(equal(f"like {batch_size} times the steps", fires, longer))
    yield f"{SETTING} The prediction is that for a batch of 1."


@claim("limit")
def multiplicative_noise(trial: Trial) -> Evidence:
    """On least squares without label noise, the mean and the spread of `S_n` shrink together, and
    its sign is reliable after `1 / gamma` steps: `P(S_n <= 0)` tends to 0. But SGD then converges
    linearly, and there is no saturation to detect.
    """
    feature_cov, start, rare = np.array([1.0, 0.25]), np.array([1.0, -2.0]), 0.001
    clean, noisy = (LeastSquares(feature_cov, noise_std) for noise_std in (0.0, 1.0))
    rows = np.tile(start, (2**17, 1))
    step_size = 0.1
    mean = started(trial, clean, step_size, 1, rows)["statistic_mean"]
    exact = theory.least_squares_conditional_pflug_mean(feature_cov, 0.0, step_size, start)
    yield equal(f"E S_1, gamma = {step_size}", mean, exact)
    noiseless = theory.statistic_mean(feature_cov, 0.0, step_size, 1, start=start)
    yield wrong(equal("as for gradient descent", mean, noiseless))
    chains = 20_000
    for steps in (10, 100):
        step_size, label = 1 / steps, f"P(S_{steps} <= 0), gamma = {1 / steps}"
        near = _normal_rows(trial, step_size, chains, len(start))
        fires, tossed = (
            started(trial, problem, step_size, steps, points)["prob_nonpositive"]
            for problem, points in ((clean, rows[:chains]), (noisy, near))
        )
        if steps == 10:
            # There is no formula: 0.12 is from an independent simulation, to two digits.
            check, control = (equal(label, p, 0.12, within=0.005) for p in (fires, tossed))
        else:
            check, control = (strict(at_most(label, p, rare)) for p in (fires, tossed))
        yield check
        yield wrong(dataclasses.replace(control, label="with label noise too"))
    yield "Chains start at (1, -2) from the optimum, or with label noise from N(0, gamma I)."
