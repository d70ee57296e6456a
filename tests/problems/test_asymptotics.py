"""The expansion in the step size, against exact formulas and known values."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import sgdsim
from sgdsim.errors import InputError
from sgdsim.problems import SVM, FiniteSum, Lasso, Logistic, Problem, Projected, UniformlyConvex
from sgdsim.studies.asymptotics import asymptotics
from sgdsim.theory import expansion

ROWS = np.array([[2, 0.5], [1, -1], [0.5, 1.5], [-1, 0.5], [1.5, 1], [-0.5, -1]])
HESSIAN = [[1.0, 0.3], [0.3, 0.5]]


class Opaque(Problem):
    """A problem of which only the samples, the loss and the optimum are known."""

    inner: Problem
    optimum: np.ndarray

    def sample(self, draw):
        return self.inner.sample(draw)

    def loss(self, theta, sample):
        return self.inner.loss(theta, sample)


def logistic(signed, **options):
    return FiniteSum(signed, np.ones(len(signed)), "logistic", ridge=0.1, **options)


def test_the_coefficients_in_two_dimensions_and_in_chunks(monkeypatch):
    monkeypatch.setattr(expansion, "_CHUNK_VALUES", 7)
    problem = logistic(ROWS)
    found = asymptotics(problem)
    np.testing.assert_allclose(problem.optimum, [0.63505805, 0.22292222], atol=1e-8)
    assert found.first_order == pytest.approx(-0.0551610603, abs=1e-10)
    assert found.second_order == pytest.approx(-0.0210514112, abs=1e-10)
    mean = problem.stationary_law(0.1).asymptotic["mean"]()
    np.testing.assert_allclose(mean, problem.optimum + 0.1 * found.bias)
    assert "Asymptotic" in repr(found)


def test_a_batch_is_a_sample_of_pairs_and_parameters_may_be_a_tree():
    def loss(theta, pair):
        vector = jnp.stack([theta["a"], theta["b"][0]])
        return jnp.mean(jnp.logaddexp(0, -pair @ vector)) + 0.05 * vector @ vector

    problem = logistic(ROWS, batch_size=2)
    optimum = {"a": problem.optimum[0], "b": problem.optimum[1:]}
    pairs = np.array(list(itertools.product(ROWS, ROWS)))
    wanted = expansion.stationary_expansion(loss, optimum, pairs)
    np.testing.assert_allclose(np.hstack(problem.expansion()), np.hstack(wanted), rtol=1e-10)


def test_the_logistic_closed_form_matches_a_cubature():
    cov, optimum = np.array([[1, 0.3, 0], [0.3, 0.5, 0.1], [0, 0.1, 2]]), np.array([1, -0.7, 0.3])
    nodes, weights = special.roots_hermitenorm(40)
    features = np.array(list(itertools.product(nodes, repeat=3))) @ np.linalg.cholesky(cov).T
    signed = np.vstack([features, -features])
    shares = np.tile(np.kron(weights, np.kron(weights, weights)), 2) * special.expit(
        signed @ optimum
    )
    wanted = expansion.stationary_expansion(
        lambda theta, z: jnp.logaddexp(0, -z @ theta), optimum, signed, shares
    )
    found = Logistic(cov, optimum).expansion()
    np.testing.assert_allclose(np.hstack(found), np.hstack(wanted), rtol=1e-7)


@pytest.mark.parametrize(
    "problem",
    [
        sgdsim.Quadratic(HESSIAN, [[1, -0.6], [-0.6, 1]], batch_size=3),
        sgdsim.LeastSquares(HESSIAN, 0.7, batch_size=3),
        sgdsim.LeastSquares([1, 0.25], 0.7, batch_size=2, features="one_hot"),
    ],
)
def test_the_expansion_of_the_exact_formulas(problem):
    found, size = asymptotics(problem), 1e-5
    exact = problem.stationary_law(size).exact["pflug_mean"]()
    assert (exact / size - found.first_order) / size == pytest.approx(found.second_order, rel=1e-4)


def test_a_constraint_that_is_not_active_changes_nothing():
    free = sgdsim.LeastSquares(HESSIAN, 0.7)
    found = asymptotics(Projected(free, radius=1))
    assert (found.samples, found.second_order) == (0, asymptotics(free).second_order)


def test_sampling_agrees_with_the_closed_form():
    inner = Logistic(HESSIAN, [1.0, -2.0], batch_size=2)
    found, wanted = asymptotics(Opaque(inner, inner.optimum)), asymptotics(inner)
    for name in "first_order", "second_order", "bias":
        value, error = getattr(wanted, name), getattr(found, f"{name}_stderr")
        assert np.all(np.abs(getattr(found, name) - value) < 4.5 * error)
        assert np.all(error < np.abs(value) / 10)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (SVM, "hinge"),
        (Lasso, "L1"),
        (UniformlyConvex, "singular"),
        (lambda: sgdsim.Quadratic([1.0, 0.0], 1.0), "singular"),
        (lambda: logistic(ROWS, sampling="reshuffle"), "independent"),
        (lambda: Projected(logistic(ROWS), radius=0.1), "constraint"),
        (lambda: Opaque(SVM(2), SVM(2).optimum), "kink"),
        (lambda: Opaque(sgdsim.Quadratic(1.0, 1.0), np.ones(1)), "Correct the optimum"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(InputError, match=words):
        asymptotics(make())
