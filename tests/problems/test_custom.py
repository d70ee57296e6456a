import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import sgdsim
from sgdsim import Custom, InputError, restart, simulate, stationary, sweep
from sgdsim.engine.kernels import compiled

CURVATURES, WEIGHTS = np.array([1.0, 0.25]), np.array([1.0, -2.0])
BUILT_IN = sgdsim.LeastSquares(CURVATURES, optimum=WEIGHTS)


def sample(draw):
    x = np.sqrt(CURVATURES) * draw.normal(2)
    return x, x @ WEIGHTS + draw.normal()


def loss(theta, sample):
    x, y = sample
    return (x @ theta - y) ** 2 / 2


def excess_risk(theta):
    return CURVATURES @ (theta - WEIGHTS) ** 2 / 2


def additive(function, dim=1):
    return Custom(lambda t, z: function(t).sum() + t @ z, lambda d: d.normal(dim), np.zeros(dim))


def test_it_follows_the_same_chains_as_the_built_in_problem():
    own = simulate(Custom(loss, sample, [0, 0], excess_risk=excess_risk), 0.1, steps=100)
    built_in = simulate(BUILT_IN, 0.1, steps=100)
    np.testing.assert_allclose(own.final_iterates, built_in.final_iterates, atol=1e-5)
    np.testing.assert_allclose(own["excess_risk"].value, built_in["excess_risk"].value, rtol=1e-5)


@pytest.mark.parametrize("optimum", [WEIGHTS, None])
def test_without_a_formula_the_risk_is_estimated_without_bias(optimum, agrees):
    options = {"steps": 300, "chains": 4096, "averages": "polyak"}
    own = simulate(Custom(loss, sample, [0, 0], optimum=optimum), 0.05, **options)
    exact = simulate(BUILT_IN, 0.05, **options)
    name, minimum = ("loss", 0.5) if optimum is None else ("excess_risk", 0)
    for prefix in ("", "polyak_"):
        agrees(own[prefix + name], exact[prefix + "excess_risk"].exact + minimum)


def test_a_kink_at_the_optimum_leaves_the_estimate_unbiased(agrees):
    problem = Custom(lambda t, z: abs(t[0]) + t @ z, lambda d: d.normal(1), [2.0], optimum=[0.0])
    run = simulate(problem, 0.1, steps=5, chains=4096, statistics=lambda t: abs(t[0]))
    agrees(run["excess_risk"], run["function"].value)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_stationary_and_restart_find_their_burn_in(batch_size, agrees):
    problem = Custom(loss, sample, [30, 30], excess_risk=excess_risk, batch_size=batch_size)
    result = stationary(problem, 0.1, steps=20, chains=20_000)
    exact = sgdsim.LeastSquares(CURVATURES, batch_size=batch_size).stationary_law(0.1).exact
    assert result.settings["estimator"] == "rao_blackwell"
    for name in ("pflug_mean", "excess_risk"):
        agrees(result[name], exact[name]())
    agrees(restart(problem, 0.1, chains=20_000)["statistic_mean"], exact["pflug_mean"]())


def test_survivors_are_never_averaged():
    problem = additive(lambda t: t**2 / 2 + t**4 / 4)
    result = stationary(problem, 0.4, start=0, burn_in=100, statistics=lambda t: t[0] ** 2)[
        "function"
    ]
    assert np.isnan(result.value)
    assert "chains diverged" in result.reason
    with pytest.raises(sgdsim.UnstableError, match="diverged"):
        stationary(problem, 1.0)


def test_parameters_may_be_any_pytree_and_the_sampler_may_want_a_key(agrees):
    def sample(key):
        x, noise = jax.random.normal(key, (2,))
        return {"x": x, "y": 2 * x + 1 + 0.1 * noise}

    def loss(theta, sample):
        return (theta["weight"][0, 0] * sample["x"] + theta["bias"] - sample["y"]) ** 2 / 2

    problem = Custom(loss, sample, {"weight": [[0.0]], "bias": 0.0})
    agrees(stationary(problem, 0.1, statistics="mean", chains=256)["mean"], np.array([1, 2]))
    frozen = optax.partition(
        {"weight": optax.sgd(0.1), "bias": optax.set_to_zero()},
        {"weight": "weight", "bias": "bias"},
    )
    start = {"weight": [[0.0]], "bias": 7.0}
    run = simulate(problem, frozen, start=start, steps=50, averages="tail")
    assert (run.final_iterates[:, 0] == 7).all()


def test_a_sweep_over_parameters_takes_one_kernel():
    def problem(slope):
        return Custom(
            lambda t, z, slope: slope * t[0] ** 2 / 2,
            lambda draw: draw.normal(),
            [1.0],
            optimum=[0.0],
            parameters={"slope": slope},
        )

    compiled.compiled.cache_clear()
    slopes = np.array([1.0, 2.0, 3.0])
    risk = sweep(problem, 0.1, slope=slopes, steps=2)["excess_risk"].value[:, -1]
    np.testing.assert_allclose(risk, slopes * (1 - 0.1 * slopes) ** 4 / 2)
    assert compiled.compiled.cache_info().misses == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"loss": lambda t, s: t - s[0]}, r"loss must return one number, got shape \(2,\)"),
        ({"loss": lambda t, s: None}, "loss must return one number, got NoneType"),
        ({"loss": lambda t, s: jnp.log(t[0] - 1)}, "loss gives NaN"),
        ({"loss": lambda t, s: jnp.linalg.norm(t)}, "gradient that gives NaN"),
        ({"loss": lambda t, s: t[0] if t[0] > 0 else t[1]}, "jnp.where in place of"),
        ({"sample": lambda d: (d.normal(3), d.normal())}, r"sample of shape \(\(3,\), \(\)\)"),
        ({"sample": lambda d: d.gamma(2)}, "sample function failed"),
        ({"sample": lambda d: (jnp.log(d.normal(2)), 0.0)}, "sample function gives NaN"),
        ({"sample": lambda d: (np.random.default_rng(0).normal(size=2), 0.0)}, "draws nothing"),
        ({"excess_risk": lambda t: t}, "excess_risk must return one number"),
        ({"optimum": [1, 2, 3]}, "optimum must have the shape"),
        ({"start": [0, np.inf]}, "start must hold finite"),
        ({"parameters": {"ridge": 1.0}}, "no function of the problem"),
    ],
)
def test_a_fault_is_reported_as_the_users_function(arguments, words):
    with pytest.raises(InputError, match=words):
        Custom(**{"loss": loss, "sample": sample, "start": [0, 0]} | arguments)


def test_a_problem_keeps_the_values_that_it_was_made_with():
    problems, weights = [], np.ones(1)
    for slope in (1.0, 2.0, 3.0):
        problems.append(Custom(lambda t, _: slope * weights @ t**2 / 2, lambda d: None, [1.0]))  # noqa: B023
    weights[:] = 5
    ends = [simulate(problem, 0.1, steps=1, chains=2).final_iterates[0, 0] for problem in problems]
    assert ends == pytest.approx([0.9, 0.8, 0.7])


def test_reshuffled_rows_are_measured_over_whole_epochs(agrees):
    rows = np.linspace(-1, 1, 300)
    problem = Custom(
        lambda t, x: (t[0] - x) ** 2 / 2,
        lambda draw, rows: rows[draw.shuffled(300)],
        [0.0],
        excess_risk=lambda t: t[0] ** 2 / 2,
        parameters={"rows": rows},
    )
    built_in = sgdsim.FiniteSum(np.ones(300), rows, sampling="reshuffle")
    own, other = stationary(problem, 0.01, steps=100), stationary(built_in, 0.01, steps=3e4)
    assert own.settings["steps"] == 300
    assert own.settings["burn_in"] % 300 == other.settings["burn_in"] % 300 == 0
    agrees(own["excess_risk"], other["excess_risk"].value)
