"""What a problem is said to know is used only where samples bear it out."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import sgdsim
from sgdsim import Custom, InputError, Projected, Quadratic, simulate, stationary


def normal(draw):
    return draw.normal()


def squared(theta, x):
    return (theta - x) ** 2 / 2


def assert_risk(problem, risk, agrees):
    run = simulate(problem, 0.01, steps=20, chains=1024, records=1)
    agrees(run["excess_risk"], np.mean([risk(theta) for theta in run.final_iterates]))


def test_a_kink_is_found_whichever_operation_makes_it(agrees):
    target, best = np.diag([0.5, 0.3]), np.diag([0.1, 0.0])

    def loss(theta, x):
        nuclear = jnp.linalg.svd(theta, compute_uv=False).sum()
        return ((theta - target - x) ** 2).sum() / 2 + 0.4 * nuclear

    def risk(theta):
        theta = theta.reshape(2, 2)
        return ((theta - target) ** 2).sum() / 2 + 0.4 * np.linalg.norm(theta, "nuc")

    problem = Custom(loss, lambda d: d.normal((2, 2)), [[1, 0.2], [0.1, 2.0]], optimum=best)
    assert_risk(problem, lambda theta: risk(theta) - risk(best), agrees)


@pytest.mark.parametrize(("weight", "level"), [(0.0, True), (1e-3, False)])
def test_the_tangent_is_not_subtracted_at_a_kink_that_noise_hides(weight, level):
    def loss(theta, x, weight):
        return squared(theta, x) + weight * abs(theta)

    assert Custom(loss, normal, 1.0, optimum=0.0, parameters={"weight": weight})._level == level


def test_a_risk_that_is_not_the_potential_gives_no_full_gradient(agrees):
    field = np.array([[1.0, 2.0], [-2.0, 1.0]])
    problem = Custom(
        lambda t, z: t @ jax.lax.stop_gradient(field @ t + np.array([1, 0.5]) * z),
        lambda draw: draw.normal(2),
        np.zeros(2),
        optimum=np.zeros(2),
        excess_risk=lambda t: t @ t / 2,
    )
    assert not problem.knows("full_gradient")
    agrees(stationary(problem, 0.01, statistics="pflug_mean")["pflug_mean"], 0.01923)


def with_formula(factor=0.5, centre=0.0, offset=0.0):
    def formula(theta, factor, centre, offset):
        return factor * (theta - centre) ** 2 + offset

    numbers = {"factor": factor, "centre": centre, "offset": offset}
    return Custom(squared, normal, 1.0, optimum=0.0, excess_risk=formula, parameters=numbers)


@pytest.mark.parametrize(
    "fault", [{"factor": 0.501}, {"centre": 0.1}, {"offset": 0.5}, {"offset": -0.5}]
)
def test_a_wrong_formula_is_set_aside(fault, caplog):
    problem = with_formula(**fault)
    assert "excess_risk is not used" in caplog.text
    assert not problem.knows("excess_risk")


def test_the_sampled_risk_replaces_a_wrong_formula(agrees):
    assert_risk(with_formula(factor=1.0), lambda theta: theta**2 / 2, agrees)


def test_checks_share_their_compilations(compilations):
    with_formula(factor=0.4)
    compilations.clear()
    assert with_formula().is_cheap("full_gradient")
    assert len(compilations) <= 1  # the trial of the functions at the start


def test_a_wrong_optimum_is_refused():
    def problem(guess):
        return Custom(squared, normal, 1.0, optimum=guess)

    for wrong in (problem(0.1), Projected(problem(0.1), box=(-1, 1))):
        with pytest.raises(InputError, match=r"optimum is \[0.1\], which is no minimum"):
            simulate(wrong, 0.1)
    with pytest.raises(InputError, match="no minimum"):
        sgdsim.sweep(problem, 0.1, guess=[0.0, 0.1])


def test_a_wrong_optimum_at_a_kink_is_refused():
    problem = Custom(lambda t, x: squared(t, x - 1) + abs(t) / 2, normal, 1.0, optimum=0.0)
    with pytest.raises(InputError, match="no minimum"):
        simulate(problem, 0.1)


def test_a_saddle_is_refused():
    def loss(t, z):
        return (t[0] + t[1]) ** 2 + ((t[0] - t[1]) ** 2 - 1) ** 2 + t @ z

    with pytest.raises(InputError, match="no minimum"):
        simulate(Custom(loss, lambda d: d.normal(2), [1, 0], optimum=[0, 0]), 0.01)


def test_an_optimum_typed_to_a_few_digits_is_refined():
    problem = Custom(lambda t, x: squared(t, 1 / 3 + 1e-4 * x), normal, 1 / 3, optimum=0.33)
    risk = simulate(problem, 0.5, steps=20, chains=1024, records=1)["excess_risk"]
    assert abs(risk.value - 1e-8 / 6) < 4.5 * risk.stderr


def test_an_optimum_may_lie_on_a_wall(agrees):
    problem = Projected(Custom(squared, normal, 1.2, optimum=1.0), box=(1, 2))
    assert_risk(problem, lambda theta: (theta**2 - 1) / 2, agrees)


def test_an_optimum_may_be_local():
    def tilted(t):
        return t**4 / 4 - t**3 / 3 - t**2  # minima at -1 and, deeper, at 2

    problem = Custom(
        lambda t, z: tilted(t) + t * z,
        normal,
        -1.0,
        optimum=-1.0,
        excess_risk=lambda t: tilted(t) - tilted(2.0),
    )
    problem.require_optimum(problem)
    assert problem.knows("excess_risk")


@pytest.mark.parametrize("index", [1.1, 1.5, 2.5])
def test_heavy_tails_disprove_nothing(index):
    problem = Custom(
        lambda t, z: t**2 / 2 + t * z,
        lambda draw, index: draw.uniform() ** (-1 / index) - index / (index - 1),
        1.0,
        optimum=0.0,
        excess_risk=lambda t: t**2 / 2,
        parameters={"index": index},
    )
    problem.require_optimum(problem)
    assert problem.knows("excess_risk")


class Pulled(Quadratic):
    def gradient(self, theta, sample):
        return super().gradient(theta, sample) + theta


class Penalised(Quadratic):
    weight: float = 0.5

    def loss(self, theta, sample):
        return super().loss(theta, sample) + self.weight * theta @ theta


class Louder(Quadratic):
    def sample(self, draw):
        return 2 * super().sample(draw)


@pytest.mark.parametrize(
    ("kind", "mean", "variance", "risk"),
    [
        (Pulled, 1.0, 0.1 / 3.6, "excess_risk"),
        (Penalised, 1.0, 0.1 / 3.6, "loss"),
        (Louder, 2.0, 0.4 / 1.9, "excess_risk"),
    ],
)
def test_a_subclass_that_moves_otherwise_inherits_no_theory(kind, mean, variance, risk, agrees):
    problem = kind(1.0, 1.0, optimum=2.0)
    result = stationary(problem, 0.1, steps=50, statistics=["mean", "covariance"])
    assert result["mean"].exact is None
    agrees(result["mean"], mean)
    agrees(result["covariance"], variance)
    assert problem.risk_name == risk
    assert not problem.knows("full_gradient")


def test_a_subclass_that_moves_alike_keeps_the_theory():
    class Named(Quadratic):
        def describe(self):
            return {"name": "mine"}

    assert Named(1.0, 1.0).stationary_law(0.4).exact["pflug_mean"]() == pytest.approx(-0.25)


def test_no_expansion_where_differentiation_would_miss_a_term():
    huber = Custom(
        lambda t, x: optax.huber_loss(t - x), lambda d: -jnp.log(d.uniform()), 0.0, optimum=0.841406
    )
    with pytest.raises(InputError, match="second derivative jumps"):
        sgdsim.asymptotics(huber)
    with pytest.raises(InputError, match="not that of its loss"):
        sgdsim.asymptotics(Pulled(1.0, 1.0))
