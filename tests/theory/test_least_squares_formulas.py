"""Least squares against Kronecker powers of its random step, averaged by exact quadrature."""

import itertools
from functools import reduce

import numpy as np
import pytest

from sgdsim import theory
from sgdsim.errors import InputError, UnstableError

CURVATURES = np.array([1.0, 0.25])
NORMS = np.sqrt([2.0, 0.5])


def radius(curvatures, step_size, order, batch_size=1, feature_norms=None, momentum=0.0):
    """The factor by which moments of this order grow in a step."""
    eye = np.eye(len(curvatures))
    if feature_norms is None:
        nodes, weights = np.polynomial.hermite_e.hermegauss(order + 1)
        points = np.array(list(itertools.product(nodes, repeat=len(eye)))) * np.sqrt(curvatures)
        chances = reduce(np.kron, [weights / weights.sum()] * len(eye))
    else:
        points, chances = np.diag(feature_norms), curvatures / feature_norms**2
    mean = 0
    for batch in map(list, itertools.product(range(len(points)), repeat=batch_size)):
        step = eye - step_size * points[batch].T @ points[batch] / batch_size
        if momentum:
            step = np.block([[step + momentum * eye, -momentum * eye], [eye, 0 * eye]])
        mean += chances[batch].prod() * reduce(np.kron, [step] * order)
    return np.abs(np.linalg.eigvals(mean)).max()


def last_step_with(verdicts, curvatures, order, **design):
    low, high = 0.0, 10.0
    for _ in range(20):
        middle = (low + high) / 2
        verdict = theory.least_squares_has_moment(curvatures, middle, order, **design)
        low, high = (middle, high) if verdict in verdicts else (low, middle)
    return low


@pytest.mark.parametrize("momentum", [0.0, 0.7])
@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.parametrize("norms", [None, NORMS])
def test_limit_and_mixing_time_follow_the_second_moments(norms, batch_size, momentum):
    design = {"batch_size": batch_size, "feature_norms": norms, "momentum": momentum}
    limit = theory.least_squares_max_step_size(CURVATURES, **design)
    assert radius(CURVATURES, limit, 2, **design) == pytest.approx(1)
    for step_size in limit * np.array([0.01, 0.5, 0.999]):
        wanted = -2 / np.log(radius(CURVATURES, step_size, 2, **design))
        found = theory.least_squares_mixing_time(CURVATURES, step_size, **design)
        assert found == pytest.approx(wanted)
    with pytest.raises(UnstableError, match=f"from {limit:g} on"):
        theory.least_squares_risk(CURVATURES, 1, limit, **design)


def test_mixing_time_at_the_extremes():
    assert theory.least_squares_mixing_time(1, 1e-12) == pytest.approx(1e12)
    assert theory.least_squares_mixing_time(1, 1, batch_size=4) == pytest.approx(2 / np.log(2))


def test_noise_covariance_turns_with_the_features():
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    features = turn * CURVATURES @ turn.T
    diagonal = theory.least_squares_noise_cov(CURVATURES, 2, 0.1, momentum=0.5)
    noise = theory.least_squares_noise_cov(features, 2, 0.1, momentum=0.5)
    np.testing.assert_allclose(noise, turn * diagonal @ turn.T)
    wanted = theory.least_squares_risk(CURVATURES, 2, 0.1, momentum=0.5)
    assert theory.stationary_risk(features, noise, 0.1, 0.5) == pytest.approx(wanted)


@pytest.mark.parametrize(("order", "limit"), [(2, 2 / 3), (4, 0.383), (8, 0.207)])
def test_scalar_moment_limits(order, limit):
    assert last_step_with([True], [1.0], order) == pytest.approx(limit, abs=1e-3)
    assert last_step_with([True, None], [1.0], order) == pytest.approx(limit, abs=1e-3)


@pytest.mark.parametrize(
    ("curvatures", "order", "design"),
    [
        (CURVATURES, 8, {"feature_norms": NORMS, "batch_size": 3}),
        (CURVATURES, 4, {"feature_norms": NORMS, "batch_size": 2, "momentum": 0.5}),
        (CURVATURES[:1], 4, {"batch_size": 2, "momentum": 0.9}),
        (CURVATURES[:1], 8, {"momentum": 0.3}),
    ],
)
def test_exact_moment_limits(curvatures, order, design):
    limit = last_step_with([True], curvatures, order, **design)
    assert radius(curvatures, limit, order, **design) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("curvatures", "order", "design", "looseness"),
    [
        (CURVATURES, 8, {}, 1.1),
        (np.array([1.0, 0.9, 0.1]), 4, {}, 1.3),
        (CURVATURES, 4, {"momentum": 0.5}, 10),
    ],
)
def test_moment_conditions_bracket_the_truth(curvatures, order, design, looseness):
    sure = last_step_with([True], curvatures, order, **design)
    possible = last_step_with([True, None], curvatures, order, **design)
    assert radius(curvatures, sure, order, **design) < 1
    assert radius(curvatures, possible, order, **design) > 1
    assert possible < looseness * sure


def test_common_settings_have_eight_moments():
    curvatures = 1 / np.arange(1, 21)
    assert theory.least_squares_has_moment(curvatures, 0.5 / curvatures.sum(), 8) is True
    assert theory.least_squares_has_moment(curvatures, 0.5, 8, batch_size=64) is True
    assert theory.least_squares_has_moment(curvatures, 1e-14, 8, momentum=0.9) is True


def test_large_diagonal_problem():
    ones = np.ones(100_000)
    assert theory.least_squares_max_step_size(ones) == pytest.approx(2 / (len(ones) + 2))
    assert theory.least_squares_has_moment(ones, 1e-5, 8) is True


def test_domain():
    with pytest.raises(InputError, match=r"sum to 1, got 1\.25"):
        theory.least_squares_max_step_size(CURVATURES, feature_norms=1)
    with pytest.raises(InputError, match="diagonal feature_cov"):
        theory.least_squares_max_step_size([[1, 0.3], [0.3, 1]], feature_norms=1)
    with pytest.raises(InputError, match="diagonal feature_cov"):
        theory.least_squares_recursion([[1, 0.3], [0.3, 1]], 1, 0, feature_norms=1)
    with pytest.raises(UnstableError, match="feature_cov is singular"):
        theory.least_squares_risk([1, 0], 1, 0.1)
    with pytest.raises(InputError, match="2, 4 or 8"):
        theory.least_squares_has_moment(1, 0.1, 3)


def test_conditional_mean_on_gaussian_features():
    h, eta = np.array([[1.0, 0.3], [0.3, 0.5]]), np.array([1.0, -2.0])
    rebound = 2 * eta @ h @ h @ h @ eta + (eta @ h @ eta + 0.25) * np.trace(h @ h)
    found = theory.least_squares_conditional_pflug_mean(h, 0.5, 0.1, eta)
    assert found == pytest.approx(eta @ h @ h @ eta - 0.1 * rebound)


def test_conditional_mean_on_every_one_hot_batch():
    norms, eta = np.array([2.0, 1.0]), np.array([1.0, -2.0])
    curvatures = norms**2 / 2
    gradients = [x * (x @ eta - noise) for x in np.diag(norms) for noise in (-0.5, 0.5)]
    batches = [(first + second) / 2 for first, second in itertools.product(gradients, repeat=2)]
    expected = np.mean([g @ (curvatures * (eta - 0.1 * g)) for g in batches])
    found = theory.least_squares_conditional_pflug_mean(
        curvatures, 0.5, 0.1, eta, batch_size=2, feature_norms=norms
    )
    assert found == pytest.approx(expected)
