"""Tuned and unconstrained schedules, and the results that hold them."""

import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import sgdsim
from sgdsim import schedules
from sgdsim.studies.best_schedule import best_schedule
from sgdsim.studies.exact import exact_risk
from sgdsim.studies.tuning import tune

SIZES = 2.0 ** -np.arange(11)
GRID = {"power": [0.5, 0.75, 1], "offset": [0, *2 ** np.arange(17)], "initial": SIZES}
GAUSSIAN = sgdsim.LeastSquares(1 / np.arange(1, 21), 1.0, np.random.default_rng(0).normal(size=20))


def one_hot(condition_number):
    curvatures = np.array([condition_number - 1, 1]) / condition_number
    return sgdsim.LeastSquares(curvatures, optimum=curvatures**-0.5, features="one_hot")


def polynomial(initial, offset, power):
    return schedules.polynomial(initial * (offset + 1), offset, power)


def final(problem, schedule, steps, average="last"):
    averages, name = ((), "") if average == "last" else (average, f"{average}_")
    return exact_risk(problem, schedule, steps=steps, averages=averages)[
        name + "excess_risk"
    ].value[-1]


def test_polynomial_decay_pays_for_the_condition_number(compilations):
    ratios = [2**16 * tune(one_hot(16), polynomial, steps=2**16, **GRID).risk]
    compilations.clear()
    for kappa in 32, 64, 128, 256:
        ratios.append(2**16 * tune(one_hot(kappa), polynomial, steps=2**16, **GRID).risk)
    tune(one_hot(16), polynomial, steps=1000, **GRID)
    assert ratios == pytest.approx([4.466, 8.534, 16.66, 32.91, 65.80], rel=2e-4)
    assert not compilations


@pytest.mark.parametrize("average", ["last", "polyak", "tail", "weighted"])
def test_cells_and_refinement_agree_with_the_curves(average):
    grid = {"initial": [50.0, 0.2, 0.02], "factor": [0.5, 0.9]}
    found = tune(GAUSSIAN, schedules.step_decay, steps=777, average=average, refine=True, **grid)
    risks = found.to_xarray()["excess_risk"]
    cell = final(GAUSSIAN, schedules.step_decay(0.2, 777, factor=0.5), 777, average)
    assert float(risks.sel(initial=0.2, factor=0.5)) == pytest.approx(cell, rel=1e-10)
    assert np.isinf(risks.sel(initial=50)).all()
    assert found.risk == pytest.approx(final(GAUSSIAN, found.schedule, 777, average), rel=1e-10)
    assert found.risk < risks.min()


def test_the_scalar_quadratic_has_a_known_best_schedule():
    """The greedy step is best: it makes 1 / E theta^2 grow by mu^2 / sigma^2 a step."""
    found = best_schedule(sgdsim.Quadratic(2.0, 3.0), steps=500, start=1.5)
    precisions = 1 / 1.5**2 + np.arange(1, 501) * 4 / 3
    assert found.risk == pytest.approx(1 / precisions[-1], rel=1e-6)
    np.testing.assert_allclose(found.step_sizes, 2 / (3 * precisions), rtol=0.02)


@pytest.mark.parametrize(
    ("problem", "average"), [(one_hot(64), "last"), (GAUSSIAN, "last"), (GAUSSIAN, "tail")]
)
def test_the_best_schedule_beats_every_tuned_family(problem, average):
    run = {"steps": 2048, "average": average}
    found = best_schedule(problem, **run)
    assert found.risk == pytest.approx(final(problem, found.schedule, 2048, average), rel=1e-10)
    rivals = [tune(problem, polynomial, **run, **GRID)]
    sizes = np.geomspace(1e-3, 2, 100)
    rivals.append(tune(problem, schedules.warmup_stable_decay, **run, peak=sizes))
    for family in schedules.step_decay, schedules.exponential, schedules.cosine:
        rivals.append(tune(problem, family, **run, initial=sizes))
    assert found.risk < min(rival.risk for rival in rivals)


@pytest.mark.parametrize(
    ("problem", "start"),
    [(sgdsim.Quadratic(1, 0), 1), (sgdsim.Quadratic(1, 0), 0), (sgdsim.Quadratic(0, 1), 1)],
)
def test_problems_whose_risk_can_vanish(problem, start):
    found = best_schedule(problem, steps=500, start=start)
    assert found.risk < 1e-30
    assert np.isfinite(found.step_sizes).all()
    found.plot(Figure().subplots())


def test_results_print_plot_and_load(tmp_path):
    problem = one_hot(16)
    for result in [
        exact_risk(problem, 0.1, steps=100),
        exact_risk(problem, 50.0, steps=1000),
        tune(problem, lambda size: size, steps=100, size=[0.1, 90]),
        tune(problem, polynomial, steps=100, **GRID),
        best_schedule(problem, steps=2048, iterations=3),
    ]:
        result.save(tmp_path / "result.nc")
        loaded = sgdsim.load(tmp_path / "result.nc")
        assert type(loaded) is type(result)
        assert repr(loaded) == repr(result)
        assert loaded.to_dict() == result.to_dict()
        loaded.plot(Figure().subplots()).figure.draw_without_rendering()
    with pytest.raises(sgdsim.InputError, match="tabulated"):
        _ = loaded.schedule


@pytest.mark.parametrize(
    ("family", "options", "words"),
    [
        (schedules.cosine, {"initial": [90.0]}, "diverges"),
        (schedules.cosine, {"initial": [-1, 0.1]}, "initial must be above 0"),
        (schedules.cosine, {"initial": 0.1}, "no grid"),
        (schedules.cosine, {"intial": [0.1]}, "family failed"),
        (schedules.cosine, {"initial": [0.1], "refine": "final"}, "refine"),
        (schedules.cosine, {"initial": [0.1], "average": "mean"}, "average"),
        (schedules.cosine, {"initial": [0.1], "steps": 1e12}, "steps must be at most"),
        (optax.adam, {"learning_rate": [0.1]}, "sweep"),
    ],
)
def test_refusals(family, options, words):
    with pytest.raises(sgdsim.InputError, match=words):
        tune(GAUSSIAN, family, **options)


def test_a_default_horizon_gives_way_to_the_length_of_the_run(instance):
    def family(initial, steps=100):
        return schedules.linear_decay(initial, steps)

    found, expected = (
        tune(instance, f, steps=1000, start=3, initial=[0.03, 0.3]).risk
        for f in (family, schedules.linear_decay)
    )
    assert found == pytest.approx(expected)
