"""A least-squares problem of any condition number, on which the last iterate is hard to tune.

It has d = 2, R = sigma = 1 and an initial risk of 1. Its minimax risk after N steps is 1/N, so
N times the risk is the ratio to it.
"""

from typing import Any

import numpy as np

from sgdsim.checks import Floats
from sgdsim.problems import LeastSquares
from sgdsim.studies.exact import exact_risk

SETTING = (
    "One-hot features in two dimensions, with R = sigma = 1 and H = diag(1 - 1/kappa, 1/kappa). "
    "A ratio to minimax is the risk over d sigma^2 / (2N)."
)


def conditioned(
    kappa: float, shares: tuple[float, float] = (0.5, 0.5)
) -> tuple[LeastSquares, Floats]:
    """The problem, and a start with these risks along the steep and the flat direction."""
    curvatures = np.array([1 - 1 / kappa, 1 / kappa])
    # Labels are off by exactly sigma, which meets the assumption of bounded noise.
    problem = LeastSquares(curvatures, features="one_hot", noise="rademacher")
    return problem, np.sqrt(2 * np.array(shares) / curvatures)


def ratios(kappa: float, schedule: Any, steps: int, **options: Any) -> dict[str, Floats]:
    """The curves of `exact_risk` over the minimax risk, by default at the last step only."""
    problem, start = conditioned(kappa)
    options = {"start": start, "records": 1, **options}
    run = exact_risk(problem, schedule, steps=steps, **options)
    return {name: curve.value / run["minimax_floor"].value for name, curve in run.items()}
