"""A rule's numeric settings: checked where they are concrete, passed through where traced."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from sgdsim import checks

Setting = float | Array


def number(name: str, value: Setting, **bounds: float) -> Setting:
    """A real setting within the bounds of ``checks.number``."""
    return _checked(checks.number, name, value, bounds)


def count(name: str, value: Setting, **bounds: int) -> Setting:
    """A whole setting within the bounds of ``checks.count``."""
    return _checked(checks.count, name, value, bounds)


def like(value: Setting, reference: Array) -> Array:
    """The setting in the type of the array that it meets, since a traced one brings its own."""
    if isinstance(value, int) and jnp.issubdtype(reference.dtype, jnp.integer):
        value = min(value, jnp.iinfo(reference.dtype).max)  # Out of a counter's reach means never.
    return jnp.asarray(value, reference.dtype)


def _checked(check: Callable[..., float], name: str, value: Setting, bounds: Any) -> Setting:
    if isinstance(value, jax.core.Tracer):
        return value
    # NumPy does not know bfloat16, to which inject_hyperparams may have cast the setting.
    return check(name, value.tolist() if isinstance(value, Array) else value, **bounds)
