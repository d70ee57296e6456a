"""The oracle, the classical rates and the differentiable recursion."""

import jax
import numpy as np
import pytest

from sgdsim import InputError, theory


@pytest.mark.parametrize("scale", [0.1, 0.25, 1, 2])
def test_inverse_time_rate(scale):
    early, late = (
        theory.inverse_time_distance(1, 1, n, distance=1, scale=scale) for n in (1e5, 1e6)
    )
    assert np.log10(early / late) == pytest.approx(min(1, 2 * scale), abs=0.01)


def test_uniformly_convex_phases_balance_the_flow_and_the_floor():
    phases = theory.uniformly_convex_phases(0.25, 12, exponent=2.5, noise_variance=1)
    assert phases.ends[-1] == 202_050
    flow = theory.uniformly_convex_flow(2.5, phases.step_sizes[-1], phases.lengths[-1])
    floor = theory.uniformly_convex_floor(2.5, phases.step_sizes[-1], 1)
    assert flow == pytest.approx(floor, rel=1e-4)


def test_needell_holds_and_checks_its_hypothesis():
    known = {"strong_convexity": 1, "smoothness": 1, "noise_variance": 1, "distance": 100}
    truth = theory.piecewise_distance(1, 1, [0.25] * 30, [1] * 30, start=10)
    assert (truth <= theory.needell_bound(0.25, np.arange(1, 31), **known)).all()
    with pytest.raises(InputError, match="step_size"):
        theory.needell_bound(1.0, 4, **known)


def test_final_risk_maps_and_differentiates():
    recursion = theory.least_squares_recursion([1.0, 0.25], 0.7, [1.0, -2.0])
    rng = np.random.default_rng(0)
    sizes, direction, weights = rng.uniform(0, 0.3, 23), rng.normal(size=23), np.full(24, 1 / 24)
    with jax.enable_x64(True):
        rows = np.array([sizes + 1e-6 * direction, sizes - 1e-6 * direction])
        above, below = jax.vmap(theory.final_risk, (None, 0, None))(recursion, rows, weights)
        slope = jax.grad(theory.final_risk, 1)(recursion, sizes, weights) @ direction
        assert float(slope) == pytest.approx(float(above - below) / 2e-6, rel=1e-6)


def test_gradient_memory_is_far_below_steps_times_dimension():
    recursion = theory.least_squares_recursion(np.ones(500), 1.0, 1.0)
    program = jax.jit(jax.grad(theory.final_risk, 1)).lower(recursion, np.zeros(40_000)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 500 * 40_000 * 4 / 10


@pytest.mark.parametrize(("average", "message"), [("tail", "needs begins"), ("poliak", "'polyak'")])
def test_curves_refuse_an_average_that_they_cannot_form(average, message):
    recursion = theory.quadratic_recursion(1.0, 1.0, start=1.0)
    with pytest.raises(InputError, match=message):
        theory.risk_curves(recursion, 0.5, np.array([4]), [average])
