"""The step kernel: a program written for one chain, run on a tile of chains."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from sgdsim import pytree, tracing
from sgdsim.engine import ballast, fusing
from sgdsim.engine.lanes import Lanes
from sgdsim.engine.plan import Plan
from sgdsim.engine.program import Outline, Program
from sgdsim.noise import Block, Draw, Layout, Values
from sgdsim.pytree import Tree

# The start and the readings draw from steps that no run reaches.
_BEGIN_STEP = 2**61
_OBSERVE_STEP = 2**62


class Tile(NamedTuple):
    """Some chains, on the last axis of every array that differs between chains."""

    chains: Array
    state: Tree
    totals: Tree


class Span(NamedTuple):
    """The steps of one call."""

    edges: Any
    """Where it starts, and then each step at which it halts. -1 pads them."""
    read: Any
    """Whether to take a reading at each halt, which may cost a pass over a data set."""


class Kernel(NamedTuple):
    """A program with its shapes, its plan and its Philox key. Its methods are traced."""

    outline: Outline
    plan: Plan
    program: Program
    key: Array

    def begin(self, first: Array, given: Tree) -> Tile:
        """A tile at step 0, whose chains are numbered from ``first``."""
        outline = self.outline
        chains = first + jnp.arange(self.plan.width, dtype=jnp.uint32)

        def one(values: Values, given: Tree) -> tuple[Tree, Tree]:
            state = self.program.begin(Draw(values, outline.dtype), given)
            return state, pytree.zeros_like(outline.totals)

        values = self._aside(outline.begin_layout, chains, jnp.int64(_BEGIN_STEP))
        each = Lanes(self.plan.width).map(one, True, (outline.varies, True))
        return Tile(chains, *each(values, given))

    def advance(self, tile: Tile, span: Span) -> tuple[Tile, Tree]:
        """Run through the span, and return the readings taken on the way."""
        block, edges = self.plan.block, span.edges

        def to_next_edge(i: Array, carry: tuple[Tile, Tree]) -> tuple[Tile, Tree]:
            tile, rows = carry
            low, high = edges[i], edges[i + 1]

            def run(tile: Tile) -> Tile:
                blocks = low // block, (high + block - 1) // block
                tile = lax.fori_loop(
                    *blocks,
                    lambda n, tile: self._run_block(tile, n * block, low, high),
                    _turned(tile, -1, self.plan.axis),
                )
                return _turned(tile, self.plan.axis, -1)

            def read(tile: Tile, rows: Tree) -> tuple[Tile, Tree]:
                tile, row = self._observe(tile, high)
                return tile, jax.tree.map(
                    lambda old, new: lax.dynamic_update_index_in_dim(old, new, i, 0), rows, row
                )

            tile = fusing.as_one(run, tile, low < 0) if self.plan.staged else run(tile)
            return lax.cond(span.read, read, lambda *carry: carry, tile, rows)

        rows = jax.tree.map(
            lambda leaf: jnp.zeros((len(edges) - 1, *leaf.shape, self.plan.width), leaf.dtype),
            self.outline.reading,
        )
        return lax.fori_loop(0, jnp.sum(edges[1:] >= 0), to_next_edge, (tile, rows))

    def _run_block(self, tile: Tile, first: Array, low: Array, high: Array) -> Tile:
        """Take those steps of the block at ``first`` that lie in [low, high)."""
        outline, plan, program, key = self
        noise = Block(
            outline.step_layout, key, tile.chains, first, plan.block, plan.staged, plan.axis
        )
        lanes = Lanes(plan.width, plan.axis)
        if plan.staged and ballast.HELPS:
            lanes = lanes._replace(weighed=ballast.Ballast.at(first).on)
        sample = lanes.map(lambda values: program.sample(Draw(values, outline.dtype)))

        def step_and_add(carry: tuple[Tree, Tree], drawn: Tree, index: Array) -> tuple[Tree, Tree]:
            state, terms = program.step(carry[0], drawn, index)
            return state, pytree.add(carry[1], terms)

        carried = outline.varies, True
        step = lanes.map(step_and_add, (carried, True, False), carried)

        def one_step(offset: Array, carry: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
            values = self._stored(lambda: lanes.weighed(noise.at(offset)), first)
            return step(carry, self._stored(lambda: sample(values), first), first + offset)

        def step_if_due(offset: Array, carry: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
            due = (low <= first + offset) & (first + offset < high)
            stepped = one_step(offset, carry)
            return jax.tree.map(lambda new, old: lax.select(due, new, old), stepped, carry)

        sums = jax.tree.map(lambda t: jnp.zeros(lanes.shape(t.shape), t.dtype), outline.terms)
        if plan.staged:
            span = jnp.maximum(low - first, 0), jnp.minimum(high - first, plan.block)
            state, sums = lax.fori_loop(*span, one_step, (tile.state, sums))
        else:
            state, sums = lax.fori_loop(0, plan.block, step_if_due, (tile.state, sums), unroll=True)
        totals = pytree.add(tile.totals, pytree.cast_like(sums, tile.totals))
        return Tile(tile.chains, state, totals)

    def _observe(self, tile: Tile, steps: Array) -> tuple[Tile, Tree]:
        outline = self.outline

        def one(state: Tree, totals: Tree, values: Values) -> tuple[Tree, Tree]:
            return self.program.observe(state, totals, steps, Draw(values, outline.dtype))

        values = self._aside(outline.observe_layout, tile.chains, _OBSERVE_STEP + 4 * steps)
        observe = Lanes(self.plan.width).map(
            one, (outline.varies, True, True), (outline.varies, True)
        )
        state, reading = observe(tile.state, tile.totals, values)
        return tile._replace(state=state), reading

    def _aside(self, layout: Layout, chains: Array, step: Array) -> Values:
        """The values of a single step."""
        if layout == Layout():
            empty = pytree.zeros_like(layout.shapes())
            return jax.tree.map(lambda values: values.reshape(0, len(chains)), empty)
        noise = Block(layout, self.key, chains, step, 4, self.plan.staged)
        return self._stored(lambda: noise.at(jnp.zeros_like(step)), step)

    def _stored(self, compute: Callable[[], Tree], step: Array) -> Tree:
        return tracing.stored(compute, step) if self.plan.staged else compute()


def _turned(tile: Tile, source: int, target: int) -> Tile:
    """The tile with its chains on another axis. What they share has no axes."""
    return jax.tree.map(lambda a: jnp.moveaxis(a, source, target) if a.ndim else a, tile)
