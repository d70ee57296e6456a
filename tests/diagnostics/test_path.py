"""The path ratio's statistic under diffusion, drift and confinement, and what it does with it."""

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sgdsim
from sgdsim.diagnostics import path_ratio, status

SGD = optax.sgd(0.1)


def final_ratios(train, optimizer, noise, curvature=0.0):
    """R at the end of each chain, from noise of shape (chains, steps, dim)."""

    def run(draws):
        return status(train(optimizer, 0 * draws[0], draws, curvature=curvature).state).statistic

    return np.asarray(jax.jit(jax.vmap(run))(noise.astype(np.float32)))


@pytest.fixture(scope="module")
def normal():
    return np.random.default_rng(3).standard_normal((128, 8192, 8), np.float32)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize(
    "inner",
    [SGD, optax.sgd(0.1, 0.9), optax.sgd(0.1, 0.9, nesterov=True)],
    ids=["plain", "momentum", "nesterov"],
)
def test_the_ratio_is_one_under_diffusion(train, inner, batch_size):
    random = np.random.default_rng(4)
    skewed = random.standard_exponential((batch_size, 128, 8192, 8), np.float32).mean(axis=0) - 1
    noise = skewed * np.geomspace(1, 0.1, 8)
    ratios = final_ratios(train, path_ratio(inner, watch=True), noise)
    # Four standard errors, and 3% for what momentum leaves between blocks of 400 steps.
    assert abs(ratios.mean() - 1) < 0.03 + 4 * ratios.std() / np.sqrt(len(ratios)) < 0.25


def test_momentum_inflates_the_stepwise_ratio(train, normal):
    for momentum in (0.0, 0.9):
        optimizer = path_ratio(optax.sgd(0.1, momentum), stepwise=True, watch=True)
        ratio = final_ratios(train, optimizer, normal).mean()
        assert_allclose(ratio, (1 + momentum) / (1 - momentum), rtol=0.2)


def test_the_ratio_is_low_when_confined_and_fifteen_under_drift(train, normal):
    optimizer = path_ratio(SGD, watch=True)
    assert final_ratios(train, optimizer, normal, curvature=1.0).mean() < 0.2
    assert_allclose(final_ratios(train, optimizer, 100 + normal[:2]), 15, rtol=1e-3)


def test_a_flat_direction_that_drifts_shows_behind_confined_ones(train, normal):
    curvature = np.float32([1] * 7 + [0])
    noise = np.concatenate([normal[..., :7], 0.003 + 0.01 * normal[..., 7:]], axis=-1)
    blocks, steps = (
        final_ratios(train, path_ratio(SGD, stepwise=each, watch=True), noise, curvature)
        for each in (False, True)
    )
    assert blocks.mean() > 0.6 > 0.1 > steps.mean()


def test_coordinates_that_have_stopped_lose_their_vote(train, normal):
    # Half of them have no noise: they drift straight to the optimum, and then rest.
    noise, start = normal[0] * np.float32([1, 0] * 4), np.full(8, 100, np.float32)
    assert train(path_ratio(SGD), start, noise).history.scale[-1] < 0.01


def test_standing_still_gives_no_verdict(train):
    still = np.zeros((100, 2), np.float32)
    history = train(path_ratio(SGD), still[0], still).history
    assert_array_equal([history.scale, history.cuts + 1, history.statistic + 1], 1)


@pytest.mark.parametrize("stepwise", [False, True])
def test_the_scale_recovers_under_drift_but_never_passes_one(train, stepwise):
    gradients = np.concatenate([np.resize([1, -1], 24), np.ones(50_000)]).astype(np.float32)
    optimizer = path_ratio(SGD, stepwise=stepwise)
    scale = train(optimizer, np.float32(0), gradients, curvature=0).history.scale
    assert scale.min() < 0.2
    assert scale.max() == scale[-1] == 1


@pytest.mark.parametrize("momentum", [0.0, 0.9])
def test_the_risk_comes_near_the_statistical_floor(momentum):
    problem = sgdsim.LeastSquares([1.0, 0.5, 0.25, 0.125], optimum=np.ones(4))
    optimizer = path_ratio(optax.sgd(0.25 * (1 - momentum), momentum))
    run = sgdsim.simulate(problem, optimizer, chains=64, steps=30_000, progress=False)
    assert run["excess_risk"].value[-1] < 4 * problem.dim / (2 * 30_000)
