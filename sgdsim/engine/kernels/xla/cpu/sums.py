"""Long sums within each chain, which on a CPU XLA would add up one term at a time."""

import math

import jax.numpy as jnp
from jax import Array, lax

_SHORT = 21
"""A sum of fewer terms is unrolled, and so vectorised along the last axis."""
_CHUNK = 16
_INLINE = 64
"""Up to so many terms, the chunks are written out, and the terms need not be stored."""
_FLOAT32_TERMS = 4096


def over(terms: Array, axes: tuple[int, ...]) -> Array:
    """The sum over some axes of an array that has another for the chains."""
    count, dtype = math.prod(terms.shape[axis] for axis in axes), terms.dtype

    def plain(terms: Array) -> Array:
        return jnp.sum(terms, axes, terms.dtype)

    def in_chunks(terms: Array) -> Array:
        def add(i: Array, total: Array) -> Array:
            part = lax.dynamic_slice_in_dim(
                terms, i * _CHUNK, _CHUNK, axes[0], allow_negative_indices=False
            )
            return total + plain(part)

        whole = count // _CHUNK
        rest = lax.slice_in_dim(terms, whole * _CHUNK, None, axis=axes[0])
        return lax.fori_loop(0, whole, add, plain(rest), unroll=count <= _INLINE)

    def on_cpu(terms: Array) -> Array:
        if dtype == jnp.float32 and count > _FLOAT32_TERMS:  # it would lose digits
            terms = terms.astype(jnp.float64)
        lanes = len(axes) == 1 and axes[0] < terms.ndim - 1 and terms.shape[-1] > 1
        return (in_chunks if lanes else plain)(terms).astype(dtype)

    return (
        plain(terms) if count < _SHORT else lax.platform_dependent(terms, cpu=on_cpu, default=plain)
    )
