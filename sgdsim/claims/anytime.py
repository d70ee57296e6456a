"""Claims on least squares without a known horizon: averaging copes, and the last iterate cannot."""

from collections.abc import Iterator

import numpy as np

from sgdsim import schedules, theory
from sgdsim.checks import Floats
from sgdsim.claims.conditioned import SETTING, conditioned, ratios
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import at_least, at_most, equal, slope, within_bound, wrong
from sgdsim.claims.runs import counts
from sgdsim.studies.step_sizes import compiled
from sgdsim.theory.curves import BLOCK

_STEPS = 2**18


@claim(
    "limit",
    note="The talk calls this optimal at any time. It is so only as N grows, and slowly for alpha "
    "near 1.",
)
def averaging_is_optimal(trial: Trial) -> Evidence:
    """With steps that fall as t^-alpha, for alpha in [1/2, 1), the average of the iterates tends to
    the minimax risk without knowing the horizon. With a constant step it has the same rate 1/N,
    though its bias falls only as N^-2.
    """
    kappa, records = 16, [_STEPS // 16, _STEPS]
    options = {"averages": "polyak", "records": records}
    for power, schedule in (
        (0.5, schedules.polynomial(1.0)),
        (0.75, schedules.polynomial(kappa, kappa - 1, 0.75)),
    ):
        found = ratios(kappa, schedule, _STEPS, **options)
        ratio = found["polyak_excess_risk"][-1]
        yield equal(f"alpha = {power}: ratio to minimax", ratio, 1.05, within=0.05)
        yield wrong(at_most("the last iterate too", found["excess_risk"][-1], 1.1))
    found = ratios(kappa, 0.5, _STEPS, **options)
    risk, bias, last = (
        slope(records, list(found[name] / records))
        for name in ("polyak_excess_risk", "polyak_bias", "excess_risk")
    )
    yield equal("constant step: slope of the risk", risk, -1, within=0.02)
    yield equal("slope of its bias", bias, -2, within=0.02)
    yield wrong(equal("the last iterate too", last, -1, within=0.02))
    yield f"Exact risks at kappa = {kappa}, N = {_STEPS:,}. {SETTING}"


def _families(kappa: int) -> dict[str, Iterator[Floats]]:
    """The step sizes of schedules that need no horizon."""
    t = counts(_STEPS)
    fractions, octaves = np.frexp(t)
    staircases = (
        np.ldexp(float(kappa), 1 - octaves - (stages * (2 * fractions - 1)).astype(int))
        for stages in (1, 4, 8)
    )
    return {
        "c kappa / t": (c * kappa / t for c in (0.25, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8, 1, 2)),
        "a / t^alpha": (2.0**k * shape for shape in (t**-0.5, t**-0.75) for k in range(-3, 6)),
        "restarted step decay": (2.0**k * shape for shape in staircases for k in range(-1, 4)),
    }


def _worst_ratio(recursion: theory.Recursion, step_sizes: Floats) -> float:
    """Over some of the last three quarters of the steps; all of them could only raise it."""
    records = np.linspace(_STEPS // 4, _STEPS, 97).astype(np.int64)[1:]
    blocks = np.minimum(step_sizes, 0.5).reshape(-1, BLOCK)
    risks = theory.risk_curves(recursion, lambda: iter(blocks), records, jit=compiled)["last"]
    return float(np.max(risks / recursion.minimax_floor(records)))


@claim(
    "bound",
    note="The talk files this under step decay, with the bound C kappa / log kappa. It holds for "
    "every schedule, and on this problem without the logarithm.",
)
def anytime_lower_bound(trial: Trial) -> Evidence:
    """Under any schedule with steps of at most 1 / (2 R^2), the last iterate's risk is infinitely
    often about (kappa - 1) / 8 times the minimax risk, or more. Step decay escapes only at the
    horizon for which it was made.
    """
    kappas, best = np.array([16, 64, 256]), {}
    for kappa in kappas:
        problem, start = conditioned(kappa)
        recursion = problem.risk_recursion(start)
        for name, family in _families(kappa).items():
            best[name, kappa] = min(_worst_ratio(recursion, sizes) for sizes in family)
    floors = (kappas - 1) / 8
    for name in dict.fromkeys(name for name, _ in best):
        yield within_bound(f"bound over {name}", floors, [best[name, kappa] for kappa in kappas])
    schedule = schedules.step_decay(0.5, _STEPS)
    halfway, end = ratios(kappas[1], schedule, _STEPS, records=[_STEPS // 2])["excess_risk"]
    yield at_least(f"step decay halfway, kappa = {kappas[1]}", halfway, floors[1])
    yield wrong(at_least("at its horizon too", end, floors[1]))
    yield (
        "No computation covers every schedule. Each row takes the best of a family, by its worst "
        f"exact ratio for t in (N/4, N], with N = {_STEPS:,} and kappa = 16, 64 and 256. {SETTING}"
    )
