"""The problems that several figures use, each with the words that describe it."""

import functools

from sgdsim.arena import suites
from sgdsim.arena.suites import Task
from sgdsim.claims.matrices import STANDARD
from sgdsim.figures.lab import Lab
from sgdsim.problems import FiniteSum, LeastSquares, Problem, Quadratic

STEP, RISK, STEP_SIZE = "step `n`", "excess risk", "step size"

PLANE = Quadratic(*STANDARD.pair)
_RIDGE = 1e-6  # Covertype's columns are dependent, so without it the optimum is not unique

WORDS = {
    "plane": "A quadratic in two dimensions, with Gaussian noise whose covariance `C` does not "
    "commute with `H`.",
    "least_squares": "Least squares with `d = 20`, `H = diag(1/k)` and unit label noise.",
    "logistic": "Logistic regression with `d = 20`, on Gaussian features of covariance "
    "`diag(1/k)`.",
    "svm": "The hinge loss plus `0.05 |theta|^2`, on Gaussian features with `d = 20`.",
    "lasso": "The lasso on 80 rows with `d = 100`, eigenvalues `k^-3` and a penalty of `10^-4`.",
    "uniformly_convex": "`f = |theta|^rho / rho` with `rho = 2.5`, `d = 20` and unit Gaussian "
    "gradient noise.",
    "covertype": "Logistic regression on {rows:,} standardised rows of Covertype, with an "
    "intercept and a ridge of `10^-6`. The risk is that on these rows.",
}


def task(lab: Lab, name: str) -> Task:
    """A problem of the standard suite, or "covertype", with its first step size."""
    return lab.shared(_covertype) if name == "covertype" else _standard()[name]


def words(lab: Lab, name: str, chains: int, first_step: bool = True) -> str:
    """A problem's description, and the size of its runs."""
    problem = WORDS[name].format(rows=len(lab.data.labels) if lab.data else 0)
    first = f", from `gamma_0 = {task(lab, name).step_size:.3g}`" if first_step else ""
    return f"{problem} Each curve is of {chains:,} chains{first}."


def strong_convexity(problem: Problem) -> float:
    """mu, for least squares or the SVM."""
    return float(problem.hessian.min() if isinstance(problem, LeastSquares) else problem.ridge)  # type: ignore[attr-defined]


@functools.cache
def _standard() -> dict[str, Task]:
    tasks = suites.suite("standard")
    # At the suite's own step size the lasso's risk is too heavy-tailed for an error bar.
    return tasks | {"lasso": tasks["lasso"]._replace(step_size=tasks["lasso"].step_size / 4)}


def _covertype(lab: Lab) -> Task:
    assert lab.data is not None
    problem = FiniteSum(lab.data.features, lab.data.labels, "logistic", _RIDGE)
    return Task(problem, problem.suggested_step_size)
