"""Compiled work for the host's CPU, such as an exact recursion.

Its loops are long and their arrays small, so an accelerator would mostly wait. `tracing.precise`
is what keeps it on the CPU.
"""

import functools
from typing import Any

import jax

from sgdsim.engine import choice, devices
from sgdsim.engine.kernels.xla.cpu import options


def jit(function: Any, static_argnums: int | tuple[int, ...] = ()) -> Any:
    """`jax.jit` with the compiler options of sgdsim's kernels."""
    device = devices.host()
    tuned = device.platform == "cpu" and choice.forced() != "plain"
    return _jit(function, static_argnums, device if tuned else None)


@functools.cache
def _jit(function: Any, static_argnums: Any, tuned_for: Any) -> Any:
    chosen = tuned_for and options.for_cpu(tuned_for)
    return jax.jit(function, static_argnums=static_argnums, compiler_options=chosen or None)
