"""What a diagnostic carries from step to step, and how to read it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sgdsim.diagnostics.parameters import unboxed
from sgdsim.errors import InputError
from sgdsim.pytree import Tree


class Status(NamedTuple):
    """Where a diagnostic stands. With ``per_layer=True`` each field is a tree like the parameters.

    Attributes:
        scale: The multiplier of the next update.
        cuts: The number of cuts so far. It stays exact after ``factor ** cuts`` has underflowed.
        statistic: The value at the latest test that gave one, and 0 before that.
        last_cut: The step of the latest cut, counting from 1, and 0 before the first.
    """

    scale: Any
    cuts: Any
    statistic: Any
    last_cut: Any


class DiagnosticState(NamedTuple):
    """The optax state of a diagnostic.

    Attributes:
        clock: The number of steps taken.
        next_test: The step of the next test, or None if the rule tests at every step. Neither this
            nor the clock depends on the data, so a batch of chains can share them.
        status: What ``status`` reads. Before the first cut, its ``last_cut`` holds the number of
            steps that passed before the first move.
        memories: The rule's memory for each layer, or a single one for the whole model.
        inner_state: The state of the wrapped optimizer.
    """

    clock: Array
    next_test: Array | None
    status: Status
    memories: tuple[Tree, ...]
    inner_state: optax.OptState


def statuses(opt_state: optax.OptState) -> dict[str, Status]:
    """The status of every diagnostic in an optimizer's state, by its path in that state."""
    found = {}
    nodes = jax.tree.leaves_with_path(opt_state, lambda node: isinstance(node, DiagnosticState))
    for path, node in nodes:
        if isinstance(node, DiagnosticState):
            place = jax.tree_util.keystr(path)
            found[place] = _snapshot(node.status)
            for rest, nested in statuses(node.inner_state).items():
                found[f"{place}.inner_state{rest}"] = nested
    return found


def status(opt_state: optax.OptState) -> Status:
    """The status of the one diagnostic in an optimizer's state, however deeply it is nested.

    It works under ``jit``, and a batched state gives batched fields. The fields are plain arrays
    that keep their values when the state is later changed in place or donated.
    """
    found = statuses(opt_state)
    if not found:
        raise InputError(
            f"opt_state holds no diagnostic, got a {type(opt_state).__name__}. Pass the state of "
            "an optimizer such as diagnostics.distance(optax.sgd(0.1))."
        )
    if len(found) > 1:
        raise InputError(
            f"opt_state holds {len(found)} diagnostics, at {', '.join(map(repr, found))}. "
            "Pass the part that holds one, or call diagnostics.statuses(opt_state) for all."
        )
    return next(iter(found.values()))


def _snapshot(stored: Status) -> Status:
    def copy(leaf: Any) -> Any:
        value = leaf[...] if isinstance(leaf, jax.Ref) else leaf
        return jnp.copy(value) if isinstance(value, jax.Array) else value

    def reported(last_cut: Any, cuts: Any) -> Any:
        is_array = isinstance(cuts, jax.Array | np.ndarray | np.generic)  # not its shape or spec
        return last_cut * (cuts > 0).astype(last_cut.dtype) if is_array else last_cut

    plain = jax.tree.map(copy, unboxed(stored))
    return plain._replace(last_cut=jax.tree.map(reported, plain.last_cut, plain.cuts))
