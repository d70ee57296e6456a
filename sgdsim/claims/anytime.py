"""Claims on least squares without a known horizon: averaging copes, and the last iterate cannot."""

from sgdsim import schedules
from sgdsim.claims.conditioned import KAPPAS, SETTING, ratios
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.families import FLOORS, HORIZON, best_of_families
from sgdsim.claims.rows import at_least, at_most, equal, slope, within_bound, wrong

_STEPS = 2**18


@claim(
    "limit",
    note="The talk calls this optimal at any time. It is so only as `N` grows, and slowly for "
    "`alpha` near 1.",
)
def averaging_is_optimal(trial: Trial) -> Evidence:
    """With steps that fall as `t^-alpha`, for `alpha` in `[1/2, 1)`, the average of the iterates
    tends to the minimax risk without knowing the horizon. With a constant step it has the same rate
    `1/N`, though its bias falls only as `N^-2`.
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


@claim(
    "bound",
    note="The talk files this under step decay, with the bound `C kappa / log kappa`. It holds for "
    "every schedule, and on this problem without the logarithm.",
)
def anytime_lower_bound(trial: Trial) -> Evidence:
    """Under any schedule with steps of at most `1 / (2 R^2)`, the last iterate's risk is infinitely
    often about `(kappa - 1) / 8` times the minimax risk, or more. Step decay escapes only at the
    horizon for which it was made.
    """
    for name, best in best_of_families(trial.go_on).items():
        yield within_bound(f"bound over {name}", FLOORS, best)
    schedule = schedules.step_decay(0.5, HORIZON)
    for kappa, floor in zip(KAPPAS[2:], FLOORS[2:], strict=True):
        halfway, end = ratios(kappa, schedule, HORIZON, records=[HORIZON // 2])["excess_risk"]
        yield at_least(f"step decay halfway, kappa = {kappa}", halfway, floor)
        yield wrong(at_least("at its horizon too", end, floor))
    yield (
        "No computation covers every schedule. Each row takes the best of a family, by its worst "
        f"exact ratio for t in (N/4, N], with N = {HORIZON:,} and kappa = {KAPPAS[0]} to "
        f"{KAPPAS[-1]}. {SETTING}"
    )
