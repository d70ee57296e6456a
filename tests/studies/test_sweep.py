import numpy as np
import optax
import pytest

from sgdsim import InputError, LeastSquares, Quadratic, simulate, sweep
from sgdsim.engine.kernels import compiled

OPTIONS = {"steps": 200, "chains": 32, "start": [1.0, -1.0], "averages": "tail"}


@pytest.fixture
def kernels():
    compiled.compiled.cache_clear()
    return lambda: compiled.compiled.cache_info().misses


def test_twenty_step_sizes_take_one_kernel_and_equal_single_runs(instance, kernels):
    step_sizes = np.geomspace(0.001, 1, 20)
    result = sweep(instance, step_size=step_sizes, **OPTIONS)
    sweep(instance, step_size=step_sizes / 2, **OPTIONS | {"steps": 999})
    assert kernels() == 1
    for i in (0, 7, 19):
        single = simulate(instance, step_sizes[i], **OPTIONS)
        for name in ("excess_risk", "tail_excess_risk"):
            for part in ("value", "stderr", "exact"):
                found = getattr(result[name], part)[i]
                np.testing.assert_allclose(found, getattr(single[name], part), rtol=1e-5)


def test_problem_schedule_and_batch_dimensions(kernels):
    def problem(noise_std, batch_size):
        return LeastSquares([1.0, 0.5], noise_std, batch_size=batch_size)

    def schedule(rate):
        return lambda count: 0.1 * rate ** count.astype(float)

    result = sweep(
        problem, schedule, rate=[0.999, 1], noise_std=[1, 2, 3], batch_size=[1, 4], **OPTIONS
    )
    assert kernels() == 2  # one for each batch size
    risk = result.to_xarray()["excess_risk"]
    assert risk.dims == ("rate", "noise_std", "batch_size", "step")
    single = simulate(problem(2, 4), schedule(0.999), **OPTIONS)["excess_risk"].value
    np.testing.assert_allclose(risk.sel(rate=0.999, noise_std=2, batch_size=4), single, rtol=1e-5)
    assert result.best()["batch_size"] == 4


def test_values_that_cannot_be_traced(instance):
    def optimizer(name, rate):
        return getattr(optax, name)(rate if rate > 0.05 else 2 * rate)

    result = sweep(instance, optimizer, name=["sgd", "sign_sgd"], rate=[0.05, 0.1], steps=20)
    risk = result["excess_risk"].value
    np.testing.assert_allclose(risk[:, 0], risk[:, 1])
    assert result.grids["name"].tolist() == ["sgd", "sign_sgd"]
    assert not np.allclose(risk[0], risk[1])


def test_a_diverged_cell_is_marked_and_the_rest_goes_on(agrees):
    # At 0.7 the paths stay finite although the mean does not.
    result = sweep(LeastSquares(1), step_size=[0.1, 0.7, 50], steps=1000, chains=1024)
    assert result.diverged.tolist() == [False, True, True]
    agrees(result["excess_risk"].select((0, -1)))
    assert np.isnan(result["excess_risk"].value[1:]).all()
    assert result.best() == {"step_size": 0.1}
    assert str(result).count("diverged") >= 2


def test_cells_run_in_groups_of_one_shape(kernels):
    step_sizes = np.linspace(0.01, 0.5, 7)
    result = sweep(Quadratic(np.ones(200), 0), step_size=step_sizes, start=1, steps=3, chains=2)
    assert kernels() == 1
    np.testing.assert_allclose(result["excess_risk"].value[:, -1], 100 * (1 - step_sizes) ** 6)


@pytest.mark.parametrize(
    ("grids", "words"),
    [
        ({}, "needs a dimension"),
        ({"step_size": []}, "empty"),
        ({"step_size": [0.1, 0.1]}, "twice"),
        ({"step_size": 0.1}, "list of values"),
        ({"step_size": [0.1, -1]}, "above 0"),
        ({"step_size": [0.1, np.nan]}, "finite"),
        ({"step_size": [0.1], "batch_size": [1, 2]}, "'batch_size' goes nowhere"),
        ({"step_size": range(1, 10**9)}, "at most"),
        ({"optimizer": lambda step: step, "step": [0.1]}, "'step' has the name"),
        ({"step_size": [0.1], "momentum": [0], "statistics": {"momentum": sum}}, "has the name"),
    ],
)
def test_refusals(instance, grids, words):
    with pytest.raises(InputError, match=words):
        sweep(instance, **grids)
