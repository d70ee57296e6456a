"""What the kernel runs, and the shapes that it needs to know."""

import math
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from sgdsim import tracing
from sgdsim.engine import lanes, rows
from sgdsim.engine.plan import Sizes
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
        step, (_, self.terms) = jax.make_jaxpr(
            lambda p, state, values, index: p.step(state, p.sample(Draw(values, dtype)), index),
            return_shape=True,
        )(program, self.state, self.step_layout.shapes(), index)
        self.totals = jax.tree.map(lambda t: jax.ShapeDtypeStruct(t.shape, jnp.float64), self.terms)
        self.observe_layout, (_, self.reading) = layout_of(
            lambda draw, p, *rest: p.observe(*rest, draw),
            *(dtype, program, self.state, self.totals, index),
        )
        self.sizes = self._sizes(program, list(tracing.equations(step)))
        self.varies = self._varying_state(program, given, index)
        """For each leaf of the state, whether it differs between chains."""

    def _sizes(self, program: Program, equations: list[Any]) -> Sizes:
        layout, sample = self.step_layout, jax.tree.leaves(self.sample)
        arrays = [leaf.size for leaf in (*sample, *jax.tree.leaves(self.terms))]
        largest = max((leaf.shape for leaf in sample if leaf.ndim), key=math.prod, default=(0,))
        size = math.prod(largest)
        products = (each for each in equations if each.primitive.name == "dot_general")
        # A factor that is larger than the sample is taken for a matrix that chains share.
        shared = any(v.aval.size > size for each in products for v in each.invars)
        return Sizes(
            values=max(program.size, layout.slots, layout.shuffled, *arrays),
            length=0 if shared else largest[-1],
            stored=any(rows.applies(e) and e.outvars[0].aval.size == size for e in equations),
        )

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
