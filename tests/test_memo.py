import numpy as np

from sgdsim import theory
from sgdsim.memo import remembered


def test_arrays_are_known_by_their_contents():
    calls, matrix = [], np.ones((40, 40))
    total = remembered(lambda array: calls.append(1) or array.sum())
    assert [total(matrix), total(matrix.copy()), len(calls)] == [1600, 1600, 1]
    matrix[3, 4] = 2
    assert total(matrix) == 1601


def test_changing_an_answer_changes_no_later_one():
    matrix = np.eye(40) + 0.01
    first = theory.stationary_covariance(matrix, matrix, 0.1)
    expected = first.copy()
    first[:] = 0
    np.testing.assert_array_equal(theory.stationary_covariance(matrix, matrix, 0.1), expected)
