"""The path ratio: how far the iterate has gone, against how far a random walk would have."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sgdsim.diagnostics import settings
from sgdsim.diagnostics.arithmetic import PyTree, accumulate, squared_distance, zero
from sgdsim.diagnostics.core import Rule, Step, wrap
from sgdsim.diagnostics.settings import Setting, like

# Tests for each doubling of the clock. Looking this many back spans the later half of the run.
_LAG = 4
# Tabulated on the host, since float32 would round some of them to the wrong step.
_TESTS = np.ceil(8 * 2 ** (np.arange(59 * _LAG) / _LAG)).astype(np.int64)


class Path(NamedTuple):
    """The iterates at the latest tests, newest first, and the squared steps summed after each."""

    iterates: tuple[PyTree, ...]
    lengths: tuple[Array, ...]


def path_ratio(
    inner: optax.GradientTransformation,
    *,
    exponent: Setting = 0.3,
    min_factor: Setting = 0.5,
    max_factor: Setting = 1.2,
    per_layer: bool = False,
    watch: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Steer the step size so that the iterate moves like a random walk.

    At the steps n = ceil(8 * 2^(j/4)), that is at 8, 10, 12, 14, 16, 20, ..., with m the test four
    back (0 at first), the statistic is

        R = |theta_n - theta_m|^2 / (sum of |theta_k - theta_(k-1)|^2 for m < k <= n).

    R is about 1 under diffusion, more under drift, and less once the iterate is confined. The scale
    is multiplied by clip(R^exponent, min_factor, max_factor), but never exceeds 1. A test with
    R < 1 counts as a cut.

    The rule is made for plain SGD: momentum correlates the steps, so that R exceeds 1 under
    diffusion. It lowers the step size too early where flat directions matter. It keeps four copies
    of the parameters.

    >>> import jax.numpy as jnp
    >>> from sgdsim.diagnostics import status
    >>> optimizer, params = path_ratio(optax.sgd(1.0)), jnp.zeros(1)
    >>> state = optimizer.init(params)
    >>> for sign in (1, -1) * 4:
    ...     update, state = optimizer.update(sign * jnp.ones(1), state, params)
    ...     params = optax.apply_updates(params, update)
    >>> float(status(state).statistic), float(status(state).scale)
    (0.0, 0.5)

    Reference: the rule is sgdsim's own, and resembles the step-size control of CMA-ES.
    """
    exponent = settings.number("exponent", exponent, above=0)
    min_factor = settings.number("min_factor", min_factor, above=0, at_most=1)
    max_factor = settings.number("max_factor", max_factor, at_least=1)

    def start(params: PyTree) -> Path:
        return Path((params,) * _LAG, (zero(params),) * _LAG)

    def observe(path: Path, step: Step) -> Path:
        newest = accumulate(path.lengths[0], squared_distance(step.after, step.before))
        return Path(path.iterates, (newest, *path.lengths[1:]))

    def test(path: Path, step: Step) -> tuple[Array, Array, Path]:
        ratio = squared_distance(step.after, path.iterates[-1]) / sum(path.lengths)
        lengths = (jnp.zeros_like(ratio), *path.lengths[:-1])
        return ratio, ratio < 1, Path((step.after, *path.iterates[:-1]), lengths)

    def action(scale: Array, ratio: Array, cut: Array) -> Array:
        power, low, high = (like(value, scale) for value in (exponent, min_factor, max_factor))
        return jnp.minimum(scale * jnp.clip(ratio**power, low, high), 1)

    rule = Rule(
        start=start,
        observe=observe,
        test=test,
        action=action,
        restart=lambda path, step: path,
        schedule=_next_test,
    )
    return wrap(inner, rule, per_layer=per_layer, watch=watch)


def _next_test(clock: Array) -> Array:
    never = jnp.iinfo(clock.dtype).max
    tests = _TESTS.clip(max=never).astype(clock.dtype)
    return jnp.where(tests > clock, tests, never).min()
