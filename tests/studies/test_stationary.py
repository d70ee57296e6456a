import jax.numpy as jnp
import numpy as np
import pytest

import sgdsim
from sgdsim import InputError, LeastSquares, LimitError, Quadratic, UnstableError, stationary

ALL = ["pflug_mean", "pflug_variance", "excess_risk", "mean", "covariance"]
H, C = [[1.0, 0.3], [0.3, 0.5]], [[1.0, -0.6], [-0.6, 1.0]]
DENSE = np.diag(np.linspace(0.3, 1, 12)) + 0.02

PROBLEMS = {
    "gaussian": Quadratic(H, C, optimum=[3, -1], batch_size=5),
    "rademacher batch": Quadratic(H, C, noise="rademacher", batch_size=2),
    "uniform": Quadratic(H, C, noise="uniform"),
    "laplace": Quadratic(H, C, noise="laplace"),
    "exponential": Quadratic(H, C, noise="exponential"),
    "student": Quadratic(H, C, noise="student", degrees_of_freedom=14),
    "singular noise": Quadratic(H, [[1, 1], [1, 1]]),
    "dense": Quadratic(DENSE, DENSE[::-1, ::-1]),
    "least squares": LeastSquares(H, 0.7, optimum=[1, 2], batch_size=8),
    "one-hot": LeastSquares([1, 0.25], 0.7, features="one_hot", feature_norms=[2**0.5, 0.5**0.5]),
    "one-hot batch": LeastSquares([0.6, 0.4], features="one_hot", batch_size=3, noise="rademacher"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_every_statistic_meets_its_exact_value(name, agrees):
    result = stationary(PROBLEMS[name], 0.4, steps=300, statistics=ALL)
    known = [key for key in ALL if result[key].exact is not None]
    assert len(known) == 5 - isinstance(PROBLEMS[name], LeastSquares)
    for key in known:
        agrees(result[key])


@pytest.mark.parametrize("name", ["gaussian", "laplace", "least squares"])
def test_momentum_from_the_first_step(name, agrees):
    result = stationary(PROBLEMS[name], 0.05, momentum=0.8, steps=3, chains=200_000)
    for key in ("pflug_mean", "excess_risk", *["pflug_variance"] * (name != "least squares")):
        agrees(result[key])


def test_the_raw_estimator_agrees_and_is_noisier(instance, agrees):
    raw, reduced = (stationary(instance, 0.1, estimator=e)["pflug_mean"] for e in ("raw", "auto"))
    agrees(raw)
    assert raw.stderr > 15 * reduced.stderr


def test_final_iterates_follow_the_law(agrees):
    problem = PROBLEMS["gaussian"]
    draws = stationary(problem, 0.4, chains=50_000, steps=20).final_iterates
    assert (draws.shape, draws.dtype) == ((50_000, 2), np.float64)
    offsets = (draws - [3, -1]).T
    covariance = sgdsim.theory.stationary_covariance(H, np.array(C) / 5, 0.4)
    agrees(sgdsim.results.estimates.mean(offsets[:, None] * offsets[None]), covariance)


def test_functions_and_own_statistics(agrees):
    class StepLength(sgdsim.Statistic):
        def update(self, memory, step):
            return memory, jnp.sum((step.after - step.before) ** 2)

    requests = [
        lambda t: t[0] > 5,
        lambda t: t,
        {"square": lambda t: (t[0] - 5) ** 2},
        StepLength(),
    ]
    result = stationary(Quadratic(1, 1, optimum=5), 0.4, statistics=requests)
    assert list(result) == ["function", "function_2", "square", "StepLength"]
    for estimate, value in zip(result.values(), [0.5, 5, 0.25, 0.16 * 1.25], strict=True):
        agrees(estimate, value)


def test_an_own_statistic_sees_theta_itself(agrees):
    class Position(sgdsim.Statistic):
        def update(self, memory, step):
            return memory, step.after[0]

    result = stationary(Quadratic(1, 1, optimum=5), 0.01, steps=3, statistics=[Position(), "mean"])
    agrees(result["Position"], 5)
    agrees(result["mean"], 5)


def test_it_runs_until_a_relative_error(instance, agrees):
    result = stationary(instance, 0.01, statistics="pflug_mean", steps=100, relative_error=0.002)
    estimate = result["pflug_mean"]
    agrees(estimate)
    assert result.settings["steps"] > 100
    assert np.abs(np.array(estimate.interval) / estimate.value - 1).max() <= 0.002
    with pytest.raises(LimitError, match="relative_error"):
        stationary(instance, 0.1, relative_error=1e-9)


def test_a_far_optimum_keeps_its_digits(agrees):
    result = stationary(Quadratic(1, 1, optimum=1e6), 0.01, statistics=ALL)
    agrees(result["pflug_mean"], -0.01 / 1.99)
    agrees(result["mean"], 1e6)


def test_a_small_spread_around_a_large_value(agrees):
    result = stationary(Quadratic(1, 4e-4 * 19, optimum=1000), 0.1, statistics=ALL)
    agrees(result["covariance"], 4e-4)


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_extreme_noise_scales(scale, agrees):
    result = stationary(Quadratic(1, scale**2), 0.1)
    assert result.settings["precision"] == "float64"
    for estimate in result.values():
        assert estimate.stderr > 0
        agrees(estimate)


def test_float32_and_float64_follow_the_same_chains(instance):
    single, double = (stationary(instance, 0.1, precision=p) for p in ("auto", "float64"))
    assert single.settings["precision"] == "float32"
    for name in single:
        assert abs(single[name].value - double[name].value) < 0.01 * double[name].stderr


def test_a_slow_direction_is_not_missed(agrees):
    result = stationary(Quadratic([1, 1e-6], 1), 0.1, burn_in=1000)
    agrees(result["excess_risk"], 0.05132)
    slow = Quadratic([1, 1e-6], 1, noise="uniform")
    with pytest.raises(LimitError, match="burn-in of 69,999,997 steps"):
        stationary(slow, 0.1)
    with pytest.raises(InputError, match="burn_in is 1,000"):
        stationary(slow, 0.1, burn_in=1000)


def test_a_far_start_is_burnt_in(instance, agrees):
    result = stationary(instance, 0.1, start=[1e9, -1e9], steps=10)
    agrees(result["excess_risk"])


def test_statistics_past_their_moment_are_withheld(agrees):
    lost = stationary(LeastSquares(1), 0.6)["pflug_mean"]
    assert np.isnan([lost.value, lost.stderr, *lost.interval]).all()
    assert lost.exact == pytest.approx(-3)
    assert "fourth moment" in lost.reason
    partly = stationary(LeastSquares(1), 0.25)
    assert "eighth moment" in partly["pflug_variance"].reason
    agrees(partly["pflug_mean"], -0.2)
    student = stationary(
        Quadratic(1, 1, noise="student", degrees_of_freedom=3), 0.1, statistics=ALL
    )
    assert [name for name, e in student.items() if e.reason is None] == ["mean"]


def test_a_function_needs_the_moment_of_its_growth():
    functions = {"square": lambda t: t @ t, "size": lambda t: abs(t[0]), "sign": lambda t: t[0] > 0}
    result = stationary(LeastSquares(1), 0.6, chains=64, statistics=functions)
    assert "fourth moment" in result["square"].reason
    assert result["size"].reason is result["sign"].reason is None


def test_an_unknown_moment_is_judged_from_the_tail():
    problem = sgdsim.Custom(
        lambda t, z: (z[0] * t[0] - z[1]) ** 2 / 2, lambda draw: draw.normal(2), [0.0]
    )
    found = [stationary(problem, size, burn_in=200)["pflug_mean"].reason for size in (0.6, 0.1)]
    assert "tail index" in found[0]
    assert found[1] is None


@pytest.mark.parametrize("curvatures", [1, [1, 0.1], 1 / np.arange(1, 21)])
def test_the_suggested_step_size_has_all_error_bars(curvatures):
    problem = LeastSquares(curvatures)
    assert problem.stationary_law(problem.suggested_step_size).has_moment(8)


def test_matrices_that_rounding_made_indefinite_are_singular():
    factor = np.random.default_rng(0).normal(size=(5, 2))
    for rounded in (np.float32(factor @ factor.T), np.round(factor @ factor.T, 6)):
        np.testing.assert_allclose(Quadratic(1, rounded).noise_cov, factor @ factor.T, atol=1e-5)
    with pytest.raises(UnstableError, match="singular"):
        stationary(Quadratic(np.float32([[1, 1 / 3], [1 / 3, 1 / 9 + 1e-8]]), 1), 0.1)


def test_the_standard_least_squares_experiment_gets_its_answers(agrees):
    curvatures = 1 / np.arange(1, 21)
    result = stationary(LeastSquares(curvatures), 0.5 / curvatures.sum(), chains=1024)
    assert all(estimate.reason is None for estimate in result.values())
    agrees(result["pflug_mean"])


def test_no_noise_and_one_chain(instance):
    assert stationary(Quadratic(H, 0), 0.1)["pflug_mean"].interval == (0, 0)
    alone = stationary(instance, 0.1, chains=1)["excess_risk"]
    assert alone.value > 0
    assert np.isnan(alone.stderr)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Quadratic([[1, 0.5], [0, 1]], C), InputError, "hessian must be symmetric"),
        (lambda: Quadratic([[1, 2], [2, 1]], C), InputError, "eigenvalue -1"),
        (lambda: Quadratic(H, [1, -1]), InputError, "noise_cov must be positive"),
        (lambda: Quadratic(H, np.eye(3)), InputError, "noise_cov must be 2 x 2"),
        (lambda: Quadratic(H, C, optimum=[1, 2, 3]), InputError, "optimum must have shape"),
        (lambda: Quadratic([1, np.nan], C), InputError, r"entry \[1\] is nan"),
        (lambda: Quadratic([[1, 0], [0]], C), InputError, "rectangular"),
        (lambda: Quadratic(H, C, noise="laplce"), InputError, "Did you mean 'laplace'"),
        (lambda: Quadratic(H, C, batch_size=0), InputError, "batch_size"),
        (lambda: LeastSquares(H, features="one_hot"), InputError, "diagonal"),
        (lambda: LeastSquares([1, 1], features="one_hot", feature_norms=1), InputError, "sum to 1"),
        (lambda: stationary(Quadratic(1, 1), 2.01), UnstableError, "from 2 on"),
        (lambda: stationary(LeastSquares(1), 0.7), UnstableError, "0.666667"),
        (lambda: stationary(Quadratic([1, 0], 1), 0.1), UnstableError, "singular"),
        (lambda: stationary(Quadratic(1, 1), np.nan), InputError, "step_size"),
        (lambda: stationary(Quadratic(1, 1), 0.1, chains=0), InputError, "chains"),
        (lambda: stationary(Quadratic(1, 1), 0.1, steps=1.5), InputError, "steps"),
        (lambda: stationary(Quadratic(1, 1), 0.1, seed=-1), InputError, "seed"),
        (lambda: stationary(Quadratic(1, 1), 0.1, momentum=1), InputError, "momentum"),
        (lambda: stationary(Quadratic(1, 1), 0.1, statistics="risk"), InputError, "excess_risk"),
        (lambda: stationary(Quadratic(1, 1), 0.1, statistics=np.sort), InputError, "'sort' failed"),
        (lambda: stationary(Quadratic(np.ones(999), 1), 0.1, chains=1e9), LimitError, "GB"),
        (lambda: stationary(Quadratic(1, 1), 0.1, steps=1e15), LimitError, "steps"),
        (lambda: stationary(H, 0.1), InputError, "problem must be"),
        (lambda: sgdsim.restart(Quadratic(1, 1), 0.1, 2.5), UnstableError, "previous_step_size is"),
    ],
)
def test_bad_input_is_refused_before_any_compilation(call, error, words, compilations):
    with pytest.raises(error, match=words):
        call()
    assert not compilations


def test_float32_is_for_dense_matrices_that_rounding_leaves_alone():
    basis, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(200, 200)))
    assert Quadratic(basis / np.arange(1, 201) @ basis.T, 1).stationary_law(0.01).fits_float32
    # Equal entries round alike, which here moves the least curvature by 8e-5 of itself.
    signs = np.repeat([1, -1], 100)
    blocks = 0.59 * np.outer(signs, signs) + 0.00059 / 200**0.5 + 0.056 * np.eye(200)
    assert not Quadratic(blocks, 1).stationary_law(0.01).fits_float32


def test_an_overflow_in_the_burn_in_is_forgotten():
    options = {"start": 1e20, "estimator": "raw", "precision": "float32", "burn_in": 500}
    found = stationary(Quadratic([1, 0.3], 1), 0.5, **options)["pflug_mean"]
    assert abs(found.value - found.exact) < 4.5 * found.stderr
