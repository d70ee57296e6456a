"""Studies on stored rows: the held-out loss, and the general theorem on real data."""

from pathlib import Path

import numpy as np
import pytest

import sgdsim

HEART = Path(__file__).parents[3] / "shared" / "data" / "libsvm" / "heart_scale"
RANDOM = np.random.default_rng(0)
X, OTHERS = RANDOM.normal(size=(20, 2)), (RANDOM.normal(size=(7, 2)), RANDOM.normal(size=7) + 3)
Y = X[:, 0] + RANDOM.normal(size=20)
SPLIT = sgdsim.FiniteSum(X, Y, ridge=0.5, held_out=OTHERS)


def held_out_loss(theta):
    return ((theta @ OTHERS[0].T - OTHERS[1]) ** 2).mean(axis=-1) / 2


def test_stationary_reads_the_held_out_loss_at_the_last_iterates():
    result = sgdsim.stationary(SPLIT, 0.02, chains=64, steps=10, burn_in=200)
    expected = held_out_loss(result.final_iterates).mean()
    assert result["held_out_loss"].value == pytest.approx(expected)
    assert "held_out_loss" in str(result)


def test_under_reshuffling_it_is_a_mean_over_whole_epochs():
    problem = sgdsim.FiniteSum(X, Y, ridge=0.5, sampling="reshuffle", held_out=OTHERS)
    asked = ["held_out_loss", {"own": lambda t: ((OTHERS[0] @ t - OTHERS[1]) ** 2).mean() / 2}]
    result = sgdsim.stationary(problem, 0.02, chains=64, steps=20, burn_in=200, statistics=asked)
    assert result["held_out_loss"].value == pytest.approx(result["own"].value)


def test_compare_scores_both_iterates_at_each_horizon(tmp_path):
    # With one row every chain is gradient descent, whose path is known.
    row, options = np.array([1.0, 2.0]), {"ridge": 0.5}
    suite = {
        "whole": sgdsim.FiniteSum([row], [1.0], **options),
        "split": sgdsim.FiniteSum([row], [1.0], held_out=OTHERS, **options),
    }
    path = [np.zeros(2)]
    for _ in range(8):
        path.append(path[-1] - 0.05 * ((row @ path[-1] - 1) * row + 0.5 * path[-1]))
    path = np.array(path)
    result = sgdsim.compare(suite, {"fixed": 0.05}, steps=8, horizons=[4], chains=2)
    result.save(tmp_path / "result.nc")
    result = sgdsim.load(tmp_path / "result.nc")
    tails = np.array([path[3:5].mean(axis=0), path[5:].mean(axis=0)])
    for name, theta in (("last_held_out_loss", path[[4, 8]]), ("tail_held_out_loss", tails)):
        whole, split = result.of("fixed")[name].value
        assert np.isnan(whole).all() and split == pytest.approx(held_out_loss(theta))
    table = str(result).partition("held-out rows")[2].partition("Cuts")[0]
    assert "split" in table and "whole" not in table


@pytest.mark.skipif(not HEART.exists(), reason="the real data sets are not beside the checkout")
def test_pflugs_mean_approaches_the_general_theorem_on_heart_scale(agrees):
    data = sgdsim.load_data(HEART)
    problem = sgdsim.FiniteSum(data.features, data.labels, "logistic", ridge=0.01)
    x, y, best = data.features, data.labels, problem.optimum
    miss = 1 / (1 + np.exp(y * (x @ best)))
    hessian = x.T * miss * (1 - miss) @ x / len(x) + 0.01 * np.eye(13)
    noise = np.cov(x.T * y * miss, bias=True)
    options = {
        "chains": 64,
        "steps": 2000,
        "statistics": "pflug_mean",
        "estimator": "rao_blackwell",
    }
    gaps, errors = [], []
    for step_size in (0.4, 0.02):
        theorem = -step_size / 2 * np.trace(hessian @ noise)
        found = sgdsim.stationary(problem, step_size, **options)["pflug_mean"]
        assert found.asymptotic == pytest.approx(theorem)
        gaps.append(found.value / theorem - 1)
        errors.append(found.stderr / -theorem)
    # The next term is of second order, so the gap falls with the step size: here 20 times.
    assert gaps[0] > 10 * errors[0] and errors[1] < 0.02
    agrees(found, theorem * (1 + gaps[0] / 20))
