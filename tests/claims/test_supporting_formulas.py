"""Formulas behind the claims, against direct computation."""

import itertools

import numpy as np
import pytest

from sgdsim import theory
from sgdsim.claims.matrices import STANDARD
from sgdsim.theory.least_squares import least_squares_conditional_pflug_mean
from sgdsim.theory.pflug import gradient_autocovariance


def test_gradient_autocovariance_follows_its_recursion():
    hessian, noise_cov = STANDARD.pair
    expected = hessian @ theory.stationary_covariance(hessian, noise_cov, 0.8) @ hessian + noise_cov
    for lag in range(4):
        assert gradient_autocovariance(hessian, noise_cov, 0.8, lag) == pytest.approx(expected)
        expected = expected - 0.8 * hessian @ expected - (lag == 0) * noise_cov


def test_conditional_mean_on_gaussian_features():
    h, eta = STANDARD.hessian, np.array([1.0, -2.0])
    rebound = 2 * eta @ h @ h @ h @ eta + (eta @ h @ eta + 0.25) * np.trace(h @ h)
    found = least_squares_conditional_pflug_mean(h, 0.5, 0.1, eta)
    assert found == pytest.approx(eta @ h @ h @ eta - 0.1 * rebound)


def test_conditional_mean_on_every_one_hot_batch():
    norms, eta = np.array([2.0, 1.0]), np.array([1.0, -2.0])
    curvatures = norms**2 / 2
    gradients = [x * (x @ eta - noise) for x in np.diag(norms) for noise in (-0.5, 0.5)]
    batches = [(first + second) / 2 for first, second in itertools.product(gradients, repeat=2)]
    expected = np.mean([g @ (curvatures * (eta - 0.1 * g)) for g in batches])
    found = least_squares_conditional_pflug_mean(
        curvatures, 0.5, 0.1, eta, batch_size=2, feature_norms=norms
    )
    assert found == pytest.approx(expected)
