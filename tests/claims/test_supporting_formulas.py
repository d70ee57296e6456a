"""Formulas behind the claims, against direct computation."""

import numpy as np
import pytest

from sgdsim import schedules
from sgdsim.claims.conditioned import conditioned, ratios, side_by_side, staged_risks
from sgdsim.claims.families import best_of_families
from sgdsim.claims.runs import sizes_of


@pytest.mark.parametrize("steps", [16, 1000, 2**20])
def test_constant_stages_in_closed_form_match_the_recursion(steps):
    kappas, schedule = (2, 64, 4096), schedules.step_decay(1.0, steps)
    sizes = sizes_of(schedule, conditioned(2)[0], steps)
    found = steps * staged_risks(side_by_side(map(conditioned, kappas)), sizes)
    expected = [ratios(kappa, schedule, steps)["excess_risk"][-1] for kappa in kappas]
    assert found == pytest.approx(expected, rel=1e-6)


def test_anytime_families_match_an_independent_computation():
    found = best_of_families()
    expected = [
        [3.49, 6.50, 12.66, 25.35, 51.71],
        [8.87, 16.35, 32.38, 64.42, 128.5],
        [4.43, 8.57, 16.97, 34.04, 68.94],
    ]
    np.testing.assert_allclose([*found.values()], expected, rtol=2e-3)
