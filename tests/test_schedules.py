"""Schedules against their formulas, at counts where 32 bits go wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sgdsim import InputError, LimitError, schedules, theory

N = 2**31 - 5
KNOWN = {"strong_convexity": 0.5, "smoothness": 1.0, "noise_variance": 2.0, "distance": 3.0}
FORMULAS = [
    (schedules.constant, (0.3,), lambda k: 0.3),
    (schedules.inverse_time, (0.5, 0.1), lambda k: min(0.1, 2 / (k + 1))),
    (schedules.polynomial, (2.0, 3.0, 2), lambda k: 2 / (3 + (k + 1) ** 2)),
    (schedules.exponential, (2.0, N), lambda k: 2 * N ** (-k / N)),
    (schedules.step_decay, (2.0, N), lambda k: 2 * 0.5 ** (k * 30 // N)),
    (schedules.cosine, (2.0, N), lambda k: 2 * np.sin(np.pi / 2 * (N - k) / N) ** 2),
    (schedules.linear_decay, (2.0, N), lambda k: 2 * (N - k) / N),
    (
        schedules.warmup_stable_decay,
        (2.0, N),
        lambda k: 2 * min((k + 1) / (0.05 * N), 1, (N - k) / (0.2 * N)),
    ),
]


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.mark.parametrize(("make", "numbers", "formula"), FORMULAS)
def test_formula_with_plain_and_traced_numbers(make, numbers, formula, x64):
    counts = [0, 1, 46_341, 50_000, 2**24 + 1, 46_340**2, N - 2, N - 1]
    wanted, counts = [formula(k) for k in counts], jnp.array(counts, jnp.int32)
    traced = jax.jit(lambda *given: make(*given)(counts))(*numbers)
    for found in make(*numbers)(counts), traced:
        np.testing.assert_allclose(found, wanted, rtol=1e-12 if x64 else 1e-5)


@pytest.mark.parametrize(("steps", "stages"), [(10, 3), (3, 7), (2**24 + 3, 5), (N, 100)])
def test_stage_edges_are_exact(steps, stages, x64):
    edges = [-(-j * steps // stages) for j in range(stages + 1)]
    counts = sorted({max(edge + shift, 0) for edge in edges for shift in (-1, 0, 1)})
    found = schedules.step_decay(1.0, steps, stages)(np.array(counts, np.int32))
    wanted = [min(k, steps - 1) * stages // steps for k in counts]
    assert np.round(-np.log2(found)).tolist() == wanted


def test_runs_past_32_bits():
    schedule = schedules.step_decay(1.0, 10**13, 10)
    with jax.enable_x64(True):
        assert schedule(np.array([10**12 - 1, 10**12])).tolist() == [1.0, 0.5]
    with jax.enable_x64(False), pytest.raises(LimitError, match="enable_x64"):
        schedule(0)


@jax.numpy_dtype_promotion("standard")  # optax itself mixes types
def test_agreement_with_optax():
    counts = jnp.arange(120)
    for ours, theirs in [
        (schedules.cosine(2.0, 100, 0.2), optax.cosine_decay_schedule(2.0, 100, 0.1)),
        (schedules.linear_decay(2.0, 100, 0.2), optax.linear_schedule(2.0, 0.2, 100)),
        (schedules.exponential(2, 100, 0.1), optax.exponential_decay(2, 100, 0.1, end_value=0.2)),
    ]:
        np.testing.assert_allclose(ours(counts), theirs(counts), rtol=1e-5)


def test_oracles_cut_at_the_ends_of_their_phases(x64):
    convex = {"exponent": 2.5, "noise_variance": 1.0}
    for make, phases, known in [
        (schedules.oracle_restarts, theory.oracle_phases(0.1, 24, **KNOWN), KNOWN),
        (
            schedules.uniformly_convex_restarts,
            theory.uniformly_convex_phases(0.1, 21, **convex),
            convex,
        ),
    ]:
        ends = phases.ends.astype(np.int32)
        assert ends[-1] > 2**24
        np.testing.assert_allclose(make(0.1, **known)(ends - 1), phases.step_sizes, rtol=1e-6)
        np.testing.assert_allclose(make(0.1, **known)(ends), phases.step_sizes / 2, rtol=1e-6)
        traced = jax.jit(lambda g, r, f=make, k=known, n=ends[:6]: f(g, factor=r, **k)(n))
        np.testing.assert_allclose(traced(0.1, 0.5), phases.step_sizes[1:7], rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: schedules.constant(-1), "step_size"),
        (lambda: schedules.step_decay(1, 10.5), "steps"),
        (lambda: schedules.step_decay(1, 10, factor=2), "factor"),
        (lambda: schedules.polynomial(1, power=np.nan), "power"),
        (lambda: schedules.oracle_restarts(1.0, **KNOWN), "initial"),
        (lambda: schedules.tabulated([[1.0]]), "step_sizes"),
    ],
)
def test_bad_numbers_are_named(call, name):
    with pytest.raises(InputError, match=name):
        call()
