import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import sgdsim
from sgdsim import tracing
from sgdsim.engine import devices, stepper
from sgdsim.engine.kernels.xla.cpu import fusing, options
from sgdsim.engine.kernels.xla.lanes import Lanes

UNARY = "sin cos acos exp exp2 expm1 log log1p tanh logistic sqrt rsqrt erf erfc floor round sign"


def looped(turn, values):
    """One turn of a loop whose length XLA cannot know: the compiled entry, and its result."""

    def whole(values, turns):
        def loop(first):
            return lax.fori_loop(0, turns, lambda _, each: turn(each), first)

        return fusing.as_one(loop, values, turns < 0)

    lowered = jax.jit(whole).lower(values, 1)
    compiled = lowered.compile(options.for_cpu(devices.host(), lowered.as_text()))
    return compiled.as_text().partition("ENTRY")[2], compiled(values, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_function_computes_what_separate_calls_do(dtype):
    def turn(rows):
        return [getattr(lax, name)(row) for name, row in zip(UNARY.split(), rows, strict=True)]

    values = [np.linspace(0.01, 0.99, 512, dtype=dtype)] * len(UNARY.split())
    with tracing.precise():
        text, found = looped(turn, values)
        np.testing.assert_allclose(found, jax.jit(turn)(values), rtol=1e-5)
    # Had XLA ignored the marks, it would have inlined the call and left the loop in its place.
    assert re.search(r" call\(.*using_all.*xla_cpu_small_call", text) and " while(" not in text


@pytest.mark.parametrize("turn", [jnp.sort, jnp.linalg.inv, lambda a: a @ a])
def test_a_loop_that_needs_a_library_is_left_alone(turn):
    values = np.eye(40, dtype=np.float32)[::-1] * 2
    text, found = looped(turn, values)
    np.testing.assert_allclose(found, turn(values))
    assert " while(" in text and "xla_cpu_small_call" not in text


def test_a_problem_may_have_numbers_that_xla_finds_no_use_for():
    # With one row, the choice of a row comes to nothing.
    problem = sgdsim.FiniteSum([[1.0]], [1.0])
    assert (sgdsim.simulate(problem, 0.5, steps=2).final_iterates == 0.75).all()


def test_a_users_function_may_close_over_an_array_that_begins_with_zero():
    weights = np.array([0.0, -2.0, 1.0])
    statistics = [{"weighted": lambda theta: (theta * weights).sum()}, "mean"]
    result = sgdsim.stationary(sgdsim.Quadratic([1, 0.6, 0.3], 1), 0.1, statistics=statistics)
    assert result["weighted"].value == pytest.approx(result["mean"].value @ weights)


@pytest.mark.parametrize("columns", [3, 40])
def test_a_users_own_table_gives_the_chains_of_a_finite_sum(columns):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(300, columns)), random.normal(size=300)
    features[0, 0] = 0

    def sample(draw):
        row = draw.integers(300)
        return jnp.asarray(features)[row], jnp.asarray(labels)[row]

    own = sgdsim.Custom(lambda theta, row: (row[0] @ theta - row[1]) ** 2 / 2, sample, features[1])
    found, wanted = (
        sgdsim.simulate(problem, 0.01, start=features[1], steps=99, records=1).final_iterates
        for problem in (own, sgdsim.FiniteSum(features, labels))
    )
    np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_long_vectors_give_the_same_chains_alone_as_in_tiles():
    problem = sgdsim.LeastSquares(np.ones(600), optimum=1)
    few, many = (sgdsim.simulate(problem, 1e-3, chains=n, steps=9).final_iterates for n in (3, 200))
    np.testing.assert_allclose(few, many[:3], atol=1e-12)


@pytest.mark.parametrize("shape", [(7,), (7, 3), (7, 2, 3)])
@pytest.mark.parametrize("each", [(), (2,)])
@pytest.mark.parametrize("axis", [0, -1])
def test_rows_are_taken_as_jax_takes_them(shape, each, axis):
    table = jnp.arange(np.prod(shape)).reshape(shape)
    rows = np.moveaxis(np.resize([0, 6, -2, 3, 99], (*each, 5)), -1, axis)
    found = jax.jit(Lanes(5, axis).map(lambda own: table[own]))(rows)
    np.testing.assert_array_equal(found, jax.vmap(lambda own: table[own], axis, axis)(rows))


@pytest.mark.parametrize(
    ("shape", "axis"), [((96,), 0), ((3, 205), 1), ((111, 2), 0), ((9, 11), None)]
)
@pytest.mark.parametrize("chains", [0, -1])
def test_a_sum_in_chunks_misses_no_term(shape, axis, chains):
    values = np.random.default_rng(0).integers(99, size=(*shape, 3), dtype=np.int32)
    found = jax.jit(Lanes(3, chains).map(lambda own: own.sum(axis)))(
        np.moveaxis(values, -1, chains)
    )
    np.testing.assert_array_equal(
        np.moveaxis(found, chains, -1), values.sum((0, 1) if axis is None else axis)
    )


def test_a_long_sum_keeps_its_digits_in_float32():
    values = np.full((10**6, 2), 0.1, np.float32)
    with tracing.precise():
        lowered = jax.jit(Lanes(2).map(jnp.sum)).lower(values)
        total = lowered.compile(options.for_cpu(devices.host(), lowered.as_text()))(values)
    np.testing.assert_allclose(total, 1e5, 1e-6)


def test_a_pause_between_chunks_takes_no_reading(monkeypatch):
    class Readings(sgdsim.Statistic):
        def init(self, view):
            return jnp.zeros_like(view.theta[0])

        def read(self, memory, totals, view):
            return memory + 1, memory + 1

    monkeypatch.setattr(stepper, "_FIRST_CHUNK_VALUES", 1)
    options = {"steps": 5000, "records": 1, "statistics": {"taken": Readings()}}
    assert sgdsim.simulate(sgdsim.Quadratic(1, 1), 0.1, **options)["taken"].value == [1]
