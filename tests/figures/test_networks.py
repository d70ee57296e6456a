"""The figures on CIFAR-10, from made-up trainings whose outcome is known."""

import csv

import numpy as np
import pytest

from sgdsim import InputError, figures
from sgdsim.figures import FIGURES
from sgdsim.figures.lab import Lab
from sgdsim.networks import preset
from sgdsim.results import Training

EPOCHS, LAYERS = 6, ["=stem/kernel", "head/$bias"]
CUTS = {"constant": 0.70, "hand_set": 0.80, "distance": 0.80, "distance_per_layer": 0.75}


def training(name, finals, seeds=3, scatter=0.0):
    """Accuracies that rise to ``finals``. Early on, the rules are in the opposite order."""

    def run(place, final, seed):
        final += scatter * (-1) ** (seed + place)
        accuracy = np.linspace(0.9 - final, final, EPOCHS)
        layers = np.outer(0.1 ** (np.arange(EPOCHS) // 2), [1, 0.5])
        return {
            **dict.fromkeys(("test_accuracy", "validation_accuracy", "train_loss"), accuracy),
            **dict.fromkeys(("step_size", "scale", "statistic"), layers),
            "cuts": np.ones_like(layers),
            "tail_test_accuracy": final + np.array([0, 0.002, -0.05]),
            "images_per_second": np.ones(EPOCHS),
        }

    records = {
        rule: [run(place, final, seed) for seed in range(seeds)]
        for place, (rule, final) in enumerate(finals.items())
    }
    settings = {"preset": name, "epochs": EPOCHS, "tail_epochs": [0, 1, 3], "batch_size": 8}
    settings |= {"model": "`$net", "images": {"train": 64}, "precision": "", "device": "<cpu>"}
    return Training.of_runs(records, range(seeds), LAYERS, settings)


def grid(exponential):
    rules = preset("schedules")["rules"]
    return {r: (exponential if "exp" in r else 0.7) + i / 1000 for i, r in enumerate(rules)}


def passes(name, result):
    return [row.passed for row in FIGURES[name].make(Lab(trainings={name: result})).checks]


def test_a_folder_of_results_serves_all_six(tmp_path):
    training("cuts", CUTS).save(tmp_path / "a.nc")
    training("averages", grid(0.8), seeds=1).save(tmp_path / "b.nc")
    names = [name for name, figure in FIGURES.items() if figure.saved]
    entries = figures.reproduce(names, out=tmp_path / "out", results=tmp_path)
    assert [e.verdict for e in entries] == ["holds", "holds", "not seen", "holds", "holds", "holds"]
    assert "a single run" in entries[-1].notes[0]
    with (tmp_path / "out" / "resnet-per-layer.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["detail"] for row in rows} == {"", "'=stem/kernel", "head/$bias"}
    assert float(rows[EPOCHS - 1]["y"]) == pytest.approx(20)  # the final error of hand-set cuts


def test_verdicts_follow_the_results():
    assert passes("resnet-schedules", training("schedules", grid(0.6))) == [False, False]
    assert passes("resnet-hand-set", training("cuts", CUTS, scatter=0.01)) == [True]
    assert passes("resnet-hand-set", training("cuts", CUTS, scatter=0.2)) == [False]


def test_a_rule_that_diverged_is_drawn_as_a_gap(tmp_path):
    result = training("cuts", CUTS | {"distance": np.nan})
    for name in ("step_size", "statistic"):
        result.arrays[name].values[result.place("distance")] = np.nan
    result.save(tmp_path / "a.nc")
    (entry,) = figures.reproduce("resnet-distance", out=tmp_path, results=tmp_path / "a.nc")
    assert entry.verdict == "not seen"
    assert ["distance", "diverged"] in [row[:2] for row in entry.tables[1].rows]


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ([("cuts", {"hand_set": 0.8, "constant": 0.7})], "lacks 'distance', which resnet-distance"),
        ([("cuts", CUTS), ("cuts", CUTS)], "are both of the preset cuts"),
        ([(None, CUTS)], "holds no result of sgdsim train"),
    ],
)
def test_results_that_cannot_serve_are_refused_before_any_run(tmp_path, saved, message):
    for number, arguments in enumerate(saved):
        training(*arguments).save(tmp_path / f"{number}.nc")
    with pytest.raises(InputError, match=message):
        figures.reproduce(out=tmp_path / "out", results=tmp_path)
    assert not (tmp_path / "out").exists()
