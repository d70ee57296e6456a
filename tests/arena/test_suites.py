"""The suites are what they say. No step-size rule runs here, so that none is tuned by accident."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sgdsim.arena.suites import SUITES, suite
from sgdsim.errors import InputError

FAMILIES = ("quadratic", "least_squares", "logistic", "svm", "finite_sum", "uniformly_convex")


@pytest.fixture(scope="module")
def suites():
    return {name: suite(name) for name in SUITES}


@pytest.mark.parametrize(("name", "each"), [("tuning", 2), ("held_out", 4)])
def test_the_families_are_evenly_spread(suites, name, each):
    assert len(suites[name]) == len(FAMILIES) * each
    assert {sum(key.startswith(f) for key in suites[name]) for f in FAMILIES} == {each}


def test_no_problem_appears_twice(suites):
    problems = [repr(task.problem) for tasks in suites.values() for task in tasks.values()]
    assert len(set(problems)) == len(problems) == 5 + 12 + 24


def test_every_task_has_a_known_optimum_away_from_its_start(suites):
    for tasks in suites.values():
        for problem, step_size, start in tasks.values():
            start = problem.start if start is None else start
            assert start.shape == problem.optimum.shape
            assert np.linalg.norm(start - problem.optimum) > 0.1
            assert type(step_size) is float
            assert step_size > 0


def test_the_standard_problems_have_their_known_constants(suites):
    tasks, trace = suites["standard"], 3.597739657
    squares = tasks["least_squares"].problem
    assert_allclose(squares.excess_risk(np.zeros(20, np.float32)), 0.745660, rtol=1e-5)
    norm = np.linalg.norm(squares.optimum)
    expected = [0.5 / trace, 4 / trace, 0.2, 0.5 / 1.2020074, 1 / (6 * norm**0.5)]
    assert_allclose([task.step_size for task in tasks.values()], expected, rtol=1e-6)


def test_an_unknown_suite_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"^suite must be one of standard.*'heldout'.*'held_out'"):
        suite("heldout")
