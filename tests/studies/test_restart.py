import numpy as np
import pytest

from sgdsim import LeastSquares, Quadratic, restart, stationary


@pytest.mark.parametrize("steps", [1, 20, 100])
def test_all_four_estimates_meet_their_exact_values(instance, steps, agrees):
    result = restart(instance, 0.1, 0.4, steps=steps)
    assert list(result) == ["prob_nonpositive", "statistic_mean", "statistic_variance", "distance"]
    for estimate in result.values():
        agrees(estimate)
    assert result.statistic.mean() == pytest.approx(result["statistic_mean"].value)


def test_other_noise_is_burnt_in_at_the_old_step(instance, agrees):
    problem = Quadratic(instance.hessian, instance.noise_cov, optimum=[5, 5], noise="exponential")
    result = restart(problem, 0.1, 0.8, steps=5)
    assert result.settings["burn_in"] > 0
    assert result["prob_nonpositive"].exact is None
    agrees(result["statistic_mean"])
    agrees(result["distance"])


def test_least_squares_without_a_change_is_stationary(agrees):
    problem = LeastSquares([1.0, 0.25])
    agrees(restart(problem, 0.1)["statistic_mean"], stationary(problem, 0.1)["pflug_mean"].exact)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_the_sign_does_not_depend_on_the_scale_of_the_noise(scale, agrees):
    scaled, plain = (
        restart(Quadratic(1, s**2), 0.1, steps=2000, chains=20_000) for s in (scale, 1)
    )
    agrees(scaled["prob_nonpositive"], plain["prob_nonpositive"].exact)
    assert np.mean((scaled.statistic <= 0) != (plain.statistic <= 0)) < 1e-3


def test_a_near_certain_sign_keeps_a_real_interval():
    estimate = restart(Quadratic(1, 1), 0.5, steps=2000, chains=100)["prob_nonpositive"]
    assert estimate.value == 1
    assert estimate.interval == (pytest.approx(0.025 ** (1 / 100)), 1)
