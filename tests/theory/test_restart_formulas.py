"""The law of S_n against the quadratic form that SGD makes of its noise."""

import numpy as np
import pytest

from sgdsim import theory
from sgdsim.errors import InputError, LimitError, UnstableError
from sgdsim.theory import blocks

H = np.array([[1.0, 0.3], [0.3, 0.5]])
C = np.array([[1.0, -0.6], [-0.6, 1.0]])
WIDE = np.random.default_rng(0).normal(size=(6, 6))
PROBLEMS = {
    "scalar": (np.eye(1), np.eye(1)),
    "rank_one_noise": (H / np.linalg.norm(H, 2), np.outer([1.0, -2.0], [1.0, -2.0])),
    "repeated_eigenvalue": (np.eye(2), C),
    "silent_mode": (np.diag([1.0, 0.1, 0.5]), np.diag([1.0, 0.0, 3.0])),
    "coupled": (np.diag(1 / np.arange(1.0, 7)), WIDE @ WIDE.T),
}
COIN_TOSS = {
    0.0: [0.467321, 0.496899, 0.499691, 0.499969],
    0.5: [0.459645, 0.492123, 0.498521, 0.499728],
    1.0: [0.467579, 0.491358, 0.497285, 0.499142],
    1.5: [0.512383, 0.532083, 0.522470, 0.513423],
    2.0: [0.599446, 0.632074, 0.634877, 0.635153],
    2.5: [0.716603, 0.862808, 0.974046, 0.999726],
}


def brute_force(hessian, noise, step_size, steps, previous):
    """Mean, variance and P(<= 0) of S_n, and the squared distance."""
    draws = np.eye(len(noise) * (steps + 2)).reshape(steps + 2, len(noise), -1)
    path = [theory.square_root(theory.stationary_covariance(hessian, noise, previous)) @ draws[0]]
    gradients = []
    for draw in draws[1:]:
        gradients.append(hessian @ path[-1] + theory.square_root(noise) @ draw)
        path.append(path[-1] - step_size * gradients[-1])
    form = np.vstack(gradients[:-1]).T @ np.vstack(gradients[1:]) / steps
    weights = np.linalg.eigvalsh(form + form.T) / 2
    scaled = np.exp(np.arange(-30, 30, 0.05))[:, None] * weights / np.linalg.norm(weights)
    phi = np.exp(-np.log(1 - 1j * scaled).sum(axis=1) / 2)
    chance = 0.5 - 0.05 * phi.imag.sum() / np.pi
    return weights.sum(), 2 * weights @ weights, chance, np.sum((path[-2] - path[0]) ** 2)


@pytest.mark.parametrize("steps", [1, 2, 18, 31])
@pytest.mark.parametrize(
    ("step_size", "previous"), [(1e-6, 0.5), (0.1, 1.9), (1.0, 1.0), (1.5, 1e-3), (1.999, 0.3)]
)
@pytest.mark.parametrize("name", PROBLEMS)
def test_against_the_quadratic_form(name, step_size, previous, steps):
    arguments, start = (*PROBLEMS[name], step_size, steps), {"previous_step_size": previous}
    mean, variance, chance, distance = brute_force(*arguments, previous)
    assert theory.statistic_mean(*arguments, **start) == pytest.approx(mean, rel=1e-9)
    assert theory.statistic_variance(*arguments, **start) == pytest.approx(variance, rel=1e-9)
    assert theory.prob_nonpositive(*arguments, **start) == pytest.approx(chance, abs=1e-10)
    assert theory.distance(*arguments, **start) == pytest.approx(distance, rel=1e-8, abs=0)


@pytest.mark.parametrize("power", COIN_TOSS)
def test_coin_toss_table(power):
    found = [
        theory.prob_nonpositive(
            H, C, 10.0**-k, int(10 ** (k * power)), previous_step_size=4 / 10**k
        )
        for k in range(1, 5)
    ]
    assert found == pytest.approx(COIN_TOSS[power], abs=6e-7)


def test_a_trillion_steps_reach_the_limits():
    arguments, start = (H, C, 1e-6, 1e12), {"previous_step_size": 4e-6}
    limit = theory.coin_toss_limit(H, C)
    assert limit == pytest.approx(0.635183, abs=1e-6)
    assert theory.prob_nonpositive(*arguments, **start) == pytest.approx(limit, abs=1e-6)
    assert theory.prob_nonpositive_normal(*arguments, **start) == pytest.approx(limit, abs=1e-6)
    for step_size in (1e-12, 0.5, 1.75):
        wanted = theory.pflug_long_run_variance(H, C, step_size)
        assert 1e12 * theory.statistic_variance(H, C, step_size, 1e12) == pytest.approx(wanted)


def test_a_tiny_rate_keeps_its_digits():
    left = np.exp(-1.0)
    assert theory.distance(1, 0, 1e-12, 1e12, start=1) == pytest.approx((1 - left) ** 2, 1e-10)
    share = (1 - left**2) / 2
    assert theory.statistic_mean(1, 0, 1e-12, 1e12, start=1) == pytest.approx(share, 1e-10)
    variance = theory.statistic_variance(1, 1, 1e-12, 1e12, previous_step_size=1)
    assert variance == pytest.approx(2 * share**2, 1e-9)


@pytest.mark.parametrize("previous", [0.1, 1.99])
def test_the_probability_climbs_to_one(previous):
    lengths = np.geomspace(1e3, 1e12, 28).round()
    found = [theory.prob_nonpositive(1, 1, 0.1, n, previous_step_size=previous) for n in lengths]
    assert np.diff(found).min() > -1e-10
    assert 0 < found[0] < found[-1] == max(found) == 1


@pytest.mark.parametrize("scale", [1e40, 1e-50])
def test_noise_scale(scale):
    for formula, power in [(theory.prob_nonpositive, 0), (theory.statistic_variance, 2)]:
        found = formula(H, scale * C, 0.1, 100) / scale**power
        assert found == pytest.approx(formula(H, C, 0.1, 100), 1e-10)


def test_without_noise_the_statistic_is_zero():
    assert theory.statistic_variance(H, 0, 0.1, 5) == 0
    assert theory.prob_nonpositive(H, 0, 0.1, 5) == theory.coin_toss_limit(H, 0) == 1
    assert theory.prob_nonpositive_normal(H, 0, 0.1, 5) == theory.steps_for_sign(H, 0, 0.1) == 1


@pytest.mark.parametrize("steps", [3, 40])
def test_the_grid_stands_in_for_many_modes(steps, monkeypatch):
    curvatures = np.linspace(0.02, 1, 1500) ** 2
    arguments = curvatures, curvatures**2, 0.02, steps
    on_grid = theory.prob_nonpositive(*arguments, previous_step_size=0.1)
    monkeypatch.setattr(blocks, "_MAX_EXACT_MODES", 1500)
    direct = theory.prob_nonpositive(*arguments, previous_step_size=0.1)
    assert on_grid != direct
    assert on_grid == pytest.approx(direct, abs=1e-8)


def test_large_diagonal_problem():
    curvatures = 1 / np.arange(1, 100_001)
    arguments = curvatures, 1, 0.1, 20
    wanted = theory.prob_nonpositive_normal(*arguments)
    assert theory.prob_nonpositive(*arguments) == pytest.approx(wanted, abs=1e-5)


def test_only_coupled_problems_are_limited():
    basis, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(40, 40)))
    curvatures, variances = np.repeat([1.0, 0.5], 20), np.linspace(0, 1, 40)
    hessian, noise = basis * curvatures @ basis.T, basis * variances @ basis.T
    wanted = theory.prob_nonpositive(curvatures, variances, 0.1, 50)
    assert theory.prob_nonpositive(hessian, noise, 0.1, 50) == pytest.approx(wanted, abs=1e-10)
    with pytest.raises(LimitError, match="dimension 32, got 40"):
        theory.prob_nonpositive(curvatures, noise, 0.1, 50)


@pytest.mark.parametrize("previous", [0.1, 0.001])
def test_first_order_mean_has_a_uniform_second_order_error(previous):
    errors = [
        theory.statistic_mean(H, C, previous / 4, 4**k, previous_step_size=previous)
        - theory.statistic_mean_first_order(H, C, previous / 4, 4**k, previous_step_size=previous)
        for k in range(12)
    ]
    assert 0.1 < np.abs(errors).max() / previous**2 < 0.2


def test_steps_for_sign():
    steps = theory.steps_for_sign(H, C, 1e-3)
    assert steps == pytest.approx(22.65e6, rel=1e-3)
    assert theory.prob_nonpositive(H, C, 1e-3, steps) == pytest.approx(0.95, abs=1e-3)


def test_domain():
    with pytest.raises(UnstableError, match="previous_step_size is 2"):
        theory.prob_nonpositive(1, 1, 0.1, 10, previous_step_size=2)
    with pytest.raises(InputError, match="only one"):
        theory.distance(1, 1, 0.1, 10, previous_step_size=0.2, start=1)
    with pytest.raises(InputError, match="steps must be at least 1"):
        theory.statistic_mean(1, 1, 0.1, 0)
