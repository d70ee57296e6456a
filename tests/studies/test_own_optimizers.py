"""Optimizers and functions that bare optax and JAX accept run as they do there."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sgdsim import Custom, InputError, Quadratic, exact_risk, simulate


@pytest.fixture(autouse=True)
def as_users_run():
    with jax.numpy_dtype_promotion("standard"):
        yield


def test_an_optimizer_is_recognised_at_the_real_shapes():
    by_size = optax.stateless(lambda g, p: -0.5 / g.size * g)
    run = simulate(Quadratic(10 * np.ones(20), 1.0), by_size, steps=200, chains=2)
    assert run["excess_risk"].exact[-1] == pytest.approx(10 * 0.025 / 1.75)
    problem, schedule = Quadratic(np.ones(20), 1.0), lambda n: 1 / (n + 1.0)
    found = exact_risk(problem, optax.chain(optax.scale_by_schedule(schedule), by_size), steps=9)
    np.testing.assert_allclose(found["step_size"].value, 0.025 / (found.steps + 1))


def test_a_step_size_that_depends_on_the_start_has_no_exact_curve():
    relative = optax.GradientTransformation(lambda p: p @ p, lambda g, s, p=None: (-s * g, s))
    with pytest.raises(InputError, match="no exact curve"):
        exact_risk(Quadratic(1.0, 1.0), relative, start=[0.5])


class Noise(NamedTuple):
    rng: jax.Array


@pytest.mark.parametrize("make", [jax.random.PRNGKey, jax.random.key])
def test_each_chain_has_its_own_keys_whatever_they_are_called(make):
    def update(gradient, state, params=None):
        rng = jax.random.split(state.rng[0])
        return -0.1 * (gradient + jax.random.normal(rng[1], gradient.shape)), Noise(rng)

    noisy = optax.GradientTransformation(lambda p: Noise(jax.random.split(make(0))), update)
    ends = simulate(Quadratic(1, 0), noisy, chains=2000, steps=100).final_iterates
    assert abs(ends.var() * 19 - 1) < 4.5 * (2 / 2000) ** 0.5


def test_noise_that_all_chains_would_share_is_refused():
    def update(gradient, count, params=None):
        key = jax.random.fold_in(jax.random.key(0), count)
        return jax.random.normal(key, gradient.shape) - gradient, count + 1

    with pytest.raises(InputError, match="same noise"):
        simulate(Quadratic(1, 0), optax.GradientTransformation(lambda p: jnp.int32(0), update))


@pytest.mark.parametrize(
    ("kind", "advance", "mix"),
    [
        (jnp.int32, lambda s: s * 1103515245 + 12345, lambda s: s),
        (jnp.asarray, lambda s: s + 1, lambda s: s * 1103515245),
    ],
)
def test_integers_that_wrap_keep_their_width(kind, advance, mix):
    def update(gradient, state, params=None):
        state = advance(state)
        return -0.1 * gradient * (1 + (mix(state) >> 16) / 2**16), state

    theta, state = jnp.ones(1), jnp.int32(1)
    for _ in range(5):
        move, state = update(theta, state)
        theta += move
    optimizer = optax.GradientTransformation(lambda p: kind(1), update)
    run = simulate(Quadratic(1.0, 0.0), optimizer, start=[1.0], steps=5, chains=1)
    np.testing.assert_allclose(run.final_iterates[0], theta, rtol=1e-5)


@jax.custom_vjp
def half_square(x):
    return x * x / 2


half_square.defvjp(lambda x: (half_square(x), x), lambda x, g: (g * x,))


def test_a_custom_vjp_in_the_loss_and_in_the_optimizer(same):
    def run(function):
        problem = Custom(lambda t, x: function(t - x), lambda d: d.normal(), 1.0, optimum=0.0)
        assert problem.suggested_step_size == pytest.approx(0.5)
        return simulate(problem, optax.stateless(lambda g, p: -g / (9 + function(g))), steps=5)

    same(run(half_square), run(lambda x: x * x / 2), 1e-8)


def test_a_callback_runs_in_32_bits_and_is_refused_in_64():
    def optimizer(dtype):
        def tanh(g):
            result = jax.ShapeDtypeStruct(g.shape, dtype)
            return jax.pure_callback(np.tanh, result, g.astype(dtype), vmap_method="expand_dims")

        return optax.stateless(lambda g, p: -0.1 * tanh(g))

    run = simulate(Quadratic(1.0, 0.0), optimizer(np.float32), start=[1.0], steps=1, chains=2)
    np.testing.assert_allclose(run.final_iterates, 1 - 0.1 * np.tanh(1), rtol=1e-6)
    with pytest.raises(InputError, match="callback with a 64-bit result"):
        simulate(Quadratic(1.0, 0.0), optimizer(np.float64))


def test_a_sampler_may_use_mutable_arrays():
    def sample(draw):
        normals = draw.normal(3)

        def add(i, total):
            cell = jax.new_ref(jnp.zeros(()))
            cell[...] += normals[i]
            return total + cell[...]

        return jax.lax.fori_loop(0, 3, add, 0.0)

    found, wanted = (
        simulate(Custom(lambda t, x: (t - x) ** 2, each, 1.0), 0.1, steps=5).final_iterates
        for each in (sample, lambda draw: draw.normal(3).sum())
    )
    np.testing.assert_allclose(found, wanted, atol=1e-5)
