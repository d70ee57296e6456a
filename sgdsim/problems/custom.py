"""A user's own problem, from a loss and a sampler."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sgdsim import checks, pytree, tracing
from sgdsim.errors import InputError
from sgdsim.noise import Draw, Layout, Values, layout_of
from sgdsim.problems.base import Problem
from sgdsim.pytree import Tree, static

_KEY_NAMES = ("key", "rng", "rng_key", "prng_key")
_TRIAL_SAMPLES = 8
_RISK_SAMPLES = 16


class _Functions(NamedTuple):
    loss: Callable[..., Any]
    sample: Callable[..., Any]
    excess_risk: Callable[..., Any] | None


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
            Unlike values that the functions close over, they can change without a compilation.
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
    _code: tracing.Code[_Functions] = static()
    _independent: bool = static()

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
        self._set(
            optimum=None if optimum is None else pytree.checked("optimum", optimum, like=start),
            batch_size=checks.count("batch_size", batch_size),
            parameters=_parameters(parameters or {}, (loss, sample, excess_risk)),
            _start=start,
        )
        functions = _Functions(loss, sample, excess_risk)
        with tracing.precise():
            with tracing.blame("The problem's sample function"):
                layout, drawn = layout_of(lambda draw: self._one(functions, draw), jnp.float64)
            if layout == Layout() and jax.tree.leaves(drawn):
                raise InputError(
                    "The problem's sample function draws nothing from its argument, so every step "
                    "would get the same sample. Use draw.normal and the like in place of "
                    "numpy.random, or return None for a problem without noise."
                )
            self._set(_independent=not layout.shuffled)
            arguments = start, self.parameters, _some_values(layout)

            def trial(theta: Tree, parameters: dict[str, Any], values: Values) -> Tree:
                problem = self._replace(parameters=parameters)
                return jax.vmap(lambda row: problem._trial(functions, theta, row))(values)

            self._set(_code=tracing.Code(functions, "The problem", trial, *arguments))
            _check_finite(jax.jit(trial)(*arguments))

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
        known = {"excess_risk": formula, "full_gradient": formula and self._independent}
        return known[method] if method in known else super().knows(method)

    def sample(self, draw: Draw) -> Tree:
        def one(draw: Draw) -> Tree:
            return self._one(self._code.value, draw)

        return one(draw) if self.batch_size == 1 else draw.batch(one, self.batch_size)

    def loss(self, theta: Tree, sample: Tree) -> Array:
        def one(sample: Tree) -> Array:
            return self._number(self._code.value.loss, "loss", theta, sample)

        return one(sample) if self.batch_size == 1 else jnp.mean(jax.vmap(one)(sample))

    def excess_risk(self, theta: Tree) -> Array:
        return self._number(self._code.value.excess_risk, "excess_risk", theta)

    def full_gradient(self, theta: Tree) -> Tree:
        return jax.grad(self.excess_risk)(theta)

    def risk(self, theta: Tree, draw: Draw) -> Array:
        if self.knows("excess_risk"):
            return self.excess_risk(theta)
        single = self._replace(batch_size=1)
        samples = draw.batch(single.sample, _RISK_SAMPLES)

        def mean_loss(point: Tree) -> Array:
            return jnp.mean(jax.vmap(lambda sample: single.loss(point, sample))(samples))

        if self.optimum is None:
            return mean_loss(theta)
        optimum = pytree.cast_like(self.optimum, theta)
        lowest, tangent = jax.jvp(mean_loss, (optimum,), (pytree.subtract(theta, optimum),))
        # The tangent carries nearly all of the noise, and has mean zero unless there is a kink.
        smooth = tracing.is_smooth(jax.make_jaxpr(mean_loss)(optimum))
        return mean_loss(theta) - lowest - (tangent if smooth else 0.0)

    def describe(self) -> dict[str, Any]:
        functions = self._code.value._asdict()
        return super().describe() | {
            **{k: getattr(f, "__qualname__", None) for k, f in functions.items()},
            **{k: v for k, v in self.parameters.items() if np.ndim(v) == 0},
            "batch_size": self.batch_size,
        }

    def _call(self, function: Any, *arguments: Any) -> Any:
        named = {k: jnp.asarray(v) for k, v in self.parameters.items() if _takes(function, k)}
        return function(*arguments, **named)

    def _one(self, functions: _Functions, draw: Draw) -> Tree:
        """One sample, with floats of the state's type."""
        first = next(iter(inspect.signature(functions.sample).parameters), None)
        drawn = self._call(functions.sample, draw.key() if first in _KEY_NAMES else draw)

        def typed(leaf: Any) -> Array:
            leaf = leaf if pytree.is_key(leaf) else jnp.asarray(leaf)
            return leaf.astype(draw.dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

        return jax.tree.map(typed, drawn)

    def _number(self, function: Any, name: str, theta: Tree, *sample: Tree) -> Array:
        value = self._call(function, theta, *sample)
        if not isinstance(value, jax.Array | np.number | float | int) or jnp.ndim(value):
            got = f"shape {value.shape}" if hasattr(value, "shape") else type(value).__name__
            raise InputError(
                f"The problem's {name} must return one number, got {got}. Sum or average it, and "
                f"check the shapes of its arguments: {_shapes((theta, *sample))}."
            )
        return jnp.asarray(value, jax.tree.leaves(theta)[0].dtype)

    def _trial(self, functions: _Functions, theta: Tree, values: Values) -> dict[str, Tree]:
        """Use each function once, and name the one that fails."""
        sample = self._one(functions, Draw(values, jnp.float64))
        given = f"theta of shape {_shapes(theta)} and a sample of shape {_shapes(sample)}"
        with tracing.blame(f"The problem's loss, on {given},"):
            loss, gradient = jax.value_and_grad(self._number, 2)(
                functions.loss, "loss", theta, sample
            )
        found = {"sample function": sample, "loss": loss, "loss has a gradient that": gradient}
        if functions.excess_risk is not None:
            with tracing.blame("The problem's excess_risk"):
                found["excess_risk"] = self._number(functions.excess_risk, "excess_risk", theta)
        return found


def _takes(function: Any, name: str) -> bool:
    return function is not None and name in inspect.signature(function).parameters


def _parameters(given: Mapping[str, Any], functions: tuple[Any, ...]) -> dict[str, Any]:
    for name, value in given.items():
        checks.array(f"parameters[{name!r}]", value)
        if not any(_takes(function, name) for function in functions):
            raise InputError(
                f"parameters has {name!r}, but no function of the problem has an argument of that "
                "name. Add the argument, or drop the parameter."
            )
    return {name: np.array(value) for name, value in given.items()}


def _some_values(layout: Layout) -> Values:
    """Values for a few trial samples."""
    generator = np.random.default_rng(0)

    def whole(bound: int, size: int) -> Any:
        return generator.integers(bound, size=(_TRIAL_SAMPLES, size), dtype=np.uint32)

    normals = generator.standard_normal((_TRIAL_SAMPLES, layout.normals), np.float32)
    words, rows = whole(2**32, layout.words), whole(layout.epoch or 1, layout.shuffled)
    return Values._make([normals, words, rows])


def _check_finite(found: dict[str, Tree]) -> None:
    for name in ("sample function", "loss", "loss has a gradient that", "excess_risk"):
        leaves = [leaf for leaf in jax.tree.leaves(found.get(name)) if not pytree.is_key(leaf)]
        if not all(np.isfinite(leaf).all() for leaf in leaves):
            raise InputError(
                f"The problem's {name} gives NaN or infinity at start. Look for a logarithm, a "
                "root, a norm or a division at zero or below, or choose another start."
            )


def _shapes(tree: Tree) -> str:
    return str(jax.tree.map(jnp.shape, tree))
