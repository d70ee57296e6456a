"""Claims on the law of Pflug's statistic S_n after the step size is cut."""

import numpy as np

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.restarts import RATIO, SETTING, STEP_SIZE, predicted, restarted
from sgdsim.claims.rows import at_least, at_most, equal, slope, wrong


@claim(
    "exact",
    note="The talk expects a positive mean during any transient. After a restart that takes "
    "`r < 1/2`: with the usual halving, the mean is never positive.",
)
def restart_mean(trial: Trial) -> Evidence:
    """After the step size is multiplied by `r`, the mean `S_n` of `n` products has the expectation
    of the new stationary law plus a positive transient that fades as `1/n`. At `n = 1` it has the
    sign of `1 - 2r`.
    """
    settled = theory.pflug_mean(*STANDARD.pair, STEP_SIZE)
    for steps in (1, 20, 100):
        mean = restarted(trial, steps)["statistic_mean"]
        yield equal(f"E S_{steps}, r = {RATIO}", mean, mean.exact)
        yield wrong(equal("no transient", mean, settled))
    before, after = (predicted(theory.statistic_mean, n) for n in (25, 26))
    yield at_least("exact E S_25 is positive", before, 0)
    yield at_most("exact E S_26 is negative", after, 0)
    yield equal("E S_1, r = 0.5", restarted(trial, 1, ratio=0.5)["statistic_mean"], 0)
    halved = restarted(trial, 10, ratio=0.5)["statistic_mean"]
    yield equal("E S_10, r = 0.5", halved, halved.exact)
    yield wrong(at_least("positive after halving", halved, 0))
    yield f"The new step size is {STEP_SIZE}."


@claim("limit", note="The talk's remainder `o(gamma)` is `O(gamma^2)`, uniformly in `n`.")
def restart_expansion(trial: Trial) -> Evidence:
    """After a restart from step size `gamma` to `r gamma`, `E S_n` is
    `(1/r - 1) Tr[(I - (I - r gamma H)^(2n)) C] / (4n) - r gamma Tr HC / 2`, up to `O(gamma^2)`.
    """
    step_sizes, errors, naive = (0.1, 0.01, 0.001), [], []
    for old in step_sizes:
        new = RATIO * old
        longest = 100 * theory.mixing_time(STANDARD.hessian, new)
        exact, expansion = (
            np.array([predicted(mean, n, new) for n in _log_spaced(longest)])
            for mean in (theory.statistic_mean, theory.statistic_mean_first_order)
        )
        errors.append(np.abs(exact - expansion).max())
        naive.append(np.abs(exact - theory.pflug_mean(*STANDARD.pair, new)).max())
        yield at_most(f"largest error / gamma^2, gamma = {old}", errors[-1] / old**2, 0.2)
        yield wrong(at_most("the stationary mean alone", naive[-1] / old**2, 0.2))
    yield equal("order of the error in gamma", slope(step_sizes, errors), 2, within=0.05)
    yield wrong(equal("that order without the transient", slope(step_sizes, naive), 2, within=0.05))
    mean = restarted(trial, 20, RATIO * step_sizes[0])["statistic_mean"]
    yield equal(f"simulated E S_20, gamma = {step_sizes[0]}", mean, mean.exact)
    yield f"r = {RATIO}. Errors are the largest over log-spaced n, up to 100 mixing times."


def _log_spaced(last: float) -> list[int]:
    return np.unique(np.geomspace(1, last, 100).astype(int)).tolist()


@claim("exact")
def restart_variance(trial: Trial) -> Evidence:
    """For Gaussian noise, `Var S_n` after a restart is a finite sum over the covariances of the
    products. It is near `Tr C^2 / n`, which ignores their correlation and the wider start.
    """
    steps = 20
    variance = restarted(trial, steps)["statistic_variance"]
    yield equal(f"Var S_{steps}", variance, variance.exact)
    yield wrong(equal("exactly Tr C^2 / n", variance, STANDARD.noise_norm**2 / steps))
    yield SETTING


@claim("exact")
def sign_probability(trial: Trial) -> Evidence:
    """For Gaussian noise, `S_n` is a quadratic form in normal variables, and inverting its
    characteristic function gives `P(S_n <= 0)`, the chance that Pflug's test fires.
    """
    for steps in (1, 100):
        fires = restarted(trial, steps)["prob_nonpositive"]
        yield equal(f"P(S_{steps} <= 0)", fires, fires.exact)
        yield wrong(equal("exactly 1/2", fires, 0.5))
    yield SETTING
