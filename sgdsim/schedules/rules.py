"""The arithmetic of each schedule, in forms that hold for every count in 32 bits."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import tracing
from sgdsim.errors import LimitError


def constant(count: Array, step_size: Any) -> Array:
    return jnp.full(count.shape, step_size, float)


def inverse_time(count: Array, strong_convexity: Any, cap: Any) -> Array:
    size = 1 / (strong_convexity * (_real(count) + 1))
    return size if cap is None else jnp.minimum(size, cap)


def polynomial(count: Array, scale: Any, offset: Any, power: Any) -> Array:
    return scale / (offset + (_real(count) + 1) ** power)


def exponential(count: Array, initial: Any, steps: Any, factor: Any) -> Array:
    return initial * jnp.exp(jnp.log(factor) * jnp.minimum(_real(count) / _real(steps), 1))


def step_decay(count: Array, initial: Any, steps: Any, stages: Any, factor: Any) -> Array:
    steps, stages = whole(steps), whole(stages)
    count = jnp.minimum(count, steps - 1)

    def begins(stage: Array) -> Array:
        """ceil(stage steps / stages), with no product that could overflow."""
        quotient, rest = jax.lax.div(steps, stages), jax.lax.rem(steps, stages)
        return stage * quotient + jax.lax.div(stage * rest + stages - 1, stages)

    # The nearest edge is found in floats, and the side of it in integers.
    edge = whole(jnp.round(_real(count) * (_real(stages) / _real(steps))))
    return initial * factor ** _real(jnp.where(count < begins(edge), edge - 1, edge))


def cosine(count: Array, initial: Any, steps: Any, final: Any) -> Array:
    return final + (initial - final) * jnp.sin(jnp.pi / 2 * _left(count, steps) / _real(steps)) ** 2


def linear(count: Array, initial: Any, steps: Any, final: Any) -> Array:
    return final + (initial - final) * (_left(count, steps) / _real(steps))


def warmup_stable_decay(count: Array, peak: Any, steps: Any, warmup: Any, decay: Any) -> Array:
    rise = (_real(count) + 1) / jnp.maximum(warmup * _real(steps), 1)
    fall = _left(count, steps) / jnp.maximum(decay * _real(steps), 1)
    return peak * jnp.minimum(jnp.minimum(rise, fall), 1)


def tabulated(count: Array, step_sizes: Any) -> Array:
    return jnp.take(_real(step_sizes), count, mode="clip")


def piecewise(count: Array, step_sizes: Any, ends: Any) -> Array:
    # The largest whole number that both a float32 and the count's type hold.
    largest = 2.0 ** (jnp.iinfo(count.dtype).bits - 1) * (1 - 2.0**-24)
    ends = tracing.namespace(ends).minimum(ends, largest).astype(count.dtype)
    return tabulated(jnp.searchsorted(ends, count, "right", method="scan_unrolled"), step_sizes)


def _left(count: Array, steps: Any) -> Array:
    """The steps to come, subtracted as integers so that the last few are exact."""
    return _real(jnp.maximum(whole(steps) - count, 0))


def _real(value: Any) -> Array:
    return jnp.asarray(value, float)


def whole(value: Any) -> Array:
    """``value`` in the widest integers that JAX has at present."""
    largest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    if not isinstance(value, jax.Array) and np.max(value) > largest:
        raise LimitError(
            f"A schedule was given {np.max(value):,} steps, but JAX counts only to {largest:,} "
            "here. Call it under jax.enable_x64(True)."
        )
    return jnp.asarray(value).astype(int)
