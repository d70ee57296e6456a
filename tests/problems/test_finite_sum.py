"""Stored rows: the optimum against scikit-learn, the risk, and what is refused."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import datasets, linear_model, svm

import sgdsim
from sgdsim import theory, tracing
from sgdsim.errors import InputError, LimitError, UnstableError
from sgdsim.problems import FiniteSum, Lasso
from sgdsim.theory.collocation import logistic_pflug_mean

HEART = Path(__file__).parents[3] / "shared" / "data" / "libsvm" / "heart_scale"
PENALTIES = [(0, 0), (0.02, 0), (0, 0.03), (0.02, 0.03)]


@functools.cache
def table(rows=60, dim=4, seed=0):
    random = np.random.default_rng(seed)
    features = random.standard_normal((rows, dim))
    return features, np.sign(features[:, 0] + random.standard_normal(rows))


@pytest.fixture(params=["synthetic", "heart_scale"])
def data(request):
    if request.param == "synthetic":
        return table()
    if not HEART.exists():
        pytest.skip("heart_scale is not on this machine")
    features, labels = datasets.load_svmlight_file(HEART)
    return features.toarray(), labels


def risk(problem, theta):
    predictions, labels = problem.features @ theta, problem.labels
    losses = {
        "squared": (predictions - labels) ** 2 / 2,
        "logistic": np.logaddexp(0, -labels * predictions),
        "hinge": np.maximum(1 - labels * predictions, 0),
    }[problem.loss_name]
    return losses.mean() + problem.ridge * theta @ theta / 2 + problem.l1 * np.abs(theta).sum()


def peer(loss, ridge, l1, rows):
    total, tight = ridge + l1, {"fit_intercept": False, "tol": 1e-12, "max_iter": 10**6}
    if loss == "hinge":
        tight["tol"] = 1e-9  # its solver gets no further
        return svm.LinearSVC(loss="hinge", C=1 / (rows * ridge), random_state=0, **tight)
    if loss == "squared" and not total:
        return linear_model.LinearRegression(fit_intercept=False)
    if loss == "squared" and not l1:
        return linear_model.Ridge(rows * ridge, fit_intercept=False)
    if loss == "squared":
        return linear_model.ElasticNet(total, l1_ratio=l1 / total, **tight)
    return linear_model.LogisticRegression(
        C=1 / (rows * (total or 1e-16)),
        l1_ratio=l1 / (total or 1),
        solver="saga" if l1 else "newton-cholesky",
        random_state=0,
        **tight,
    )


@pytest.mark.parametrize(
    ("loss", "ridge", "l1"),
    [*((loss, *p) for loss in ("squared", "logistic") for p in PENALTIES), ("hinge", 0.02, 0)],
)
@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # older releases have nothing else
def test_the_optimum_agrees_with_scikit_learn(data, loss, ridge, l1):
    problem = FiniteSum(*data, loss, ridge, l1)
    wanted = peer(loss, ridge, l1, len(data[1])).fit(*data).coef_.ravel()
    np.testing.assert_allclose(problem.optimum, wanted, atol=1e-8)
    np.testing.assert_array_equal(problem.optimum == 0, wanted == 0)
    assert problem.minimum <= risk(problem, wanted) + 1e-15


@pytest.mark.parametrize("l1", [0, 0.03, 5.0])
def test_the_hinge_without_a_ridge_agrees_with_linear_programming(data, l1):
    signed = data[0] * data[1][:, None]
    rows, dim = signed.shape
    costs = np.append(np.full(2 * dim, l1), np.full(rows, 1 / rows))
    wanted = optimize.linprog(costs, np.hstack([-signed, signed, -np.eye(rows)]), -np.ones(rows))
    assert FiniteSum(*data, "hinge", l1=l1).minimum == pytest.approx(wanted.fun, abs=1e-12)


def test_the_standard_lasso_meets_the_optimality_conditions():
    problem = Lasso()
    slope = problem.features.T @ (problem.features @ problem.optimum - problem.labels) / 80
    used = problem.optimum != 0
    np.testing.assert_allclose(slope[used], -1e-4 * np.sign(problem.optimum[used]), atol=1e-15)
    assert np.abs(slope[~used]).max() < 1e-4
    assert problem.suggested_step_size == pytest.approx(40 / np.sum(problem.features**2))


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
def test_the_optimum_follows_a_change_of_units(loss):
    (features, labels), units = table(), np.array([1e-4, 1, 30, 1e5])
    found = FiniteSum(features * units, labels, loss).optimum * units
    np.testing.assert_allclose(found, FiniteSum(features, labels, loss).optimum, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge"])
@pytest.mark.parametrize("rows", [60, 2100])
def test_the_risk_and_gradient_are_means_over_the_rows(loss, rows):
    problem, theta = FiniteSum(*table(rows), loss, 0.02, 0.03), np.array([0.3, -1, 2, 0.5])

    def both(theta):
        everything = problem.gradient(theta, (problem.features, problem.labels))
        return problem.excess_risk(theta), problem.full_gradient(theta) - everything

    with tracing.precise():
        found, gap = map(np.asarray, jax.jit(jax.vmap(both))(np.array([theta, problem.optimum])))
    np.testing.assert_allclose(found, [risk(problem, theta) - problem.minimum, 0], atol=1e-14)
    np.testing.assert_allclose(gap[0], 0, atol=1e-14)


def test_every_coding_of_the_labels_gives_one_problem():
    features, labels = table()
    words = np.where(labels > 0, "yes", "no")
    codings = labels, labels > 0, (labels + 1) / 2, (labels + 3) / 2, words, words.astype(object)
    problems = [FiniteSum(features, coding, "logistic") for coding in codings]
    problems.append(FiniteSum(sparse.csr_array(features), labels, "logistic"))
    assert len({repr(problem) for problem in problems}) == 1
    assert problems[0].describe()["rows"] == 60
    assert repr(FiniteSum(features, -labels, "logistic")) != repr(problems[0])


def test_a_rank_deficient_design_has_curves_but_no_stationary_law():
    features, labels = table()
    problem = FiniteSum(np.c_[features, features[:, 0], np.zeros(60)], labels, "logistic")
    assert problem.minimum == pytest.approx(FiniteSum(features, labels, "logistic").minimum)
    curve = sgdsim.simulate(problem, 0.02, steps=2000)["excess_risk"].value
    assert 0 < curve[-1] < curve[0] / 5
    with pytest.raises(UnstableError, match="Add a ridge term"):
        sgdsim.stationary(problem, 0.1)
    with pytest.raises(UnstableError, match="Add a ridge term"):
        sgdsim.restart(problem, step_size=0.1, previous_step_size=0.2, steps=10)


def test_reshuffled_epochs_visit_every_row():
    problem = FiniteSum(*table(), ridge=0.1, batch_size=60, sampling="reshuffle")
    assert not problem.knows("full_gradient")
    assert not problem.stationary_law(0.01).asymptotic
    ends = sgdsim.simulate(problem, 0.5, chains=4, steps=200).final_iterates
    np.testing.assert_allclose(ends - problem.optimum, 0, atol=1e-13)


def test_the_stationary_pflug_mean_matches_collocation():
    problem = FiniteSum([2.0, 1.0, 0.5, 1.0], [1, 1, 1, -1], "logistic", ridge=0.1)
    found = sgdsim.stationary(problem, 0.05, chains=1024, steps=4000)
    wanted = logistic_pflug_mean([2.0, 1.0, 0.5, -1.0], 0.1, 0.05)
    assert abs(found["pflug_mean"].value - wanted) < 4.5 * found["pflug_mean"].stderr
    assert found["pflug_mean"].asymptotic == pytest.approx(-0.0357899992 * 0.05)
    assert found["excess_risk"].value == pytest.approx(found["excess_risk"].asymptotic, rel=0.05)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_the_step_limit_of_one_hot_rows_is_known(batch_size):
    problem = FiniteSum(np.diag([1.0, 2.0]), [1.0, 1.0], batch_size=batch_size)
    limit = theory.least_squares_max_step_size(
        [0.5, 2], batch_size=batch_size, feature_norms=[1, 2]
    )
    problem.stationary_law(0.99 * limit)
    with pytest.raises(UnstableError, match="step_size"):
        problem.stationary_law(1.01 * limit)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (([1.0, 2.0, -1.0], [1, 1, 0], "logistic"), InputError, "Add a ridge"),
        (([[1, 0], [1, 0], [1, 1]], [1, 0, 1], "logistic"), InputError, "Add a ridge"),
        (([1.0, 2.0, 3.0], [0, 1, 2], "hinge"), InputError, "two classes"),
        (([1.0, 2.0], [1.0, np.nan]), InputError, "labels"),
        (([1.0, 2.0], [1.0]), InputError, "labels"),
        (([1.0], [1.0], "logit"), InputError, "logistic"),
        ((sparse.eye_array(10**5), np.ones(10**5)), LimitError, "columns"),
    ],
)
def test_refusals(arguments, error, words):
    with pytest.raises(error, match=words):
        FiniteSum(*arguments)
