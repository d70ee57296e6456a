"""Coverage where few chains carry the mean. Each row of an array is one run."""

import numpy as np
import pytest

from sgdsim.results import estimates
from sgdsim.studies import noise_checks, validity

RUNS = 2000


def judged(values, known=True, **options):
    diverged = np.zeros(len(values), int)
    return validity.valid_mean(values, 4, lambda order: known, diverged, **options)


def holds(estimate, truth, answered=0.95):
    given = np.isfinite(estimate.value)
    low, high = estimate.interval
    assert given.mean() >= answered
    covered = ((low <= truth) & (truth <= high))[given]
    assert covered.mean() > 0.93 - 3 * np.sqrt(0.93 * 0.07 / len(covered))


@pytest.mark.parametrize("chains", [16, 64, 512])
@pytest.mark.parametrize("expected_hits", [0.01, 1, 3, 6])
@pytest.mark.parametrize("steps", [1, 1000])
def test_events_that_few_chains_saw(chains, expected_hits, steps):
    random, chance = np.random.default_rng(0), expected_hits / chains
    stay = 1 if steps == 1 else 3
    shares = (random.random((RUNS, chains)) < chance) * random.geometric(1 / stay, (RUNS, chains))
    truth = chance * stay / steps
    for values, mean in ((shares / steps, truth), (1 - shares / steps, 1 - truth)):
        estimate = judged(values, limits=lambda usual: (0.0, 1.0))
        holds(estimate, mean, answered=1)
        assert np.mean(abs(estimate.value - mean) > 5 * estimate.stderr) < 0.01


def test_rare_jumps_of_unknown_size():
    random = np.random.default_rng(0)
    values = (random.random((RUNS, 64)) < 4 / 64) * random.exponential(size=(RUNS, 64))
    estimate = judged(values, limits=lambda usual: (-np.inf, np.inf))
    holds(estimate, 4 / 64)
    assert (np.isnan(estimate.value) == ~values.any(axis=1)).all()


def test_a_proportion_of_zero_has_an_error():
    assert estimates.proportion(np.zeros(64, bool)).stderr > 1 / 64


@pytest.mark.parametrize("chains", [64, 1024])
@pytest.mark.parametrize("sigma", [1, 1.5, 2])
def test_lognormal_chains(chains, sigma):
    values = np.random.default_rng(0).lognormal(0, sigma, (RUNS, chains))
    holds(judged(values), np.exp(sigma**2 / 2))


def test_a_chi_square_keeps_its_error_bar():
    values = np.random.default_rng(0).chisquare(1, (RUNS, 64))
    estimate = judged(values, known=None, lowest=0.0)
    holds(estimate, 1, answered=0.995)
    assert np.median(estimate.stderr / estimates.mean(values).stderr) < 1.05


def test_records_pool_their_evidence_of_an_infinite_mean():
    random, steps = np.random.default_rng(0), np.geomspace(100, 10_000, 25)
    heavy, benign = (
        np.mean([np.isnan(judged(draw(), None, steps=steps).value) for _ in range(50)])
        for draw in (lambda: random.pareto(0.6, (25, 64)), lambda: random.chisquare(1, (25, 64)))
    )
    assert heavy > 0.95
    assert benign < 0.005


def test_a_sample_of_noise_shows_a_power_tail_and_no_other():
    random, n = np.random.default_rng(0), 2**15
    assert noise_checks.tail_index(abs(random.standard_cauchy(n))) == pytest.approx(1, abs=0.4)
    assert noise_checks.tail_index(abs(random.standard_t(1.8, n))) < 2.5
    outliers = random.normal(size=n) * np.where(random.random(n) < 0.02, 100, 1)
    for light in (random.normal(size=(3, n)).prod(axis=0), random.standard_t(5, n), outliers):
        assert noise_checks.tail_index(abs(light)) == np.inf
