"""Estimates with their intervals, and how they are shown and stored."""

from sgdsim.results.estimates import Estimate
from sgdsim.results.kinds import Restart, Simulation, Stationary
from sgdsim.results.result import Labelled, Result, load

__all__ = ["Estimate", "Labelled", "Restart", "Result", "Simulation", "Stationary", "load"]
