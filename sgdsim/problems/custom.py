"""A user's own problem, from a loss and a sampler."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import checks, pytree, tracing
from sgdsim.errors import InputError
from sgdsim.noise import Draw
from sgdsim.problems import functions
from sgdsim.problems.base import Problem
from sgdsim.pytree import Tree, static

_RISK_SAMPLES = 16


class Custom(Problem):
    """Any loss written in JAX, for one sample. It runs on the same kernel as the built-in ones.

    Args:
        loss: ``loss(theta, sample)`` gives one number.
        sample: ``sample(draw)`` gives one sample, a pytree of arrays, from ``draw.normal(shape)``,
            ``draw.uniform(shape)``, ``draw.integers(bound, shape)`` or ``draw.shuffled(rows)``.
            A sampler whose argument is named ``key`` gets a JAX key instead, which is slower.
        start: theta_0, which may be any pytree of arrays.
        optimum: theta*, if it is known. Curves then show the excess risk in place of the loss.
        excess_risk: ``excess_risk(theta)``, if there is a formula. Otherwise curves take an
            unbiased estimate on fresh samples.
        parameters: Numbers or arrays, passed by name to each function that has such an argument.
            What the functions close over is copied now, and compiled in; these are not.
        batch_size: How many samples a gradient averages.

    >>> weights = np.array([1.0, -2.0])
    >>> def sample(draw):
    ...     x = draw.normal(2)
    ...     return x, x @ weights + draw.normal()
    >>> def loss(theta, sample):
    ...     x, y = sample
    ...     return (x @ theta - y) ** 2 / 2
    >>> Custom(loss, sample, start=np.zeros(2), optimum=weights).dim
    2
    """

    optimum: Tree
    batch_size: int = static()
    parameters: dict[str, Any]
    _start: Tree
    _code: tracing.Code[functions.Functions] = static()

    def __init__(
        self,
        loss: Callable[..., Any],
        sample: Callable[..., Any],
        start: Tree,
        *,
        optimum: Tree = None,
        excess_risk: Callable[..., Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        batch_size: int = 1,
    ) -> None:
        for name, function in (("loss", loss), ("sample", sample)):
            if not callable(function):
                raise InputError(f"{name} must be a function, got {function!r}.")
        start = pytree.checked("start", start)
        named = functions.parameters_of(parameters or {}, loss, sample, excess_risk)
        self._set(
            optimum=None if optimum is None else pytree.checked("optimum", optimum, like=start),
            batch_size=checks.count("batch_size", batch_size),
            parameters=named,
            _start=start,
            _code=functions.captured(loss, sample, excess_risk, start, named),
        )

    @property
    def period(self) -> int:
        layout = self._code.value.layout
        rows = layout.epoch or 1
        return rows // math.gcd(rows, layout.shuffled * self.batch_size)

    @property
    def start(self) -> Tree:
        return self._start

    @property
    def dim(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self._start))

    @property
    def risk_name(self) -> str:
        return "excess_risk" if self.knows("excess_risk") or self.optimum is not None else "loss"

    def knows(self, method: str) -> bool:
        """A formula for the risk also gives the full gradient, by differentiation."""
        formula = self._code.value.excess_risk is not None
        independent = not self._code.value.layout.shuffled
        known = {"excess_risk": formula, "full_gradient": formula and independent}
        return known[method] if method in known else super().knows(method)

    def sample(self, draw: Draw) -> Tree:
        def one(draw: Draw) -> Tree:
            given = self._code.value
            drawn = given.sample(draw.values(given.layout), self.parameters)
            return pytree.floats_as(drawn, draw.dtype)

        return one(draw) if self.batch_size == 1 else draw.batch(one, self.batch_size)

    def loss(self, theta: Tree, sample: Tree) -> Array:
        def one(sample: Tree) -> Array:
            return self._number(self._code.value.loss, theta, sample)

        alone = self.batch_size == 1 or not jax.tree.leaves(sample)
        return one(sample) if alone else jnp.mean(jax.vmap(one)(sample))

    def excess_risk(self, theta: Tree) -> Array:
        return self._number(self._code.value.excess_risk, theta)

    def full_gradient(self, theta: Tree) -> Tree:
        return jax.grad(self.excess_risk)(theta)

    def risk(self, theta: Tree, draw: Draw) -> Array:
        if self.knows("excess_risk"):
            return self.excess_risk(theta)
        single = self._replace(batch_size=1)
        samples = draw.batch(single.sample, _RISK_SAMPLES)

        def mean_loss(point: Tree) -> Array:
            return jnp.mean(
                jax.vmap(lambda s: single.loss(point, s), axis_size=_RISK_SAMPLES)(samples)
            )

        if self.optimum is None:
            return mean_loss(theta)
        optimum = pytree.cast_like(self.optimum, theta)
        lowest, tangent = jax.jvp(mean_loss, (optimum,), (pytree.subtract(theta, optimum),))
        # The tangent carries nearly all of the noise, and has mean zero unless there is a kink.
        smooth = tracing.is_smooth(jax.make_jaxpr(mean_loss)(optimum))
        return mean_loss(theta) - lowest - (tangent if smooth else 0.0)

    def describe(self) -> dict[str, Any]:
        numbers = {k: v for k, v in self.parameters.items() if np.ndim(v) == 0}
        own = {"code": repr(self._code), "parameters": numbers or None}
        return super().describe() | own | {"batch_size": self.batch_size}

    def _number(self, function: Any, theta: Tree, *sample: Tree) -> Array:
        return function(theta, *sample, self.parameters).astype(jax.tree.leaves(theta)[0].dtype)
