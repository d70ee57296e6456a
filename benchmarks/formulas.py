"""Each exact formula whose cost grows with the dimension, on diagonal and dense matrices."""

import inspect

import numpy as np

import sgdsim
from benchmarks.cases import Case
from benchmarks.timing import warm
from sgdsim import theory
from sgdsim.results.tables import Table

SIZES = [(3, False), (1000, False), (20, True), (200, True)]


def exact_risk(hessian, step_size, steps, start):
    schedule = sgdsim.schedules.step_decay(step_size, 100 * steps)
    return sgdsim.exact_risk(sgdsim.LeastSquares(hessian), schedule, steps=100 * steps, start=start)


def best_schedule(hessian, steps, start):
    return sgdsim.best_schedule(sgdsim.LeastSquares(hessian), steps=steps, start=start)


def arguments_of(dim, dense):
    case = Case("quadratic", dim, dense=dense)
    matrices = dict.fromkeys(("hessian", "feature_cov", "matrix"), case.matrix(case.curvatures))
    numbers = {"step_size": 0.05, "steps": 100, "noise_std": 1.0, "order": 4}
    return matrices | numbers | {"noise_cov": np.linspace(1, 2, dim), "start": np.ones(dim)}


def required(function):
    parameters = inspect.signature(function).parameters
    return [name for name, each in parameters.items() if each.default is each.empty]


def milliseconds(function, offered):
    try:
        call = lambda: function(**{name: offered[name] for name in required(function)})  # noqa: E731
        return f"{1e3 * warm(call, repeats=1)[0]:,.1f}"
    except sgdsim.LimitError:
        return "past its limit"


def main():
    offered = [arguments_of(*size) for size in SIZES]
    functions = [f for name in theory.__all__ if inspect.isfunction(f := getattr(theory, name))]
    rows = [
        [function.__name__, *(milliseconds(function, each) for each in offered)]
        for function in [*functions, exact_risk, best_schedule]
        if {*required(function)} <= offered[0].keys() and {*required(function)} - {"steps"}
    ]
    header = ["", *(f"d = {dim:,}{', dense' * dense}" for dim, dense in SIZES)]
    print(Table("Warm milliseconds, for 100 steps (exact_risk: 10,000)", header, rows).text())
