"""The control that restarts the distance rule's clock differs from the rule in nothing else."""

import numpy as np

import sgdsim
from sgdsim.arena import cuts
from sgdsim.claims import algorithms
from sgdsim.engine.methods import Optax


def test_the_two_clocks_agree_until_the_first_cut():
    problem, makers = sgdsim.Quadratic([1.0, 0.1], 1.0), ("_distance", "_distance_by_stage")
    rules = [Optax(getattr(algorithms, name), {"step_size": 0.05}) for name in makers]
    own, reset = cuts.counts(problem, rules, np.ones(2), range(1, 200), chains=64, seed=0)
    np.testing.assert_array_equal(own > 0, reset > 0)
    assert reset[-1].mean() > own[-1].mean() > 1
