"""Runs of SGD under step sizes given as numbers, so that all schedules share one kernel."""

import itertools
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from sgdsim import schedules, tracing
from sgdsim.checks import Floats
from sgdsim.claims.core import Trial
from sgdsim.engine.methods import Optax
from sgdsim.problems import Problem
from sgdsim.results import Estimate, Simulation
from sgdsim.studies import optimizers, step_sizes
from sgdsim.studies.simulate import simulate
from sgdsim.theory.curves import BLOCK

CHAINS = 8192
"""A risk is skewed, and with fewer chains its mean would miss by 4.5 SE too often."""

_LONGEST = 2**18


def counts(steps: int) -> Floats:
    """1, ..., ``steps`` as floats."""
    return np.arange(1.0, steps + 1)


def sizes_of(schedule: schedules.Schedule, problem: Problem, steps: int) -> Floats:
    """The step sizes that a run under ``schedule`` takes."""
    with tracing.precise():
        blocks = step_sizes.blocks(cast(Optax, optimizers.method_of(schedule, problem)))
        return np.concatenate([*itertools.islice(blocks, -(-steps // BLOCK))])[:steps]


def under(trial: Trial, problem: Problem, sizes: ArrayLike, **options: Any) -> Simulation:
    """`simulate` for as many steps as there are step sizes. By default it records the last."""
    steps = np.size(sizes)
    table = schedules.tabulated(np.pad(sizes, (0, _LONGEST - steps)))
    options = {"chains": CHAINS, "records": 1} | options
    return trial.run(simulate, problem, table, steps=steps, **options)


def final(run: Any, name: str = "excess_risk") -> Estimate:
    """The last point of a curve."""
    return run[name].select((-1,))
