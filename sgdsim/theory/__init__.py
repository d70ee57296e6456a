"""Exact formulas for SGD, in NumPy float64.

A matrix argument takes anything ``numpy.asarray`` does, or a 1-D diagonal. A formula refuses
arguments outside its domain: an unstable step size or a singular Hessian raises ``UnstableError``.
"""

from sgdsim.theory.least_squares import (
    least_squares_max_step_size,
    least_squares_mixing_time,
    least_squares_noise_cov,
    least_squares_pflug_mean,
    least_squares_risk,
    one_hot_probabilities,
)
from sgdsim.theory.linear import square_root
from sgdsim.theory.moments import least_squares_has_moment
from sgdsim.theory.pflug import pflug_effects, pflug_long_run_variance, pflug_mean, pflug_variance
from sgdsim.theory.restart import (
    distance,
    statistic_mean,
    statistic_mean_first_order,
    statistic_variance,
)
from sgdsim.theory.sign import (
    coin_toss_limit,
    prob_nonpositive,
    prob_nonpositive_normal,
    steps_for_sign,
)
from sgdsim.theory.stationary import (
    max_step_size,
    mixing_time,
    stationary_covariance,
    stationary_factor,
    stationary_risk,
)

__all__ = [
    "coin_toss_limit",
    "distance",
    "least_squares_has_moment",
    "least_squares_max_step_size",
    "least_squares_mixing_time",
    "least_squares_noise_cov",
    "least_squares_pflug_mean",
    "least_squares_risk",
    "max_step_size",
    "mixing_time",
    "one_hot_probabilities",
    "pflug_effects",
    "pflug_long_run_variance",
    "pflug_mean",
    "pflug_variance",
    "prob_nonpositive",
    "prob_nonpositive_normal",
    "square_root",
    "stationary_covariance",
    "stationary_factor",
    "stationary_risk",
    "statistic_mean",
    "statistic_mean_first_order",
    "statistic_variance",
    "steps_for_sign",
]
