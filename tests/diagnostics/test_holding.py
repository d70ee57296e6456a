"""Steps that cannot move are no evidence of convergence."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sgdsim import diagnostics
from sgdsim.diagnostics.holding import constant_sgd, never_holds

STEP = 0.125
RULES = {
    "pflug": functools.partial(diagnostics.pflug, burn_in=50),
    "slope": diagnostics.distance,
    "patience": functools.partial(diagnostics.distance, patience=50),
    "yaida": functools.partial(diagnostics.yaida, step_size=STEP, tolerance=0.25, test_every=20),
    "sasa_plus": functools.partial(diagnostics.sasa_plus, min_samples=20, test_every=5),
    "stepwise": functools.partial(diagnostics.path_ratio, stepwise=True),
}
START = np.ones(4, np.float32)
NOISE = np.random.default_rng(5).standard_normal((1500, 4)).astype(np.float32)
DRIFT = np.ones_like(NOISE)


def frozen(first, last):
    return optax.sgd(lambda n: jnp.where((n >= first) & (n < last), 0.0, STEP))


@pytest.mark.parametrize("name", RULES)
def test_a_freeze_under_steady_drift_causes_no_cut(name, train):
    for first, last in (0, 1000), (200, 1000):
        history = train(RULES[name](frozen(first, last)), -START, DRIFT, curvature=0).history
        assert_array_equal([history.scale, history.cuts + 1, history.last_cut + 1], 1)


@pytest.mark.parametrize("name", ["pflug", "patience", "yaida", "sasa_plus"])
def test_the_first_stage_begins_with_the_first_move(name, train):
    late = train(RULES[name](frozen(0, 1000)), START, NOISE).history
    prompt = train(RULES[name](optax.sgd(STEP)), START, NOISE[1000:]).history
    assert prompt.cuts[-1] > 0
    assert_array_equal(late.cuts, np.append(np.zeros(1000), prompt.cuts))
    assert late.last_cut[-1] == 1000 + prompt.last_cut[-1]


@pytest.mark.parametrize("name", RULES)
def test_a_layer_without_a_gradient_is_not_cut(name, train):
    gradients = {"late": DRIFT * (np.arange(1500) >= 1000)[:, None], "live": NOISE}
    optimizer = RULES[name](optax.sgd(STEP), per_layer=True)
    history = train(optimizer, {"late": -START, "live": START}, gradients, curvature=0).history
    assert_array_equal(history.scale["late"], 1)


@pytest.mark.parametrize("name", ["slope", "patience", "sasa_plus", "stepwise"])
def test_an_optimizer_that_seldom_moves_is_cut_only_once_it_settles(name, train):
    seldom = optax.sgd(lambda n: jnp.where(n % 16 == 15, 0.5, 0.0))
    optimizer = RULES[name](seldom)
    assert train(optimizer, -START, DRIFT, curvature=0).history.scale.min() == 1
    assert train(optimizer, START, np.tile(NOISE, (4, 1))).history.scale[-1] < 1


def test_a_step_size_injected_from_outside_can_hold(train):
    def make(learning_rate):
        return RULES["pflug"](optax.sgd(learning_rate))

    optimizer = optax.inject_hyperparams(make)(lambda n: jnp.where(n < 1400, 0.0, STEP))
    history = train(optimizer, 0 * START, NOISE).history
    assert_array_equal(history.cuts[:1450], 0)


@pytest.mark.parametrize("name", RULES)
def test_the_shortcut_for_sgd_changes_no_cut(name, train):
    sparse = NOISE * (NOISE[::-1, :1] > 0.5)
    short, full = (
        train(RULES[name](optax.sgd(size), watch=True), START, sparse, curvature=0).history
        for size in (STEP, optax.constant_schedule(STEP))
    )
    assert_array_equal(short.last_cut, full.last_cut)
    assert_allclose(short.statistic, full.statistic, rtol=1e-3, atol=1e-4)


def test_only_sgd_that_is_known_to_move_takes_the_shortcut():
    def takes(inner):
        return never_holds(optax.with_extra_args_support(inner), START, inner.init(START))

    assert all(map(takes, [optax.sgd(0.1), optax.sgd(0.1, 0.9)]))
    assert not any(map(takes, [optax.sgd(0.0), optax.set_to_zero(), optax.adam(0.1), frozen(5, 9)]))
    assert jax.jit(lambda size: takes(constant_sgd(size)) and not takes(optax.sgd(size)))(0.1)
