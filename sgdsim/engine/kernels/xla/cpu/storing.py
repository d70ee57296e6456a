"""Keep XLA from computing a shared value again in each loop that reads it."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

from sgdsim import pytree

T = TypeVar("T")


def stored(compute: Callable[[], T], natural: Any) -> T:
    """``compute()``, written to memory once however many loops read it.

    ``natural`` holds traced numbers from 0 up, so the branch is always taken, which XLA cannot
    know. An optimization_barrier would be plainer, but jax 0.10 removes it before it fuses.
    """
    return jax.lax.cond(
        natural.ravel()[0] >= 0, compute, lambda: pytree.zeros_like(jax.eval_shape(compute))
    )
