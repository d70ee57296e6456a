"""The claim that a reliable sign takes far longer than the convergence that it should detect."""

import bisect
import math
from collections.abc import Callable

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.restarts import predicted, restarted
from sgdsim.claims.rows import equal, slope, wrong


@claim("rate")
def sign_lags_mixing(trial: Trial) -> Evidence:
    """After a restart, the mean of `S_n` takes about `gamma^-2` steps to fall one standard
    deviation below zero, while the chain mixes in about `gamma^-1`. So the sign becomes reliable
    long after the step size should have been cut again.
    """
    step_sizes = (0.01, 0.001, 0.0001)
    sign = slope(step_sizes, [_steps_to_sign(step_size) for step_size in step_sizes])
    mixing = slope(step_sizes, [_steps_to_mix(step_size) for step_size in step_sizes])
    yield equal("steps to the sign: order in gamma", sign, -2, within=0.05)
    yield wrong(equal("as quick as mixing", sign, -1, within=0.05))
    yield equal("steps to mix: order in gamma", mixing, -1, within=0.05)
    step_size = 0.04
    mixed, signed = (
        restarted(trial, steps(step_size), step_size, chains=8192)
        for steps in (_steps_to_mix, _steps_to_sign)
    )
    moved = mixed["distance"]
    yield equal(f"distance once mixed, n = {mixed.settings['steps']}", moved, moved.exact)
    for run in (signed, mixed):
        fires = run["prob_nonpositive"]
        yield equal(f"P(S_n <= 0), n = {run.settings['steps']:,}", fires, fires.exact)
    yield wrong(equal("reliable once mixed", fires, signed["prob_nonpositive"].exact))
    yield (
        f"Simulations use gamma = {step_size}. A chain has mixed when its mean squared distance "
        "from the restart point reaches 90% of its final value."
    )


def _steps_to_sign(step_size: float) -> int:
    def signed(n: int) -> bool:
        deviation = math.sqrt(predicted(theory.statistic_variance, n, step_size))
        return predicted(theory.statistic_mean, n, step_size) < -deviation

    return _first(signed)


def _steps_to_mix(step_size: float) -> int:
    final = predicted(theory.distance, 10**12, step_size)
    return _first(lambda n: predicted(theory.distance, n, step_size) > 0.9 * final)


def _first(holds: Callable[[int], bool]) -> int:
    """The least n from which a condition holds."""
    return bisect.bisect_left(range(2**31 - 1), True, lo=1, key=holds)
