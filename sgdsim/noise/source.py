"""The noise of many chains for a block of steps, made in a few long vector loops."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from sgdsim import checks, pytree
from sgdsim.noise import bits, shuffle
from sgdsim.noise.draw import Layout, Values

T = TypeVar("T")


def key_of(seed: int, stream: int = 0) -> NDArray[np.uint32]:
    """The Philox key of one of a seed's independent streams."""
    seed = checks.count("seed", seed, at_least=0)
    return np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(2).astype(np.uint32)


class Block:
    """The values of ``length`` steps from step ``first`` on; both are multiples of four.

    The Philox counter is (chain, slot, step // 4), and its four words serve four steps.

    XLA's CPU back end computes a shared value again in each of its consumers, and gives a loop
    one output. With ``staged``, each stage is therefore packed into one array and stored.
    """

    def __init__(
        self, layout: Layout, key: Array, chains: Array, first: Array, length: int, staged: bool
    ) -> None:
        self._first, self._staged = first, staged
        words = self._word_pairs(layout.slots, key, chains, length)
        self._normals = lax.complex(*bits.normal_pair(*bits.split(words[:, : layout.normals])))
        self._words = words[:, layout.normals :]
        self._shuffled = jnp.zeros((length, 0, len(chains)), jnp.uint32)
        if layout.shuffled:
            positions = first * layout.shuffled + jnp.arange(length * layout.shuffled)
            rows = shuffle.shuffled_rows(key, chains, positions, layout.epoch)
            self._shuffled = rows.reshape(length, layout.shuffled, len(chains))

    def at(self, offset: Array) -> Values:
        """The values of step ``first + offset``, with the chains on the last axis."""
        even, pair = offset & 1 == 0, offset >> 1
        normals, words = _row(self._normals, pair), bits.split(_row(self._words, pair))
        return Values(
            jnp.where(even, normals.real, normals.imag),
            jnp.where(even, *words),
            _row(self._shuffled, offset),
        )

    def stored(self, compute: Callable[[], T]) -> T:
        """``compute()``, written to memory once however many loops read it."""
        if not self._staged:
            return compute()
        # The branch is always taken, which XLA cannot know. An optimization_barrier would be
        # plainer, but jax 0.10 removes it before it fuses.
        return lax.cond(
            self._first >= 0, compute, lambda: pytree.zeros_like(jax.eval_shape(compute))
        )

    def _word_pairs(self, slots: int, key: Array, chains: Array, length: int) -> Array:
        """One uint64 for each (pair of steps, slot, chain)."""
        quads = (self._first >> 2) + jnp.arange(length // 4, dtype=self._first.dtype)
        high, low = bits.split(quads.astype(jnp.uint64)[:, None, None])
        slot = jnp.arange(slots, dtype=jnp.uint32)[None, :, None]

        def halves() -> tuple[Array, Array]:
            a, b, c, d = bits.philox(key, (chains[None, None, :], slot, low, high))
            return bits.join(a, b), bits.join(c, d)

        def packed() -> Array:
            return lax.complex(*(lax.bitcast_convert_type(h, jnp.float64) for h in halves()))

        if self._staged:
            both = self.stored(packed)
            early, late = (lax.bitcast_convert_type(h, jnp.uint64) for h in (both.real, both.imag))
        else:
            early, late = halves()
        is_early = jnp.arange(2)[None, :, None, None] == 0
        words = jnp.where(is_early, early[:, None], late[:, None])
        return words.reshape(length // 2, slots, len(chains))


def _row(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
