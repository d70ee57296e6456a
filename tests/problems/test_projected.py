"""Projection onto a box or a ball."""

import itertools

import jax
import numpy as np
import pytest
from scipy import optimize

import sgdsim
from sgdsim import tracing
from sgdsim.errors import InputError
from sgdsim.problems import SVM, FiniteSum, Logistic, Projected, UniformlyConvex

RANDOM = np.random.default_rng(1)
FEATURES = RANDOM.standard_normal((40, 3))
LABELS = np.sign(FEATURES @ [2.0, -1.0, 0.5] + RANDOM.standard_normal(40))
PROBLEMS = {
    "quadratic": lambda: sgdsim.Quadratic(FEATURES.T @ FEATURES, 1.0, [2.0, -1.0, 0.2]),
    "logistic": lambda: Logistic([1.0, 0.5, 2.0], [2.0, -1.0, 0.2]),
    "svm": lambda: SVM(3),
    "uniformly_convex": lambda: UniformlyConvex(3),
    "hinge": lambda: FiniteSum(FEATURES, LABELS, "hinge", l1=0.01),
    "sparse_logistic": lambda: FiniteSum(FEATURES, LABELS, "logistic", l1=0.05),
}
REGIONS = {"box": {"box": ([0.1, -0.3, -np.inf], 0.6)}, "ball": {"radius": 0.4, "centre": 0.3}}


@pytest.mark.parametrize(
    ("name", "region"),
    [
        *itertools.product(["quadratic", "hinge", "sparse_logistic"], REGIONS),
        ("svm", "ball"),
        ("uniformly_convex", "box"),
    ],
)
def test_no_feasible_point_beats_the_optimum(name, region):
    problem = Projected(PROBLEMS[name](), **REGIONS[region])
    moves = np.random.default_rng(0).standard_normal((4000, 3))
    points = problem.optimum + moves * np.append(0, np.geomspace(1e-9, 1, 3999))[:, None]
    with tracing.precise():
        risks = np.array(
            jax.jit(jax.vmap(lambda t: problem.excess_risk(problem.project(t))))(points)
        )
    assert problem.cost > 0
    assert abs(risks[0]) < 1e-13
    assert risks.min() > -1e-13


def test_non_negative_least_squares():
    found = Projected(FiniteSum(FEATURES, LABELS), box=(0, np.inf)).optimum
    np.testing.assert_allclose(found, optimize.nnls(FEATURES, LABELS)[0], atol=1e-14)


def test_an_optimum_inside_is_kept():
    problem = Projected(sgdsim.Quadratic(1.0, 1.0, 5.0), radius=1, centre=5.5)
    assert (problem.optimum, problem.cost, problem.start) == (5.0, 0.0, 4.5)


def test_a_box_without_walls_finds_the_free_optimum():
    def risk(theta):
        return (theta[0] - 2) ** 2

    own = sgdsim.Custom(lambda theta, _: risk(theta), lambda draw: None, [0.0], excess_risk=risk)
    assert Projected(own, box=(-np.inf, np.inf)).optimum == pytest.approx(2)


def test_chains_stay_inside_and_approach_the_optimum():
    problem = Projected(PROBLEMS["logistic"](), radius=0.5)
    run = sgdsim.simulate(problem, 0.002, steps=5000)
    assert np.linalg.norm(run.final_iterates, axis=1).max() <= 0.5 + 1e-15
    assert 0 < run["excess_risk"].value[-1] < run["excess_risk"].value[0] / 20


def test_the_stationary_law_between_two_walls():
    # With step size 1, each iterate is the noise, clipped.
    problem = Projected(sgdsim.Quadratic(1.0, 1 / 3, noise="uniform"), box=(0.5, 2))
    found = sgdsim.stationary(problem, 1.0, chains=512, steps=200)["excess_risk"]
    assert abs(found.value - ((1 - 0.5**3) / 12 - 0.125 / 4)) < 4.5 * found.stderr


@pytest.mark.parametrize(
    "options",
    [{}, {"box": (0, 1), "radius": 1}, {"box": (1, 0)}, {"box": 3}, {"radius": -1}, {"centre": 0}],
)
def test_refusals(options):
    with pytest.raises(InputError, match=r"box|radius"):
        Projected(SVM(3), **options)
