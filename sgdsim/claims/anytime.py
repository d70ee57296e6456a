"""Claims on least squares without a known horizon: averaging copes, and the last iterate cannot."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import schedules, theory, tracing
from sgdsim.checks import Floats
from sgdsim.claims.conditioned import KAPPAS, SETTING, conditioned, ratios, side_by_side
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.rows import at_least, at_most, equal, slope, within_bound, wrong
from sgdsim.claims.runs import counts
from sgdsim.studies.step_sizes import compiled

_STEPS, _HORIZON, _BLOCK = 2**18, 2**20, 2**12
_KAPPAS = np.array(KAPPAS, float)
# A schedule is one of `_shapes`, by its index, times a factor for each kappa.
_FAMILIES = {
    "c kappa / t": [(0, c * _KAPPAS) for c in (0.25, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8, 1, 2)],
    "a / t^alpha": [(i, np.full_like(_KAPPAS, 2.0**k)) for i in (1, 2) for k in range(-3, 6)],
    "restarted step decay": [(i, 2.0**k * _KAPPAS) for i in (3, 4, 5) for k in range(-1, 4)],
}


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


def _shapes(t: Floats) -> Floats:
    """Three powers of t, then step decay in 1, 4 and 8 stages from 2^-j on each [2^j, 2^(j+1))."""
    fractions, octaves = np.frexp(t)
    stairs = (np.ldexp(1.0, 1 - octaves - (k * (2 * fractions - 1)).astype(int)) for k in (1, 4, 8))
    return np.stack([1 / t, t**-0.5, t**-0.75, *stairs], axis=1)


def _follow(
    recursion: theory.Recursion, factors: Array, state: Array, shapes: Array, weights: Array
) -> Array:
    """Advance the state: a row for each mode's risk, then the largest weighted risk so far.

    One array makes the loop's body one fused operation.
    """

    def step(index: Array, state: Array) -> Array:
        risks = recursion.step(state[:2], jnp.minimum(factors * shapes[index][None, None], 0.5))
        worst = jnp.maximum(state[2], weights[index] * (risks[0] + risks[1]))
        return jnp.concatenate([risks, worst[None]])

    return jax.lax.fori_loop(0, len(weights), step, state)


def best_of_families(trial: Trial) -> dict[str, Floats]:
    """For each kappa, the least over a family of the largest ratio to minimax in (N/4, N]."""
    names = np.array([name for name, family in _FAMILIES.items() for _ in family])
    indices, factors = zip(*(row for family in _FAMILIES.values() for row in family), strict=True)
    # Axes: mode, kappa, schedule.
    recursion = jax.tree.map(lambda leaf: leaf[..., None], side_by_side(map(conditioned, KAPPAS)))
    state = np.zeros((3, len(KAPPAS), len(names)))
    state[:2] = recursion.start
    with tracing.precise():
        fixed = jax.device_put((recursion, np.transpose(factors)[None]))
        for t in counts(_HORIZON).reshape(-1, _BLOCK):
            trial.go_on()
            shapes, weights = _shapes(t).take(indices, axis=1), t * (t > _HORIZON // 4)
            state = np.asarray(compiled(_follow)(*fixed, state, shapes, weights))
    return {name: state[2][:, names == name].min(axis=1) for name in _FAMILIES}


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
    floors = (_KAPPAS - 1) / 8
    for name, best in best_of_families(trial).items():
        yield within_bound(f"bound over {name}", floors, best)
    schedule = schedules.step_decay(0.5, _HORIZON)
    for kappa, floor in zip(KAPPAS[2:], floors[2:], strict=True):
        halfway, end = ratios(kappa, schedule, _HORIZON, records=[_HORIZON // 2])["excess_risk"]
        yield at_least(f"step decay halfway, kappa = {kappa}", halfway, floor)
        yield wrong(at_least("at its horizon too", end, floor))
    yield (
        "No computation covers every schedule. Each row takes the best of a family, by its worst "
        f"exact ratio for t in (N/4, N], with N = {_HORIZON:,} and kappa = {KAPPAS[0]} to "
        f"{KAPPAS[-1]}. {SETTING}"
    )
