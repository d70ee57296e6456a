"""The claims on whole rules hold, and their own control is a fair one."""

import numpy as np
import pytest

import sgdsim
from sgdsim.arena import cuts
from sgdsim.claims import algorithms
from sgdsim.claims.rows import MARGIN
from sgdsim.engine.methods import Optax


def test_the_two_clocks_agree_until_the_first_cut():
    problem, makers = sgdsim.Quadratic([1.0, 0.1], 1.0), ("_distance", "_distance_by_stage")
    rules = [Optax(getattr(algorithms, name), {"step_size": 0.05}) for name in makers]
    own, reset = cuts.counts(problem, rules, np.ones(2), range(1, 200), chains=64, seed=0)
    np.testing.assert_array_equal(own > 0, reset > 0)
    assert reset[-1].mean() > own[-1].mean() > 1


@pytest.mark.parametrize("name", ["pflug-cuts-too-often", "distance-tracks-oracle"])
def test_claim_passes_on_another_seed(name):
    (verdict,) = sgdsim.claims.verify(name, seed=1, progress=False)
    assert verdict.passed and all(row.miss >= MARGIN for row in verdict.rows if row.control)
