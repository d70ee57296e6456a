"""The CIFAR-10 experiments of the two works. Their settings are reconstructed."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from sgdsim import checks, schedules

PRESETS = ("cuts", "schedules", "averages", "shortened")
SIZES = ("laptop", "full")

_LAPTOP = {"images": 10_000, "batch_size": 64}


class Label(str):
    """A preset's name that came with its settings. A bare name would mislabel another training."""


def preset(name: str, size: str = "laptop") -> dict[str, Any]:
    """The arguments of `train`, but for the data, that make an experiment.

    "cuts" is Pesme, Dieuleveut and Flammarion's: hand-set cuts against the distance statistic, for
    the whole network and per layer. The others are Ge, Kakade, Kidambi and Netrapalli's: the best
    of three families of "schedules", their suffix "averages", and rankings from "shortened" runs.
    These three are views of one grid, so one result or one checkpoint folder serves them all.

    >>> preset("cuts", "full")["model"]
    'resnet18'
    """
    full = checks.choice("size", size, SIZES) == "full"
    make = _cuts if checks.choice("preset", name, PRESETS) == "cuts" else _grid
    return make(full) | ({} if full else _LAPTOP) | {"preset": Label(name)}


def _cuts(full: bool) -> dict[str, Any]:
    rules = ["constant", "hand_set", "distance", "distance_per_layer", "path_ratio"]
    if full:
        return {"rules": rules, "model": "resnet18", "epochs": 200, "weight_decay": 1e-4}
    return {"rules": rules, "model": "resnet8", "epochs": 15}


def _grid(full: bool) -> dict[str, Any]:
    firsts, falls = ((0.03, 0.1, 0.3), (10, 100, 1000)) if full else ((0.05, 0.2), (10, 100))
    rules = {
        f"{family}: a = {first:g}, falls {fall}x": functools.partial(_falling, shape, first, fall)
        for family, shape in _FAMILIES.items()
        for first in firsts
        for fall in falls
    }
    return {
        "rules": rules,
        "model": "preact_resnet44" if full else "preact_resnet8",
        "epochs": 100 if full else 6,
        "nesterov": True,
        "validation_fraction": 0.1,
        "tail_fractions": (0.01, 0.1, 0.25, 0.5),
    }


# What divides the first step size after the share u of a run, if it is to fall by `fall` in all.
# Fixing b in this way keeps a grid apt at any length of run.
_FAMILIES: dict[str, Callable[[Any, float], Any]] = {
    "a / (1 + b t)": lambda u, fall: 1 + (fall - 1) * u,
    "a / (1 + b sqrt t)": lambda u, fall: 1 + (fall - 1) * np.sqrt(u),
    "a exp(-b t)": lambda u, fall: fall**u,
}


def _falling(shape: Callable[[Any, float], Any], first: float, fall: float, steps: int) -> Any:
    return schedules.tabulated(first / shape(np.arange(steps) / steps, fall))
