"""The optimizer's half of a training step, and what can be read from its state."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from sgdsim import pytree, tracing
from sgdsim.checks import Floats
from sgdsim.diagnostics import Status
from sgdsim.pytree import Tree

Maker = tracing.Code[Callable[[Any], optax.GradientTransformation]]


class Weights(NamedTuple):
    """What an update changes. The sums are over the present epoch."""

    params: Tree
    optimizer: Tree
    params_sum: Tree
    """None unless weights are averaged."""
    scores_sum: Array


def maker_of(make: Callable[..., Any], what: str, params: Tree, steps: int) -> Maker:
    """``make`` after a trial, as a key by which equal optimizers share a compilation."""

    def trial(params: Tree, gradient: Tree, sizes: Array, value: Array) -> Tree:
        optimizer = optax.with_extra_args_support(make(sizes))
        return optimizer.update(gradient, optimizer.init(params), params, value=value)

    sizes = jax.ShapeDtypeStruct((steps,), np.float32)
    return tracing.Code(make, what, trial, params, params, sizes, np.float32(0))


@functools.partial(jax.jit, static_argnums=(0, 1))
def begin(maker: Maker, averaged: bool, params: Tree, sizes: Array) -> Weights:
    """The state before the first step."""
    total = pytree.zeros_like(params) if averaged else None
    return Weights(params, maker.value(sizes).init(params), total, jax.numpy.zeros(2, np.float32))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=1)
def update(
    maker: Maker, old: Weights, gradient: Tree, scores: Array, sizes: Array, weight_decay: Array
) -> Weights:
    """One step. Weight decay is part of the gradient, so a diagnostic sees it."""
    gradient = pytree.add(gradient, pytree.scale(weight_decay, old.params))
    optimizer = optax.with_extra_args_support(maker.value(sizes))
    change, state = optimizer.update(gradient, old.optimizer, old.params, value=scores[0])
    params = optax.apply_updates(old.params, change)
    total = None if old.params_sum is None else pytree.add(old.params_sum, params)
    return pytree.cast_like(Weights(params, state, total, old.scores_sum + scores), old)


def by_layer(weights: Weights) -> dict[str, Floats]:
    """The scale, statistic and cuts of each array. Without one diagnostic, only 1 is known."""
    nodes = jax.tree.leaves(weights.optimizer, lambda node: isinstance(node, Status))
    found = [node for node in nodes if isinstance(node, Status)]
    layers = len(jax.tree.leaves(weights.params))
    status = Status(np.nan if found else 1, np.nan, np.nan, None)
    if len(found) == 1 and len(jax.tree.leaves(found[0].scale)) in (1, layers):
        status = jax.device_get(found[0])
    return {
        name: np.broadcast_to(np.array(jax.tree.leaves(getattr(status, name)), float), layers)
        for name in ("scale", "statistic", "cuts")
    }
