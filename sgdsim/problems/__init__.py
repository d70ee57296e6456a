"""What is minimised. A problem is written for one chain and one sample."""

from sgdsim.problems.base import Problem, StationaryLaw
from sgdsim.problems.custom import Custom
from sgdsim.problems.finite_sum import FiniteSum
from sgdsim.problems.lasso import Lasso
from sgdsim.problems.least_squares import LeastSquares
from sgdsim.problems.logistic import Logistic
from sgdsim.problems.projected import Projected
from sgdsim.problems.quadratic import Quadratic
from sgdsim.problems.svm import SVM
from sgdsim.problems.uniformly_convex import UniformlyConvex

__all__ = [
    "SVM",
    "Custom",
    "FiniteSum",
    "Lasso",
    "LeastSquares",
    "Logistic",
    "Problem",
    "Projected",
    "Quadratic",
    "StationaryLaw",
    "UniformlyConvex",
]
