"""Claims on the last iterate of least squares at a known horizon, under two kinds of decay."""

import itertools
import math

import numpy as np

from sgdsim import schedules, theory
from sgdsim.claims.conditioned import (
    GRID,
    KAPPAS,
    SETTING,
    best_polynomial,
    conditioned,
    polynomial,
    ratios,
    side_by_side,
    staged_risks,
)
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import at_most, equal, slope, strict, within_bound, wrong
from sgdsim.claims.runs import CHAINS, final, sizes_of, under

_STEPS = 2**16


def _step_decay_ratio(kappa: int, steps: int = _STEPS) -> float:
    return ratios(kappa, schedules.step_decay(1.0, steps), steps)["excess_risk"][-1]


@claim(
    "rate",
    note="The talk's lower bound `kappa d sigma^2 / N` needs a constant, about `1/8` here, a long "
    "horizon, and an initial error along the flat direction.",
)
def polynomial_decay(trial: Trial) -> Evidence:
    """However `a`, `b` and `alpha` in `[1/2, 1]` are tuned, the last iterate's risk under the steps
    `a / (b + t^alpha)` grows in proportion to the condition number `kappa`. Under step decay it is
    flat.
    """
    tuned = [_STEPS * best_polynomial(kappa, _STEPS).risk for kappa in KAPPAS]
    yield equal("best polynomial: slope in kappa", slope(KAPPAS, tuned), 1, within=0.1)
    floors = np.array(KAPPAS) / 5
    yield within_bound("kappa d sigma^2 / 10N over it", floors, tuned)
    yield wrong(within_bound("kappa d sigma^2 / N", 10 * floors, tuned))
    flat = slope(KAPPAS, [_step_decay_ratio(kappa) for kappa in KAPPAS])
    yield equal("step decay: slope in kappa", flat, 0, within=0.1)
    yield wrong(equal("step decay grows too", flat, 1, within=0.1))
    lucky = slope(KAPPAS, [best_polynomial(kappa, _STEPS, (0.5, 0)).risk for kappa in KAPPAS])
    yield wrong(equal("with no error in the flat direction", lucky, 1, within=0.1))
    cells = math.prod(map(len, GRID.values()))
    yield (
        f"Exact risks at N = {_STEPS:,}, for kappa = {KAPPAS[0]} to {KAPPAS[-1]}, with the best of "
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
                schedule = polynomial(**best_polynomial(kappa, steps).best)
            problem, start = conditioned(kappa)
            # The polynomial's exact slope, 0.96, is the nearer to an end of the tolerance.
            sizes, chains = sizes_of(schedule, problem, steps), (3 if order else 1) * CHAINS
            risks.append(final(under(trial, problem, sizes, start=start, chains=chains)))
            yield equal(f"{label}, kappa = {kappa}", risks[-1], risks[-1].exact)
        yield strict(equal("its slope in kappa", slope(kappas, risks), order, within=0.1))
        yield wrong(equal(f"slope {1 - order}", slope(kappas, risks), 1 - order, within=0.1))
    yield f"N = {steps:,}. {SETTING}"


def _bound(kappa: int, steps: int, initial_risk: float = 1.0) -> float:
    """As a ratio to the minimax risk."""
    return steps * theory.step_decay_bound(
        steps, condition_number=kappa, initial_risk=initial_risk, dim=2, noise_std=1
    )


@claim(
    "bound",
    note="The talk's `log N` stages are `log2 N`, rounded down. Its constants are informal: they "
    "hold on this problem, and are not proved for every design.",
)
def step_decay_bound(trial: Trial) -> Evidence:
    """Starting at `1/R^2` and halving the step size in `log2 N` equal stages, the last iterate's
    risk is at most `exp(-N / (kappa log N))` times the initial risk, plus `(log N) d sigma^2 / N`.
    The factor `log N` is attained.
    """
    horizons, starts = 2 ** np.arange(4, 21), ((0.5, 0.5), (100, 0), (0, 100), (0, 0))
    cells = list(itertools.product([2**k for k in range(1, 13)], starts))
    instances = [conditioned(*cell) for cell in cells]
    recursion, found, bounds = side_by_side(instances), [], []
    for steps in horizons.tolist():
        sizes = sizes_of(schedules.step_decay(1.0, steps), instances[0][0], steps)
        found += list(steps * staged_risks(recursion, sizes))
        bounds += [_bound(kappa, steps, sum(shares)) for kappa, shares in cells]
    yield within_bound(f"{len(found)} settings", found, bounds)
    for kappa in KAPPAS[-2:]:
        constant = ratios(kappa, 1.0, _STEPS)["excess_risk"][-1]
        tuned = _STEPS * best_polynomial(kappa, _STEPS).risk
        for label, ratio in (("constant", constant), ("best polynomial", tuned)):
            yield wrong(at_most(f"{label}, kappa = {kappa}", ratio, _bound(kappa, _STEPS)))
    growth = (_step_decay_ratio(64, 2**20) - _step_decay_ratio(64, 2**18)) / math.log(4)
    yield equal("ratio to minimax: growth in log N", growth, 1 / (8 * math.log(2) ** 2), 0.01)
    yield wrong(equal("no logarithm", growth, 0, within=0.01))
    yield (
        "Exact risks from four starts, at every power of two for kappa = 2 to 4,096 and N = 16 to "
        f"{horizons[-1]:,}. {SETTING}"
    )
