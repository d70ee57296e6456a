"""Each rule against its definition, written out step by step in NumPy with the whole history.

A transcription is a generator. It reads the shared history and yields the factor of each step.
"""

import itertools
import math
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from sgdsim import diagnostics

STEP = 0.1


def pflug(run, burn_in=10_000, factor=0.25):
    total, last = 0.0, 0
    yield 1
    for n in itertools.count(2):
        total += run.g[n] @ run.g[n - 1]
        run.statistic = total
        if n > last + burn_in and total < 0:
            total, last = 0.0, n
            yield factor
        else:
            yield 1


def slope(run, spacing=1.5, first_exponent=5, threshold=0.6, factor=0.5):
    checks = {math.ceil(spacing**j) for j in range(first_exponent, 200)}
    last, m = 0, None
    for n in itertools.count(1):
        cut = False
        if n in checks:
            if m is not None:
                new, old = (np.sum((run.theta[k] - run.theta[last]) ** 2) for k in (n, m))
                run.statistic = (math.log(new) - math.log(old)) / (math.log(n) - math.log(m))
                cut = run.statistic < threshold
            last, m = (n, None) if cut else (last, n)
        yield factor if cut else 1


def patient(run, patience, threshold=0.01, factor=0.1):
    last, record, waited = 0, 0.0, 0
    for n in itertools.count(1):
        run.statistic = np.sum((run.theta[n] - run.theta[last]) ** 2)
        waited += 1
        if run.statistic > (1 + threshold) * record:
            record, waited = run.statistic, 0
        if waited == patience:
            last, record, waited = n, 0.0, 0
            yield factor
        else:
            yield 1


def path_ratio(run):
    checks, m, directions = {math.ceil(8 * 2 ** (j / 12)) for j in range(240)}, 0, []
    for n in itertools.count(1):
        if n not in checks:
            yield 1
            continue
        move, m = run.theta[n] - run.theta[m], n
        directions.insert(0, move / np.linalg.norm(move))
        faded = np.array([(7 / 8) ** age * u for age, u in enumerate(directions)])
        p, q = faded.sum(axis=0), np.sum(faded**2, axis=0)
        w = 1 / (q + q.mean() / 5)
        run.statistic = (w @ p**2) / (w @ q)
        yield np.clip(np.exp(0.1 * (run.statistic - 1.5)), 0.5, 1.2)


def stepwise_ratio(run, stepwise):
    checks = [math.ceil(8 * 2 ** (j / 4)) for j in range(80)]
    for n in itertools.count(1):
        if n not in checks:
            yield 1
            continue
        j = checks.index(n)
        m = checks[j - 4] if j >= 4 else 0
        path = np.sum(np.diff(run.theta[m : n + 1], axis=0) ** 2)
        run.statistic = np.sum((run.theta[n] - run.theta[m]) ** 2) / path
        yield np.clip(run.statistic**0.3, 0.5, 1.2)


def batch_means(samples, parts, test_every):
    length = max(k for k in range(1, 26) if test_every % k == 0)
    while len(samples) // (parts * length) >= 32:
        length *= 2
    count, end = len(samples) // (parts * length), len(samples) // length * length
    return np.reshape(samples[end - count * length : end], (count, length)).mean(axis=1)


def half_width(means, level):
    return stats.t.ppf(1 - level / 2, len(means) - 1) * stats.sem(means)


def relation(run, holds, momentum, test_every, factor):
    left, right = [], []
    for n in itertools.count(1):
        left.append(run.theta[n - 1] @ run.g[n])
        right.append(run.gamma * (1 + momentum) * (run.v @ run.v) / 2)
        if n % test_every == 0 and holds(*(batch_means(x, 2, test_every) for x in (left, right))):
            left, right = [], []
            yield factor
        else:
            yield 1


def yaida(run, step_size, momentum=0.0, tolerance=0.01, test_every=1000, factor=0.1):
    def holds(left, right):
        run.statistic = left.mean() / right.mean()
        return abs(run.statistic - 1) < tolerance

    return relation(run, holds, momentum, test_every, factor)


def sasa(run, step_size, momentum=0.0, tolerance=0.02, level=0.2, test_every=1000, factor=0.1):
    def holds(left, right):
        gap = left - right
        run.statistic = gap.mean() / right.mean()
        return abs(gap.mean()) + half_width(gap, level) < tolerance * right.mean()

    return relation(run, holds, momentum, test_every, factor)


def sasa_plus(run, level=0.05, min_samples=1000, test_every=100, factor=0.1):
    terms = []
    for n in itertools.count(1):
        terms.append(run.theta[n - 1] @ -run.v - run.gamma * (run.v @ run.v) / 2)
        if n % test_every == 0 and len(means := batch_means(terms, 8, test_every)) > 1:
            run.statistic = means.mean() / stats.sem(means)
            if len(terms) / 8 >= min_samples and abs(means.mean()) <= half_width(means, level):
                terms = []
                yield factor
                continue
        yield 1


def replay(transcription, settings, start, gradients, momentum):
    """The step size, the statistic and the number of cuts after each step."""
    run = SimpleNamespace(theta=[start], g=[None, *gradients], v=0, gamma=STEP, statistic=0.0)
    factors, rows, cuts = transcription(run, **settings), [], 0
    for gradient in gradients:
        run.v = momentum * run.v - gradient
        run.theta.append(run.theta[-1] + run.gamma * run.v)
        factor = next(factors)
        run.gamma, cuts = min(STEP, run.gamma * factor), cuts + (factor < 1)
        rows.append((run.gamma, run.statistic, cuts))
    return np.transpose(rows)


HEAVY = {"step_size": STEP, "momentum": 0.5, "factor": 0.5}
EARLY = {"min_samples": 100, "level": 0.8, "factor": 0.5}
# The rule, its transcription, its settings and the step of its first cut.
CASES = {
    "pflug": (diagnostics.pflug, pflug, {}, 10001),
    "pflug-short": (diagnostics.pflug, pflug, {"burn_in": 100, "factor": 0.5}, 214),
    "slope": (diagnostics.distance, slope, {}, 39),
    "slope-doubling": (diagnostics.distance, slope, {"spacing": 2, "first_exponent": 0}, 64),
    "slope-dense": (diagnostics.distance, slope, {"spacing": 1.1, "threshold": 0.1}, 26),
    "patience": (diagnostics.distance, patient, {"patience": 1000}, 1774),
    "yaida": (diagnostics.yaida, yaida, {"step_size": STEP}, 2000),
    "yaida-heavy": (diagnostics.yaida, yaida, {**HEAVY, "test_every": 128}, 128),
    "sasa": (diagnostics.sasa, sasa, {"step_size": STEP}, 4000),
    "sasa-heavy": (diagnostics.sasa, sasa, {**HEAVY, "tolerance": 0.05, "test_every": 200}, 200),
    "sasa_plus": (diagnostics.sasa_plus, sasa_plus, {}, 8000),
    "sasa_plus-early": (diagnostics.sasa_plus, sasa_plus, EARLY, 1000),
    "path_ratio": (diagnostics.path_ratio, path_ratio, {}, 8),
    "path_ratio-stepwise": (diagnostics.path_ratio, stepwise_ratio, {"stepwise": True}, 39),
}


@pytest.mark.parametrize("case", CASES)
def test_rule_matches_its_transcription(case, train):
    rule, transcription, settings, first_cut = CASES[case]
    momentum, start = settings.get("momentum", 0.0), np.linspace(-3, 3, 8)
    noise = np.random.default_rng(1).standard_normal((21_000, 8))
    with jax.enable_x64():
        run = jax.device_get(
            train(rule(optax.sgd(STEP, momentum or None), **settings), start, noise)
        )
    step_sizes, statistics, cuts = replay(transcription, settings, start, run.gradients, momentum)
    assert_array_equal(run.history.cuts, cuts)
    assert_allclose(STEP * run.history.scale, step_sizes, rtol=1e-9)
    assert_allclose(run.history.statistic, statistics, rtol=1e-4, atol=1e-9)
    assert np.argmax(cuts > 0) + 1 == first_cut
