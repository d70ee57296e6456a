"""Each chain's rows of a stored table, with the chains on the last axis."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax


def applies(gather: Any) -> bool:
    """Whether a traced ``gather`` is ``table[rows]``, on a table that int32 can index."""
    table, places = (value.aval for value in gather.invars)
    rest = range(places.ndim - 1, places.ndim + table.ndim - 2)
    return (
        gather.params["dimension_numbers"] == lax.GatherDimensionNumbers(tuple(rest), (0,), (0,))
        and gather.params["slice_sizes"] == (1, *table.shape[1:])
        and gather.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP
        and 0 < table.size < 2**31
    )


def taken(table: Array, places: Array) -> Array:
    """That gather, for ``places`` of the shape (..., 1, chains).

    It fetches a column for all chains at a time, so that their cache misses overlap. XLA's own way
    works each row's number out again for every entry, and is 20 times slower on a CPU.
    """
    table = jnp.asarray(table)
    size = table.size // len(table)
    starts = jnp.clip(places, 0, len(table) - 1).astype(jnp.int32) * size
    *leading, _, chains = starts.shape

    def fetch(starts: Array) -> Array:
        entries = starts + lax.broadcasted_iota(jnp.int32, (*leading, size, chains), len(leading))
        return table.ravel().at[entries].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def stored(starts: Array) -> Array:
        # The branch is always taken. It keeps XLA from fusing anything with the fetch.
        nothing = jnp.zeros((*leading, size, chains), table.dtype)
        return lax.cond(starts.ravel()[0] >= 0, fetch, lambda _: nothing, starts)

    fetched = lax.platform_dependent(starts, cpu=stored, default=fetch)
    return fetched.reshape(*leading, *table.shape[1:], chains)
