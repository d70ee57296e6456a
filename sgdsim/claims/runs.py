"""Runs of SGD under step sizes given as numbers, so that all schedules share one kernel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgdsim import schedules
from sgdsim.checks import Floats
from sgdsim.claims.core import Trial
from sgdsim.problems import Problem
from sgdsim.results import Estimate, Simulation
from sgdsim.studies.simulate import simulate

CHAINS = 8192
"""A risk is skewed, and with fewer chains its mean would miss by 4.5 SE too often."""

_LONGEST = 2**15


def counts(steps: int) -> Floats:
    """1, ..., ``steps`` as floats."""
    return np.arange(1.0, steps + 1)


def under(trial: Trial, problem: Problem, step_sizes: ArrayLike, **options: Any) -> Simulation:
    """`simulate` for as many steps as there are step sizes. By default it records the last."""
    steps = np.size(step_sizes)
    table = schedules.tabulated(np.pad(step_sizes, (0, _LONGEST - steps)))
    options = {"chains": CHAINS, "records": 1} | options
    return trial.run(simulate, problem, table, steps=steps, **options)


def final(run: Any, name: str = "excess_risk") -> Estimate:
    """The last point of a curve."""
    return run[name].select((-1,))
