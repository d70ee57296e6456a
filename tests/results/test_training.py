import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import sgdsim
from sgdsim.results import Training
from sgdsim.results.training import VIEWS

# By epoch. The test images prefer "slow: 1", so a choice that peeks at them shows.
VALIDATION = {"fast: 1": [0.5, 0.6, 0.6], "slow: 1": [0.3, 0.4, 0.7], "slow: $2": [0.2, 0.7, 0.8]}
TEST = {"fast: 1": 0.6, "slow: 1": 0.9, "slow: $2": 0.7}


@pytest.fixture
def result():
    def run(rule, luck):
        layers = dict.fromkeys(("step_size", "scale", "statistic", "cuts"), np.ones((3, 2)))
        return layers | {
            "train_loss": np.ones(3),
            "validation_accuracy": np.array(VALIDATION[rule]),
            "test_accuracy": np.full(3, TEST[rule] + luck),
            "tail_test_accuracy": TEST[rule] + np.array([0, 0.01]),
            "images_per_second": np.ones(3),
        }

    settings = {"model": "resnet8", "images": {"train": 9}, "epochs": 3, "batch_size": 1}
    settings |= {"tail_epochs": [0, 2], "precision": "float32", "device": "cpu", "preset": None}
    records = {rule: [run(rule, luck) for luck in (-0.05, 0.05)] for rule in TEST}
    return Training.of_runs(records, [4, 5], ["a", "b"], settings)


def test_rules_are_chosen_on_validation_images(result):
    assert [result.best(), result.best("fast"), result.best(share=1 / 3)] == [
        "slow: $2",
        "fast: 1",
        "fast: 1",
    ]
    assert result.table("schedules").rows[1] == ["slow: $2", "2", "80.00 ± 0.00", "70.00 ± 5.00"]
    assert result.table("averages").rows[1] == ["slow: $2", "70.00 ± 0.00", "71.00 ± 0.00"]
    assert result.table("shortened").rows[0] == [
        "1/3",
        "fast: 1",
        "3 of 3",
        "60.00 ± 5.00",
        "-1.00",
    ]


def test_differences_are_paired_by_seed(result):
    gain = result.difference("slow: 1", "fast: 1")
    assert (gain.value, gain.stderr) == pytest.approx((0.3, 0))


@pytest.mark.parametrize("view", VIEWS)
def test_a_saved_result_shows_each_view(result, view, tmp_path):
    result.settings["preset"] = view
    result.save(tmp_path / "result.nc")
    loaded = sgdsim.load(tmp_path / "result.nc")
    assert repr(loaded) == result.table(view).text()
    assert json.loads(json.dumps(loaded.to_dict(), allow_nan=False))["rule"] == [*TEST]
    figure = Figure()
    ax = loaded.plot(figure.subplots())
    figure.savefig(tmp_path / "plot.png")
    assert ax.get_xlabel() and len(ax.lines) == (3 if view in ("curves", "shortened") else 2)


def test_layers_with_one_step_size_get_one_line(result):
    result.arrays["step_size"].values[1, 2, 0] = 0.1
    assert len(result.plot_step_sizes(Figure().subplots()).lines) == 4
