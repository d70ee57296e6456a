"""What is minimised. A problem is written for one chain and one sample."""

from sgdsim.problems.base import Problem, StationaryLaw
from sgdsim.problems.least_squares import LeastSquares
from sgdsim.problems.quadratic import Quadratic

__all__ = ["LeastSquares", "Problem", "Quadratic", "StationaryLaw"]
