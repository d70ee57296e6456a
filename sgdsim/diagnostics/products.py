"""Pflug's rule, on the inner products of successive gradients."""

from typing import NamedTuple

import optax
from jax import Array

from sgdsim import tracing
from sgdsim.diagnostics.arithmetic import Setting, accumulate, inner_product, like, zero
from sgdsim.diagnostics.core import Rule, Step, cut_by, wrap
from sgdsim.pytree import Tree


class Products(NamedTuple):
    """The previous gradient, and the sum of this stage's products."""

    gradient: Tree
    total: Array


def pflug(
    inner: optax.GradientTransformation,
    *,
    burn_in: Setting = 10_000,
    factor: Setting = 0.25,
    per_layer: bool = False,
    watch: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Cut when successive gradients have pointed against each other, on the whole.

    The statistic S is the sum of <g_n, g_(n-1)> since the last cut. When more than ``burn_in``
    steps have passed since that cut and S < 0, the scale is multiplied by ``factor`` and S is set
    to 0. The defaults are reconstructed.

    The rule fails in three ways. At a small step size gamma, a product has a mean of order gamma
    and noise of order 1, so the sign of S is a coin toss and cuts come far too often. With heavy-
    ball momentum beta, the stationary mean is about gamma Tr(HC) (2 beta - 1) / (2 (1 - beta)), for
    Hessian H and noise covariance C. That is positive for beta > 1/2, so the rule stops firing. And
    S forgets nothing: a long descent, from the start or back from one huge gradient, can leave it
    so large that the next cut is far away.

    >>> import jax.numpy as jnp
    >>> from sgdsim.diagnostics import status
    >>> optimizer, params = pflug(optax.sgd(0.1), burn_in=2), jnp.zeros(1)
    >>> state = optimizer.init(params)
    >>> for sign in (1, -1, 1):
    ...     _, state = optimizer.update(sign * jnp.ones(1), state, params)
    >>> float(status(state).statistic), float(status(state).scale)
    (-2.0, 0.25)

    Reference: Pesme, Dieuleveut and Flammarion (2020), On Convergence-Diagnostic based Step Sizes
    for SGD, Algorithm 1.
    """
    burn_in = tracing.count("burn_in", burn_in, at_least=0)

    def start(params: Tree) -> Products:
        return Products(optax.tree.zeros_like(params), zero(params))

    def observe(memory: Products, step: Step) -> Products:
        product = inner_product(step.gradient, memory.gradient)
        return Products(step.gradient, accumulate(memory.total, product))

    def test(memory: Products, step: Step) -> tuple[Array, Array, Products]:
        return memory.total, (step.age > like(burn_in, step.age)) & (memory.total < 0), memory

    def restart(memory: Products, step: Step) -> Products:
        return memory._replace(total=zero(memory.total))

    rule = Rule(start=start, observe=observe, test=test, action=cut_by(factor), restart=restart)
    return wrap(inner, rule, per_layer=per_layer, watch=watch)
