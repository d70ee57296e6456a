"""Families of schedules that know no horizon, each judged by its exact risk at its worst step."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import theory, tracing
from sgdsim.checks import Floats
from sgdsim.claims.conditioned import KAPPAS, conditioned, side_by_side
from sgdsim.claims.runs import counts
from sgdsim.engine import host

HORIZON = 2**20
FLOORS = (np.array(KAPPAS) - 1) / 8
"""For each kappa, the ratio to minimax that every schedule reaches time and again."""

_BLOCK = 2**12
_KAPPAS = np.array(KAPPAS, float)
# A schedule is one of `_shapes`, by its index, times a factor for each kappa.
_FAMILIES = {
    "c kappa / t": [(0, c * _KAPPAS) for c in (0.25, 0.4, 0.5, 0.55, 0.6, 0.7, 0.8, 1, 2)],
    "a / t^alpha": [(i, np.full_like(_KAPPAS, 2.0**k)) for i in (1, 2) for k in range(-3, 6)],
    "restarted step decay": [(i, 2.0**k * _KAPPAS) for i in (3, 4, 5) for k in range(-1, 4)],
}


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


def best_of_families(go_on: Callable[[], None] = lambda: None) -> dict[str, Floats]:
    """For each kappa, the least over a family of the largest ratio to minimax in (N/4, N].

    ``go_on`` is called between blocks of steps, and may raise to end the work.
    """
    names = np.array([name for name, family in _FAMILIES.items() for _ in family])
    indices, factors = zip(*(row for family in _FAMILIES.values() for row in family), strict=True)
    # Axes: mode, kappa, schedule.
    recursion = jax.tree.map(lambda leaf: leaf[..., None], side_by_side(map(conditioned, KAPPAS)))
    state = np.zeros((3, len(KAPPAS), len(names)))
    state[:2] = recursion.start
    with tracing.precise():
        fixed = jax.device_put((recursion, np.transpose(factors)[None]))
        for t in counts(HORIZON).reshape(-1, _BLOCK):
            go_on()
            shapes, weights = _shapes(t).take(indices, axis=1), t * (t > HORIZON // 4)
            state = np.asarray(host.jit(_follow)(*fixed, state, shapes, weights))
    return {name: state[2][:, names == name].min(axis=1) for name in _FAMILIES}
