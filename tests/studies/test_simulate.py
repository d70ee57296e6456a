import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sgdsim import (
    InputError,
    LeastSquares,
    Quadratic,
    UnstableError,
    diagnostics,
    simulate,
    tracing,
)
from sgdsim.engine import methods
from sgdsim.noise import Draw
from sgdsim.studies import optimizers

H = np.array([[1.0, 0.3], [0.3, 0.5]])
OPTIMUM, START = np.array([1.0, -2.0]), np.array([3.0, 1.0])
NOISELESS = Quadratic(H, 0, OPTIMUM)

OPTIMIZERS = {
    "nesterov": optax.sgd(0.1, momentum=0.9, nesterov=True),
    "adam, in the original basis": optax.adam(0.1),
    "weight decay, which sees theta": optax.adamw(0.1, weight_decay=0.5),
    "polyak, which reads the loss": optax.polyak_sgd(0.5),
    "a state of fixed types": optax.MultiSteps(optax.sgd(0.3), 3).gradient_transformation(),
}


def path(optimizer, steps):
    """theta_0, ..., theta_steps by a plain loop."""
    optimizer, thetas = optax.with_extra_args_support(optimizer), [START]
    with tracing.precise():
        state, update = optimizer.init(jnp.asarray(START)), jax.jit(optimizer.update)
        for _ in range(steps):
            offset = thetas[-1] - OPTIMUM
            move, state = update(H @ offset, state, thetas[-1], value=offset @ H @ offset / 2)
            thetas.append(thetas[-1] + np.asarray(move))
    return np.array(thetas)


def risk(theta):
    return (theta - OPTIMUM) @ H @ (theta - OPTIMUM) / 2


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_any_optimizer_follows_its_plain_loop(name):
    with jax.numpy_dtype_promotion("standard"):  # optax itself mixes types
        expected = path(OPTIMIZERS[name], 37)
        run = simulate(NOISELESS, OPTIMIZERS[name], start=START, steps=37, chains=2)
    np.testing.assert_allclose(run.final_iterates, [expected[-1]] * 2, rtol=1e-6)
    np.testing.assert_allclose(run["excess_risk"].value, [*map(risk, expected[run.steps])], 1e-4)


@pytest.mark.parametrize(("fraction", "records"), [(0.5, 50), (0.875, range(1, 200)), (1, [7, 9])])
def test_averages_follow_their_definitions(fraction, records):
    names = ["polyak", "tail", "weighted", "richardson_romberg"]
    options = {"averages": names, "tail_fraction": fraction, "records": records}
    run = simulate(NOISELESS, 0.02, start=START, steps=200, chains=2, **options)
    thetas, doubled = path(optax.sgd(0.02), 200), path(optax.sgd(0.04), 200)
    definitions = {
        "polyak": lambda n: thetas[:n].mean(0),
        "tail": lambda n: thetas[n + 1 - max(round(fraction * n), 1) : n + 1].mean(0),
        "weighted": lambda n: np.average(thetas[: n + 1], 0, np.arange(n + 1)),
        "richardson_romberg": lambda n: (2 * thetas - doubled)[:n].mean(0),
    }
    for name, average in definitions.items():
        expected = [risk(average(n)) for n in run.steps]
        np.testing.assert_allclose(run[f"{name}_excess_risk"].value, expected, rtol=1e-9)


def test_records_are_log_spaced_and_end_at_the_last_step(instance):
    run = simulate(instance, optax.sgd(0.01), steps=12_345)
    assert (run.steps[0], run.steps[-1]) == (1, 12_345)
    np.testing.assert_allclose(np.diff(np.log(run.steps[-20:])), np.log(12_345) / 49, rtol=0.02)
    assert (np.diff(run["excess_risk"].quantiles, axis=0) > 0).all()


def test_steps_too_small_for_float32():
    run = simulate(Quadratic(1, 0), optax.sgd(2e-8), start=[1.0], steps=4e6, chains=1)
    assert run.final_iterates[0, 0] == pytest.approx(np.exp(-0.08), rel=1e-8)


def test_a_long_average_does_not_freeze():
    # A float32 running sum of ones stops growing at 2^24.
    options = {"averages": "polyak", "chains": 1, "precision": "float32"}
    run = simulate(Quadratic(1, 0, optimum=1), 0.5, start=[1.0], steps=2**24 + 2**22, **options)
    assert run["polyak_excess_risk"].value[-1] < 1e-25


def test_a_schedule_gets_a_64_bit_count():
    optimizer = optax.sgd(lambda n: 2 / ((n + 1) * (n + 2)).astype(float))
    run = simulate(Quadratic(1, 1), optimizer, steps=49_999, chains=2)
    assert run["step_size"].value[-1] == pytest.approx(2 / (50_000 * 50_001), rel=1e-12)
    with tracing.precise(), jax.numpy_dtype_promotion("standard"):
        nested = methods.Optax(lambda: optax.MultiSteps(optimizer, 2), {})
        state = nested.init(jnp.zeros(1), Draw(None, jnp.float64))
    assert optax.tree.get(state, "count").dtype == jnp.int64


def test_an_optimizer_with_a_key_gives_independent_chains():
    with jax.numpy_dtype_promotion("standard"):
        optimizer = optax.noisy_sgd(0.1, eta=1.0, gamma=0.0, key=0)
        first, second = (
            simulate(Quadratic(1, 0), optimizer, chains=2000, steps=100, seed=seed).final_iterates
            for seed in (0, 1)
        )
    assert abs(first.var() * 19 - 1) < 4.5 * (2 / 2000) ** 0.5
    assert abs(np.corrcoef(first.T, second.T)[0, 1]) < 4.5 / 2000**0.5


def test_the_step_size_in_force():
    assert simulate(NOISELESS, optax.sgd(0.1, 0.9), steps=5)["step_size"].value[-1] == 0.1
    assert np.isnan(simulate(NOISELESS, optax.sign_sgd(0.1), steps=5)["step_size"].value).all()


def test_diverged_chains_are_counted_and_never_averaged_away():
    run = simulate(LeastSquares(1), optax.sgd(1.5, 0.9, nesterov=True), chains=100, steps=3000)
    assert run.diverged[0] == 0
    assert run.diverged[-1] > 0
    assert np.isnan(run["excess_risk"].value[run.diverged > 0]).all()
    assert f"{run.diverged[-1]} of 100 chains diverged" in run["excess_risk"].reason


def test_a_mean_that_rare_chains_carry_is_withheld(agrees):
    # Without label noise the risk is lognormal, and its mean soon lies beyond every chain drawn.
    risk = simulate(LeastSquares(1, 0), 0.1, start=1, chains=1024, steps=2000)["excess_risk"]
    agrees(risk.select((slice(10),)))
    assert np.isnan(risk.value[-5:]).all()
    assert "dominate" in risk.reason


def test_a_rule_that_freezes_at_random_keeps_its_curve():
    problem = LeastSquares(1 / np.arange(1, 21), optimum=1)
    rule = diagnostics.pflug(optax.sgd(0.14), burn_in=100, factor=0.5)
    assert simulate(problem, rule, chains=1024, steps=20_000)["excess_risk"].reason is None


@pytest.mark.parametrize(
    ("problem", "optimizer"),
    [
        (LeastSquares(1), optax.sgd(0.7, momentum=0.0)),
        (LeastSquares([1, 0]), 0.7),
        (Quadratic([1, 0], 1), 2.01),
        (Quadratic(1, 1), optax.sgd(3.01, momentum=0.5)),
    ],
)
def test_an_unstable_step_size_is_refused_in_any_form(problem, optimizer):
    with pytest.raises(UnstableError):
        simulate(problem, optimizer)


def test_an_unstable_schedule_or_twin_gets_no_estimate():
    run = simulate(LeastSquares(1), optax.sgd(optax.constant_schedule(0.7)), steps=1000)
    assert np.isnan(run["excess_risk"].value).all()
    run = simulate(Quadratic(1, 1), 1.05, steps=1000, averages="richardson_romberg")
    assert run["excess_risk"].reason is None
    assert "double steps" in run["richardson_romberg_excess_risk"].reason


def test_only_the_heavy_ball_is_taken_for_it():
    def recognised(optimizer):
        return optimizers.constant_sgd(optimizers.method_of(optimizer, NOISELESS))

    assert recognised(optax.sgd(0.1, 0.9)) == (0.1, 0.9)
    assert recognised(optax.chain(optax.scale(2.0), optax.sgd(0.1))) == (0.2, 0)
    assert recognised(optax.sgd(0.1, 0.9, nesterov=True)) is None
    assert recognised(optax.chain(optax.add_decayed_weights(0.1), optax.sgd(0.1))) is None
    assert recognised(optax.chain(optax.clip(5.0), optax.sgd(0.1))) is None


def test_benign_curves_have_no_holes():
    optimizer = optax.sgd(0.01, momentum=0.5, nesterov=True)
    runs = [simulate(LeastSquares(1), optimizer, steps=1000, seed=seed) for seed in range(100)]
    # The tail tests are set to spare a chi-square at over 9,999 records in 10,000.
    assert sum(run["excess_risk"].reason is not None for run in runs) <= 5


def test_a_function_called_mean_is_not_taken_for_that_of_stationary(instance):
    run = simulate(instance, 0.1, steps=3, statistics=[jnp.mean, {"covariance": lambda t: t}])
    stored = run.to_xarray()
    assert (stored["mean"].dims, stored["covariance"].shape) == (("step",), (3, 2))


def test_a_flat_direction_is_a_random_walk(agrees):
    run = simulate(
        Quadratic([0, 1], 1), 0.1, chains=4096, steps=400, statistics=lambda t: t[0] ** 2
    )
    agrees(run["function"], 0.01 * run.steps)


@pytest.mark.parametrize(
    ("optimizer", "options", "error", "words"),
    [
        (optax.lbfgs(), {}, InputError, "line search"),
        (optax.sgd, {}, InputError, "optax optimizer such as"),
        (optax.sgd(2.5), {}, UnstableError, "diverges"),
        (-0.1, {}, InputError, "above 0"),
        (0.1, {"start": [1, 2, 3]}, InputError, r"start must have shape \(2,\)"),
        (0.1, {"start": [1, np.nan]}, InputError, "start must hold finite"),
        (0.1, {"averages": "polyack"}, InputError, "Did you mean 'polyak'"),
        (0.1, {"records": [5, 10**6]}, InputError, "records"),
    ],
)
def test_refusals(instance, optimizer, options, error, words):
    with pytest.raises(error, match=words), jax.numpy_dtype_promotion("standard"):
        simulate(instance, optimizer, **options)
