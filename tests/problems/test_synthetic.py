"""Logistic regression, the SVM, the lasso and the uniformly convex function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

import sgdsim
from sgdsim import tracing
from sgdsim.errors import InputError, LimitError, UnstableError
from sgdsim.problems import SVM, Lasso, Logistic, Problem, UniformlyConvex, probing, softplus

TRUTH = np.random.default_rng(0).standard_normal(20)
SMALL = {
    "logistic": lambda: Logistic([[1.0, 0.3], [0.3, 0.5]], [1.0, -2.0], batch_size=2),
    "svm": lambda: SVM(2, batch_size=2),
    "lasso": lambda: Lasso(6, 2, l1=0.05, batch_size=2),
    "uniformly_convex": lambda: UniformlyConvex(2, batch_size=2, noise="laplace"),
}


def at(function, *arguments):
    with tracing.precise():
        return jax.tree.map(np.asarray, jax.jit(function)(*arguments))


def test_the_standard_set_ups():
    logistic, convex = Logistic(1 / np.arange(1, 21), TRUTH), UniformlyConvex()
    assert logistic.minimum == pytest.approx(0.5672865589, abs=1e-10)
    assert at(logistic.excess_risk, logistic.start) == pytest.approx(np.log(2) - 0.5672865589)
    assert logistic.suggested_step_size == pytest.approx(4 / np.sum(1 / np.arange(1, 21)))
    np.testing.assert_allclose(SVM().optimum, 1.0255389254 * np.eye(20)[0], atol=1e-10)
    assert SVM().suggested_step_size == 4 / 20
    np.testing.assert_array_equal(convex.start, TRUTH)
    assert convex.suggested_step_size == pytest.approx(1 / (6 * np.linalg.norm(TRUTH) ** 0.5))


@pytest.mark.parametrize("variance", [0, *np.geomspace(1e-4, 1e4, 17)])
def test_the_ratios_match_adaptive_quadrature(variance):
    def mean(function):
        def term(z):
            return (function(z * variance**0.5) + function(-z * variance**0.5)) * stats.norm.pdf(z)

        return integrate.quad(term, 0, 12, points=[0.03, 0.3, 3], epsabs=1e-14, epsrel=1e-13)[0]

    wanted = mean(lambda x: np.logaddexp(0, x))
    assert softplus.mean_softplus(np, variance) == pytest.approx(wanted, rel=1e-13, abs=0)
    wanted = mean(lambda x: special.expit(x) * special.expit(-x))
    assert softplus.mean_bell(np, variance) == pytest.approx(wanted, rel=0, abs=1e-14)


def test_the_ratios_have_no_pole_and_the_right_limits():
    variances = np.geomspace(1e-6, 1e18, 100_001)
    means, bells = (f(np, variances) for f in (softplus.mean_softplus, softplus.mean_bell))
    assert (np.diff(means) > 0).all()
    assert (np.diff(bells) < 0).all()
    assert means[-1] == pytest.approx(1e9 / np.sqrt(2 * np.pi), rel=1e-14)
    assert bells[-1] == pytest.approx(1e-9 / np.sqrt(2 * np.pi), rel=1e-14, abs=0)


def test_softplus_and_its_derivatives_keep_their_digits():
    x = np.array([0, np.inf, -np.inf, *np.linspace(-40, 40, 801), -700, 700])
    with tracing.precise():
        value = jax.value_and_grad(lambda x: softplus.value(jnp, x))
        (found, slope), (_, bend) = jax.jvp(jax.vmap(value), (x,), (np.ones_like(x),))
    np.testing.assert_allclose(found, np.logaddexp(0, x), rtol=2e-15)
    np.testing.assert_allclose(slope, special.expit(x), rtol=2e-15)
    np.testing.assert_allclose(bend, softplus.bell(x), atol=1e-15)


@pytest.mark.parametrize("theta", [[1.0255389254, 0.0], [-0.3, 0.1], [4.0, 3.0], [0.1, 0.0]])
def test_the_svm_risk_matches_an_integral_over_the_margin(theta):
    problem, length = SVM(2), np.linalg.norm(theta)
    lean = theta[0] / length / 2**0.5
    margin = stats.skewnorm(lean / np.sqrt(1 - lean**2))
    hinge, _ = integrate.quad(
        lambda u: (1 - length * u) * margin.pdf(u), -12, 1 / length, epsabs=1e-13, epsrel=1e-13
    )
    found = at(problem.excess_risk, np.array(theta)) + problem.minimum
    assert found == pytest.approx(hinge + 0.05 * length**2, rel=0, abs=1e-13)


@pytest.mark.parametrize("name", SMALL)
def test_samples_are_unbiased_for_the_exact_risk_and_gradient(name):
    problem, theta = SMALL[name](), np.array([-0.7, 0.4])

    def one(sample):
        gap = problem.loss(theta, sample) - problem.loss(problem.optimum, sample)
        return gap, problem.gradient(theta, sample), jax.grad(problem.loss)(theta, sample)

    gaps, gradients, derived = at(jax.vmap(one), probing.sampler(problem, 0)(200_000))
    np.testing.assert_allclose(gradients, derived, atol=1e-12)
    for values, exact in (gaps, problem.excess_risk), (gradients, problem.full_gradient):
        assert np.all(np.abs(values.mean(0) - at(exact, theta)) < 4.5 * stats.sem(values))
    assert abs(at(problem.excess_risk, problem.optimum)) < 1e-14


@pytest.mark.parametrize("problem", [SVM(2), UniformlyConvex(2), Logistic([1.0, 2.0], 1.0)])
def test_the_gradient_is_continuous_at_zero(problem):
    gradients = at(jax.vmap(problem.full_gradient), np.array([[0, 0], [1e-7, 1e-7]]))
    np.testing.assert_allclose(*gradients, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("name", SMALL)
def test_the_suggested_step_size_makes_progress(name):
    problem, start = SMALL[name](), np.array([-6.0, 6.0])
    run = sgdsim.simulate(problem, problem.suggested_step_size, start=start, steps=500)
    assert 0 < run["excess_risk"].value[-1] < at(problem.excess_risk, start) / 5


def test_logistic_chains_settle_near_the_limit():
    found = sgdsim.stationary(SMALL["logistic"](), 0.02, chains=256, steps=4000)
    for name in "pflug_mean", "excess_risk":
        estimate = found[name]
        assert estimate.exact is None
        bias = 0.01 * abs(estimate.asymptotic)  # the next order in the step size
        assert abs(estimate.value - estimate.asymptotic) < 4.5 * estimate.stderr + bias


def test_svm_chains_settle_in_single_precision_too():
    found = sgdsim.stationary(SVM(2), 0.1, chains=256, steps=1000, precision="float32")
    late = sgdsim.simulate(SMALL["svm"](), 0.1, steps=500)["excess_risk"]
    # A batch of two halves the noise, and with it the risk.
    assert abs(found["excess_risk"].value - 2 * late.value[-1]) < 4.5 * 2 * late.stderr[-1]
    assert found["pflug_mean"].interval[1] < 0


def test_a_wide_law_gets_no_mixing_time_from_the_hessian():
    problem = SMALL["logistic"]()
    assert problem.stationary_law(problem.suggested_step_size).mixing_time is None
    assert UniformlyConvex().stationary_law(0.01).mixing_time is None


def test_the_default_step_size_follows_the_samples_curvature():
    problem = sgdsim.Quadratic([4.0, 1.0], 1.0)
    assert Problem.suggested_step_size.fget(problem) == pytest.approx(1 / 8)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Logistic([1.0, 1.0], [1.0, 2.0, 3.0]), InputError, "optimum"),
        (lambda: Logistic([[1.0, 0.0], [1.0]], 1.0), InputError, "feature_cov"),
        (lambda: sgdsim.stationary(Logistic([1.0, 0.0], 1.0), 0.1), UnstableError, "ridge"),
        (lambda: SVM(ridge=0), InputError, "ridge"),
        (lambda: sgdsim.stationary(SVM(), 20.0), UnstableError, "step_size"),
        (lambda: UniformlyConvex(exponent=1.5), InputError, "exponent"),
        (lambda: Lasso(dim=10**5), LimitError, "dim must be at most 2,000"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()
