"""What the kernels that replay a traced program need to know of its operations."""

from typing import Any

import jax.numpy as jnp
from jax import lax

CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
"""Operations that only call a nested program, with the parameter that holds it."""


def only_carries(scan: Any) -> bool:
    """Whether a scan is a plain loop, which neither reads nor stacks a row at each turn."""
    # Rows have one axis more outside the body than inside it.
    body, outer = scan.params["jaxpr"], (*scan.invars, *scan.outvars)
    return [a.shape for a in (*body.in_avals, *body.out_avals)] == [v.aval.shape for v in outer]


def multiply_and_sum(equation: Any, left: Any, right: Any) -> Any:
    """``dot_general`` in the axes (shared, left's own, right's own, summed)."""
    summed, shared = equation.params["dimension_numbers"]
    output = equation.outvars[0].aval
    shape = (*output.shape, *(left.shape[axis] for axis in summed[0]))
    factors, offset = [], len(shared[0])
    for array, added, shares in zip((left, right), summed, shared, strict=True):
        own = [axis for axis in range(array.ndim) if axis not in (*added, *shares)]
        places = (
            *range(len(shares)),
            *range(offset, offset + len(own)),
            *range(output.ndim, len(shape)),
        )
        ordered = lax.transpose(array.astype(output.dtype), (*shares, *own, *added))
        factors.append(lax.broadcast_in_dim(ordered, shape, places))
        offset += len(own)
    return jnp.sum(factors[0] * factors[1], tuple(range(output.ndim, len(shape))), output.dtype)
