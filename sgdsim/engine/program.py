"""What the kernel runs, and the shapes that it needs to know."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from sgdsim.engine import lanes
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
        shared = any(leaf.ndim > 1 for leaf in jax.tree.leaves(program))
        lengths = [leaf.shape[-1] for leaf in jax.tree.leaves(self.sample) if leaf.ndim]
        self.length = 0 if shared else max(lengths, default=0)
        """The longest vector in a sample, or 0 if the program holds a matrix."""
        self.varies = self._varying_state(program, given, index)
        """For each leaf of the state, whether it differs between chains."""

    def _varying_state(self, program: Program, given: Tree, index: Any) -> Tree:
        """Follow what depends on a chain's own values, until that stops spreading.

        Sharing a counter computes a schedule once a tile, and keeps a branch on it a branch.
        """

        def turn(program: Program, index: Array, state: Tree, own: Tree) -> tuple[Tree, ...]:
            given, sample, totals, values = own
            first = program.begin(Draw(values[0], self.dtype), given)
            stepped, _ = program.step(state, sample, index)
            read, _ = program.observe(state, totals, index, Draw(values[1], self.dtype))
            return first, stepped, read

        values = self.begin_layout.shapes(), self.observe_layout.shapes()
        own = given, self.sample, self.totals, values
        varies, known = jax.tree.map(lambda leaf: leaf.ndim > 0, self.state), None
        while jax.tree.leaves(varies) != jax.tree.leaves(known) and not all(
            jax.tree.leaves(varies)
        ):
            known = varies
            found = lanes.varying(
                turn, (False, False, known, True), program, index, self.state, own
            )
            varies = jax.tree.map(lambda *flags: any(flags), known, *found)
        return varies
