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
)
from sgdsim.theory.linear import square_root
from sgdsim.theory.pflug import pflug_effects, pflug_long_run_variance, pflug_mean, pflug_variance
from sgdsim.theory.stationary import (
    max_step_size,
    mixing_time,
    stationary_covariance,
    stationary_factor,
    stationary_risk,
)

__all__ = [
    "least_squares_max_step_size",
    "least_squares_mixing_time",
    "least_squares_noise_cov",
    "least_squares_pflug_mean",
    "least_squares_risk",
    "max_step_size",
    "mixing_time",
    "pflug_effects",
    "pflug_long_run_variance",
    "pflug_mean",
    "pflug_variance",
    "square_root",
    "stationary_covariance",
    "stationary_factor",
    "stationary_risk",
]
