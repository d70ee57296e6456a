import hypothesis
import numpy as np
import pytest
from hypothesis import strategies
from hypothesis.extra.numpy import arrays
from scipy import stats

import sgdsim
from sgdsim.results import estimates, tails

REPEATS = 2000


def coverage(estimate, truth):
    return np.mean((estimate.interval[0] <= truth) & (truth <= estimate.interval[1]))


def near_95(share, repeats):
    """Whether a share is compatible with a coverage between 94 and 96%."""
    return abs(share - 0.95) < 0.01 + 4.5 * (0.95 * 0.05 / repeats) ** 0.5


@pytest.mark.parametrize("chains", [2, 3, 8, 100])
def test_coverage_on_few_normal_chains(chains):
    values = np.random.default_rng(0).normal(size=(40_000, chains))
    assert near_95(coverage(estimates.mean(values), 0), 40_000)


def test_the_interval_allows_for_skew():
    values = np.random.default_rng(0).chisquare(1, (40_000, 16))
    estimate = estimates.mean(values)
    student = np.abs(estimate.value - 1) < stats.t.ppf(0.975, 15) * estimate.stderr
    assert near_95(coverage(estimate, 1), 40_000)
    assert not near_95(student.mean(), 40_000)


def test_coverage_of_a_slowly_mixing_mean_on_eight_chains():
    # Intervals that took the steps as independent would cover 15% here.
    problem = sgdsim.Quadratic(1, 1)
    found = [
        sgdsim.stationary(problem, 0.01, chains=8, steps=2000, seed=seed, statistics="excess_risk")
        for seed in range(REPEATS)
    ]
    share = np.mean([coverage(r["excess_risk"], r["excess_risk"].exact) for r in found])
    assert near_95(share, REPEATS)


def test_a_symmetric_sample_gets_students_interval():
    values = np.array([-3.0, -1, 0, 1, 3]) + 10
    expected = stats.t.interval(0.95, 4, 10, stats.sem(values))
    assert estimates.mean(values).interval == pytest.approx(expected)


@pytest.mark.parametrize("hits", [0, 1, 30, 100])
def test_proportions_get_the_exact_binomial_interval(hits):
    expected = stats.binomtest(hits, 100).proportion_ci()
    assert estimates.proportion(np.arange(100) < hits).interval == pytest.approx(tuple(expected))


@hypothesis.given(
    arrays(float, strategies.integers(2, 30), elements=strategies.integers(-1000, 1000)),
    strategies.sampled_from([1e-150, 1.0, 1e150]),
)
def test_the_interval_holds_the_value_at_any_scale(values, scale):
    plain, scaled = estimates.mean(values), estimates.mean(values * scale)
    assert scaled.interval[0] <= scaled.value <= scaled.interval[1]
    assert np.array(scaled.interval) / scale == pytest.approx(plain.interval, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("chains", [32, 256, 1024, 16_384])
def test_the_tail_test_spares_a_chi_square(chains):
    values = np.random.default_rng(0).chisquare(1, (400, chains))
    assert tails.too_heavy(values, 1).mean() < 0.02


def test_the_tail_test_finds_an_infinite_variance():
    values = np.random.default_rng(0).pareto(1.2, (400, 1024))
    assert tails.too_heavy(values, 1).mean() > 0.95


def test_quantiles_match_numpy():
    values = np.random.default_rng(0).normal(size=(3, 37))
    np.testing.assert_allclose(
        estimates.quantiles(values), np.quantile(values, estimates.QUANTILES, 1)
    )


@pytest.mark.parametrize("chains", [64, 1024])
def test_the_spread_test_tells_a_wide_lognormal_from_a_chi_square(chains):
    normals = np.random.default_rng(0).normal(size=(2000, chains))
    wide, benign = (
        tails.too_spread(v, estimates.mean(v)) for v in (np.exp(4 * normals), normals**2)
    )
    assert wide.mean() > 0.9
    assert benign.mean() < 0.005
