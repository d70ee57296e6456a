"""Claims on the squared distance from the last restart, on which the distance test rests."""

import numpy as np

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.matrices import STANDARD, STANDARD_CHAINS
from sgdsim.claims.restarts import SETTING, STEP_SIZE, restarted, started
from sgdsim.claims.rows import equal, slope, strict, wrong
from sgdsim.problems import Quadratic


@claim(
    "exact",
    note="The talk's cross term is for a fixed start. For a random one it is "
    "`-2 Tr[(I - gamma H)^n M]`.",
)
def distance_mean(trial: Trial) -> Evidence:
    """With `M` the second moment of `theta_0 - theta*`, `Sigma` the stationary covariance and
    `A = I - gamma H`, `E |theta_n - theta_0|^2` is `Tr[(I - A^n)^2 M] + Tr[(I - A^(2n)) Sigma]`.
    """
    steps = 20
    moved = restarted(trial, steps)["distance"]
    yield equal(f"E |theta_{steps} - theta_0|^2", moved, moved.exact)
    diffusion = theory.distance(*STANDARD.pair, STEP_SIZE, steps, start=0)
    yield wrong(equal("the noise term alone", moved, diffusion))
    yield SETTING


@claim("rate")
def distance_slopes(trial: Trial) -> Evidence:
    """For a small step size, the squared distance from the start grows as `n^2` from a distant
    point and as `n` after a restart, and stops growing once the chain has mixed.
    """
    step_size, early, late = 1e-4, (8, 16), (2**18, 2**19)
    problem, rows = Quadratic(*STANDARD.pair), np.tile([30.0, -20.0], (STANDARD_CHAINS, 1))
    far = [started(trial, problem, step_size, n, rows)["distance"] for n in early]
    yield strict(equal("slope from a distant start", slope(early, far), 2, within=0.05))
    near = [restarted(trial, n, step_size, 0.5)["distance"] for n in early]
    yield strict(equal("slope after halving the step", slope(early, near), 1, within=0.05))
    yield wrong(equal("slope 2 there too", slope(early, near), 2, within=0.05))
    for label, origin in (
        ("distant start", {"start": rows[0]}),
        ("halving", {"previous_step_size": 2 * step_size}),
    ):
        mixed = [theory.distance(*STANDARD.pair, step_size, n, **origin) for n in late]
        yield equal(f"exact slope once mixed, {label}", slope(late, mixed), 0, within=0.05)
    yield (
        f"gamma = {step_size}. Slopes are of log distance against log n, from n = {early[0]} to "
        f"{early[1]} by simulation, and from {late[0]:,} to {late[1]:,} by the formula."
    )
