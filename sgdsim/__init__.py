"""A fast Monte Carlo simulator for SGD.

Names are imported on first use, so that the command line starts without JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sgdsim.errors import InputError, LimitError, UnstableError

__version__ = "0.1.0"

if TYPE_CHECKING:
    from sgdsim import diagnostics, theory
    from sgdsim.engine.statistics import Statistic
    from sgdsim.problems import LeastSquares, Problem, Quadratic
    from sgdsim.results import Estimate, Result, load
    from sgdsim.studies.restart import restart
    from sgdsim.studies.simulate import simulate
    from sgdsim.studies.stationary import stationary

_MODULES = ("diagnostics", "theory")
_HOMES = {
    "Custom": "problems.custom",
    "Estimate": "results",
    "LeastSquares": "problems",
    "Problem": "problems",
    "Quadratic": "problems",
    "Result": "results",
    "Statistic": "engine.statistics",
    "load": "results",
    "restart": "studies.restart",
    "simulate": "studies.simulate",
    "stationary": "studies.stationary",
    "sweep": "studies.sweep",
}

__all__ = ["InputError", "LimitError", "UnstableError", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
