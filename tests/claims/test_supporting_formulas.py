"""Formulas behind the claims, against direct computation."""

import itertools

import numpy as np
import pytest

from sgdsim import schedules, theory
from sgdsim.claims import anytime
from sgdsim.claims.conditioned import conditioned, ratios, side_by_side, staged_risks
from sgdsim.claims.core import Trial
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.runs import sizes_of
from sgdsim.theory.least_squares import least_squares_conditional_pflug_mean
from sgdsim.theory.pflug import gradient_autocovariance


@pytest.mark.parametrize("steps", [16, 1000, 2**20])
def test_constant_stages_in_closed_form_match_the_recursion(steps):
    kappas, schedule = (2, 64, 4096), schedules.step_decay(1.0, steps)
    sizes = sizes_of(schedule, conditioned(2)[0], steps)
    found = steps * staged_risks(side_by_side(map(conditioned, kappas)), sizes)
    expected = [ratios(kappa, schedule, steps)["excess_risk"][-1] for kappa in kappas]
    assert found == pytest.approx(expected, rel=1e-6)


def test_anytime_families_match_an_independent_computation():
    found = anytime.best_of_families(Trial("", 0, STANDARD, False))
    expected = [
        [3.49, 6.50, 12.66, 25.35, 51.71],
        [8.87, 16.35, 32.38, 64.42, 128.5],
        [4.43, 8.57, 16.97, 34.04, 68.94],
    ]
    np.testing.assert_allclose([*found.values()], expected, rtol=2e-3)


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
