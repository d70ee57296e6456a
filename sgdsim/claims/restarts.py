"""The restart that several claims share, as a run and as a formula."""

from collections.abc import Callable

from sgdsim.checks import Floats
from sgdsim.claims.core import Trial
from sgdsim.claims.matrices import STANDARD, STANDARD_CHAINS, Matrices
from sgdsim.problems import Problem, Quadratic
from sgdsim.results import Restart
from sgdsim.studies.restart import restart

STEP_SIZE = 0.1
RATIO = 0.25
"""r, the new step size over the old one."""

SETTING = f"The step size goes from {STEP_SIZE / RATIO} to {STEP_SIZE}."


def restarted(
    trial: Trial,
    steps: int,
    step_size: float = STEP_SIZE,
    ratio: float = RATIO,
    *,
    chains: int = STANDARD_CHAINS,
    batch_size: int = 1,
) -> Restart:
    """A restart on the standard quadratic, from the stationary law of ``step_size / ratio``."""
    problem = Quadratic(*STANDARD.pair, batch_size=batch_size)
    return trial.run(restart, problem, step_size, step_size / ratio, steps=steps, chains=chains)


def predicted(
    formula: Callable[..., float],
    steps: int,
    step_size: float = STEP_SIZE,
    matrices: Matrices = STANDARD,
) -> float:
    """What one of the restart formulas of `theory` says of such a run."""
    return formula(*matrices.pair, step_size, steps, previous_step_size=step_size / RATIO)


def started(trial: Trial, problem: Problem, step_size: float, steps: int, rows: Floats) -> Restart:
    """S_n and the distance moved, with a chain from each of the given points."""
    options = {"start": rows, "burn_in": 0, "precision": "float64"}
    return trial.run(restart, problem, step_size, steps=steps, chains=len(rows), **options)
