"""What the kernel runs, and the shapes that it needs to know."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from sgdsim.noise import Draw, layout_of
from sgdsim.pytree import Tree


class Program(Protocol):
    """What one chain does. It is a pytree, and the kernel knows no more of it than this."""

    @property
    def size(self) -> int:
        """How many parameters a step moves."""

    def begin(self, draw: Draw, given: Tree) -> Tree:
        """The first state, from this chain's share of the run's input."""

    def sample(self, draw: Draw) -> Tree:
        """All the randomness of one step."""

    def step(self, state: Tree, sample: Tree, index: Array) -> tuple[Tree, Tree]:
        """The next state, and terms for the kernel to add up. ``index`` counts from 0."""

    def observe(self, state: Tree, totals: Tree, steps: Array, draw: Draw) -> tuple[Tree, Tree]:
        """The state and a reading. Calling it more often must change no other reading."""


class Outline:
    """The shapes of a program for one chain, found without compiling anything."""

    def __init__(self, program: Program, given: Tree, dtype: Any) -> None:
        index = jax.ShapeDtypeStruct((), jnp.int64)
        self.dtype = dtype
        self.begin_layout, self.state = layout_of(
            lambda draw, p, g: p.begin(draw, g), dtype, program, given
        )
        self.step_layout, self.sample = layout_of(lambda draw, p: p.sample(draw), dtype, program)
        _, self.terms = jax.eval_shape(
            lambda p, *rest: p.step(*rest), program, self.state, self.sample, index
        )
        self.totals = jax.tree.map(lambda t: jax.ShapeDtypeStruct(t.shape, jnp.float64), self.terms)
        self.observe_layout, (_, self.reading) = layout_of(
            lambda draw, p, *rest: p.observe(*rest, draw),
            *(dtype, program, self.state, self.totals, index),
        )
        sizes = [leaf.size for leaf in jax.tree.leaves((self.sample, self.terms))]
        self.values = max(program.size, self.step_layout.slots, self.step_layout.shuffled, *sizes)
        """The size of the largest array that one chain handles at each step."""
        self.axes = self._chain_axes(program, given, index)
        """-1 for each leaf of the state, or None for a number that all chains share."""

    def _chain_axes(self, program: Program, given: Tree, index: Any) -> Tree:
        """Follow what vmap batches, until that stops spreading.

        Sharing a counter computes a schedule once a tile, and keeps a branch on it a branch.
        """
        leaves, structure = jax.tree.flatten(self.state)
        varies = [leaf.ndim > 0 for leaf in leaves]

        @jax.custom_batching.custom_vmap
        def note(*state: Array) -> tuple[Array, ...]:
            return state

        @note.def_vmap
        def _(size: int, batched: list[bool], *state: Array) -> tuple[Any, Any]:
            varies[:] = [old or new for old, new in zip(varies, batched, strict=True)]
            return state, tuple(batched)

        def turn(program: Program, index: Array, state: Tree, own: Tree) -> None:
            given, sample, totals, values = own
            note(*jax.tree.leaves(program.begin(Draw(values[0], self.dtype), given)))
            state, _ = program.step(state, sample, index)
            state, _ = program.observe(state, totals, index, Draw(values[1], self.dtype))
            note(*jax.tree.leaves(state))

        def for_two(leaf: Any, wanted: bool = True) -> Any:
            return jax.ShapeDtypeStruct((*leaf.shape, 2), leaf.dtype) if wanted else leaf

        values = self.begin_layout.shapes(), self.observe_layout.shapes()
        own = jax.tree.map(for_two, (given, self.sample, self.totals, values))
        while True:
            known = list(varies)
            axes = jax.tree.unflatten(structure, [-1 if flag else None for flag in known])
            if not all(known):
                state = jax.tree.unflatten(structure, map(for_two, leaves, known))
                jax.eval_shape(jax.vmap(turn, (None, None, axes, -1)), program, index, state, own)
            if known == varies:
                return axes
