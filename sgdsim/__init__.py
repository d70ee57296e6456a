"""A fast Monte Carlo simulator for SGD.

Names are imported on first use, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sgdsim.errors import InputError, LimitError, UnstableError

__version__ = "0.4.0"

if TYPE_CHECKING:
    from sgdsim import claims, data, diagnostics, figures, jobs, networks, schedules, theory
    from sgdsim.arena.compare import compare
    from sgdsim.data import load_data
    from sgdsim.engine.statistics import Statistic
    from sgdsim.networks import train
    from sgdsim.problems import (
        SVM,
        Custom,
        FiniteSum,
        Lasso,
        LeastSquares,
        Logistic,
        Problem,
        Projected,
        Quadratic,
        UniformlyConvex,
    )
    from sgdsim.results import Estimate, Result, load
    from sgdsim.studies.asymptotics import asymptotics
    from sgdsim.studies.best_schedule import best_schedule
    from sgdsim.studies.exact import exact_risk
    from sgdsim.studies.restart import restart
    from sgdsim.studies.simulate import simulate
    from sgdsim.studies.stationary import stationary
    from sgdsim.studies.sweep import sweep
    from sgdsim.studies.tuning import tune

_MODULES = ("claims", "data", "diagnostics", "figures", "jobs", "networks", "schedules", "theory")
_NAMES = {
    "arena.compare": "compare",
    "data": "load_data",
    "engine.statistics": "Statistic",
    "networks": "train",
    "problems": "Custom FiniteSum Lasso LeastSquares Logistic Problem Projected Quadratic SVM "
    "UniformlyConvex",
    "results": "Estimate Result load",
    "studies.asymptotics": "asymptotics",
    "studies.best_schedule": "best_schedule",
    "studies.exact": "exact_risk",
    "studies.restart": "restart",
    "studies.simulate": "simulate",
    "studies.stationary": "stationary",
    "studies.sweep": "sweep",
    "studies.tuning": "tune",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = ["InputError", "LimitError", "UnstableError", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
