"""Compiler settings, which come and go between versions of XLA."""

import functools
from typing import Any

import jax
import numpy as np

from sgdsim.engine.kernels.compiled import on_each


@functools.cache
def known(device: Any, wanted: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    """Those of the settings that this device's compiler accepts. The caller must not change it."""
    number = jax.ShapeDtypeStruct((), np.float32, sharding=on_each((device,)))
    trivial = jax.jit(lambda x: x).lower(number)

    def accepts(*options: tuple[str, Any]) -> bool:
        try:
            trivial.compile(dict(options))
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return dict(wanted if accepts(*wanted) else filter(accepts, wanted))
