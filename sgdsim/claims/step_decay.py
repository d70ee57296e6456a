"""Claims on the last iterate of least squares at a known horizon, under two kinds of decay."""

import functools
import itertools
import math
from typing import Any

import jax
import numpy as np

from sgdsim import schedules, theory, tracing
from sgdsim.claims.conditioned import SETTING, conditioned, ratios
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import at_most, equal, slope, within_bound, wrong
from sgdsim.claims.runs import final, under
from sgdsim.results.exact import Tuning
from sgdsim.studies.tuning import tune

_STEPS, _KAPPAS = 2**16, (16, 32, 64, 128, 256)
_GRID: dict[str, Any] = {
    "first": 0.5 ** np.arange(11),
    "offset": [0, *2.0 ** np.arange(17)],
    "power": [0.5, 0.75, 1],
}


def _polynomial(first: float, offset: float, power: float) -> schedules.Schedule:
    return schedules.polynomial(first * (offset + 1), offset, power)


@functools.cache
def _tuned(kappa: int, steps: int = _STEPS, shares: tuple[float, float] = (0.5, 0.5)) -> Tuning:
    problem, start = conditioned(kappa, shares)
    with jax.numpy_rank_promotion("allow"):  # the grid's recursion broadcasts over its cells
        return tune(problem, _polynomial, steps=steps, start=start, **_GRID)


def _step_decay_ratio(kappa: int, steps: int = _STEPS, **options: Any) -> float:
    return ratios(kappa, schedules.step_decay(1.0, steps), steps, **options)["excess_risk"][-1]


@claim(
    "rate",
    note="The talk's lower bound kappa d sigma^2 / N needs a constant, about 1/8 here, a long "
    "horizon, and an initial error along the flat direction.",
)
def polynomial_decay(trial: Trial) -> Evidence:
    """However a, b and alpha in [1/2, 1] are tuned, the last iterate's risk under the steps
    a / (b + t^alpha) grows in proportion to the condition number kappa. Under step decay it does
    not grow at all.
    """
    tuned = [_STEPS * _tuned(kappa).risk for kappa in _KAPPAS]
    yield equal("best polynomial: slope in kappa", slope(_KAPPAS, tuned), 1, within=0.1)
    floors = np.array(_KAPPAS) / 5
    yield within_bound("kappa d sigma^2 / 10N over it", floors, tuned)
    yield wrong(within_bound("kappa d sigma^2 / N", 10 * floors, tuned))
    flat = slope(_KAPPAS, [_step_decay_ratio(kappa) for kappa in _KAPPAS])
    yield equal("step decay: slope in kappa", flat, 0, within=0.1)
    yield wrong(equal("step decay grows too", flat, 1, within=0.1))
    ends = _KAPPAS[0], _KAPPAS[-1]
    lucky = slope(ends, [_tuned(kappa, shares=(0.5, 0)).risk for kappa in ends])
    yield wrong(equal("with no error in the flat direction", lucky, 1, within=0.1))
    cells = math.prod(map(len, _GRID.values()))
    yield (
        f"Exact risks at N = {_STEPS:,}, for kappa = {ends[0]} to {ends[1]}, with the best of "
        f"{cells} schedules at each. {SETTING}"
    )


@claim("rate")
def decay_simulated(trial: Trial) -> Evidence:
    """Simulation confirms that the risk of the best polynomial decay is linear in the condition
    number, and that the risk of step decay is flat.
    """
    steps, kappas = 2**13, (16, 64)
    for label, order in (("best polynomial", 1), ("step decay", 0)):
        risks = []
        for kappa in kappas:
            schedule = schedules.step_decay(1.0, steps)
            if order:
                schedule = _polynomial(**_tuned(kappa, steps).best)
            with tracing.precise():
                sizes = np.asarray(jax.jit(schedule.rule)(np.arange(steps), **schedule.numbers))
            problem, start = conditioned(kappa)
            risks.append(final(under(trial, problem, sizes, start=start)))
            yield equal(f"{label}, kappa = {kappa}", risks[-1], risks[-1].exact)
        yield equal("its slope in kappa", slope(kappas, risks), order, within=0.1)
        yield wrong(equal(f"slope {1 - order}", slope(kappas, risks), 1 - order, within=0.1))
    yield f"N = {steps:,}. {SETTING}"


def _bound(kappa: int, steps: int, initial_risk: float = 1.0) -> float:
    """As a ratio to the minimax risk."""
    return steps * theory.step_decay_bound(
        steps, condition_number=kappa, initial_risk=initial_risk, dim=2, noise_std=1
    )


@claim(
    "bound",
    note="The talk's log N stages are log2 N, rounded down. Its constants are informal: they hold "
    "on this problem, and are not proved for every design.",
)
def step_decay_bound(trial: Trial) -> Evidence:
    """Starting at 1/R^2 and halving the step size in log2 N equal stages, the last iterate's risk
    is at most exp(-N / (kappa log N)) times the initial risk, plus log N d sigma^2 / N. The
    factor log N is attained.
    """
    found, bounds = [], []
    starts = (0.5, 0.5), (100, 0), (0, 100), (0, 0)
    for kappa, steps, shares in itertools.product((2, 64, 4096), (16, 256, 4096, _STEPS), starts):
        found.append(_step_decay_ratio(kappa, steps, start=conditioned(kappa, shares)[1]))
        bounds.append(_bound(kappa, steps, sum(shares)))
    yield within_bound(f"{len(found)} settings", found, bounds)
    kappa = _KAPPAS[-1]
    constant = ratios(kappa, 1.0, _STEPS)["excess_risk"][-1]
    for label, ratio in (("constant", constant), ("best polynomial", _STEPS * _tuned(kappa).risk)):
        yield wrong(at_most(f"{label}, kappa = {kappa}", ratio, _bound(kappa, _STEPS)))
    growth = (_step_decay_ratio(64, 2**20) - _step_decay_ratio(64, 2**18)) / math.log(4)
    yield equal("ratio to minimax: growth in log N", growth, 1 / (8 * math.log(2) ** 2), 0.01)
    yield wrong(equal("no logarithm", growth, 0, within=0.01))
    yield f"Exact risks, for kappa = 2 to 4,096, N = 16 to {_STEPS:,} and four starts. {SETTING}"
