"""Methods are what the engine steps. One adapter makes a method of any optax optimizer."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from sgdsim import pytree
from sgdsim.engine.problem import Problem
from sgdsim.errors import InputError
from sgdsim.noise import Draw
from sgdsim.pytree import Frozen, Tree, static
from sgdsim.tracing import Code


class Method(Frozen):
    """A rule that moves one chain. It may take several samples and gradients a step."""

    def init(self, theta: Tree, draw: Draw) -> Tree:
        """The method's first state."""
        raise NotImplementedError

    def sample(self, problem: Problem, draw: Draw) -> Tree:
        """The randomness of one step."""
        return problem.sample(draw)

    def step(
        self, problem: Problem, theta: Tree, state: Tree, sample: Tree, stretch: Any = 1.0
    ) -> tuple[Tree, Tree, Tree]:
        """The next iterate, the next state, and the stochastic gradient at ``theta``.

        ``stretch`` multiplies the step size.
        """
        raise NotImplementedError

    def step_size(self, problem: Problem, theta: Tree, state: Tree) -> Array:
        """How far a unit of gradient would move the iterate in the next step."""
        raise NotImplementedError


class Optax(Method):
    """The optimizer ``make(**numbers)``. It is built inside the kernel, so the numbers are data."""

    make: Callable[..., optax.GradientTransformation] = static()
    numbers: Mapping[str, Any]

    def init(self, theta: Tree, draw: Draw) -> Tree:
        # Otherwise all chains would get the same noise from the optimizer.
        state = pytree.rekeyed(self.make(**self.numbers).init(theta), lambda: draw.bits(2))
        return self._widened(state, theta, draw.dtype)

    def step(
        self, problem: Problem, theta: Tree, state: Tree, sample: Tree, stretch: Any = 1.0
    ) -> tuple[Tree, Tree, Tree]:
        gradient = problem.gradient(theta, sample)
        # The loss is computed only if the optimizer reads it.
        update, after = self.update(gradient, state, theta, problem.loss(theta, sample))
        moved = problem.project(optax.apply_updates(theta, pytree.scale(stretch, update)))
        return moved, pytree.cast_like(after, state), gradient

    def step_size(self, problem: Problem, theta: Tree, state: Tree) -> Array:
        ones = jax.tree.map(jnp.ones_like, theta)
        value = jnp.ones((), pytree.ravel(theta).dtype)

        def respond(gradient: Tree) -> Array:
            return pytree.ravel(self.update(gradient, state, theta, value)[0])

        at_rest, slope = jax.jvp(respond, (pytree.zeros_like(theta),), (ones,))
        size = -jnp.mean(slope)
        # A rule such as sign descent moves although its slope is zero: it has no step size.
        return jnp.where((size == 0) & jnp.any(respond(ones) != at_rest), jnp.nan, size)

    def _widened(self, state: Tree, theta: Tree, dtype: Any) -> Tree:
        """The state with int64 counters, since an int32 wraps and makes a schedule 32-bit."""
        leaves, structure = jax.tree.flatten(state)
        wider = {"int32": jnp.int64, "float32": dtype, "float64": dtype}
        wide = [a.astype(wider[a.dtype.name]) if a.dtype.name in wider else a for a in leaves]

        def accepts(candidate: list[Array]) -> bool:
            state, value = jax.tree.unflatten(structure, candidate), jnp.zeros((), dtype)
            try:
                jax.eval_shape(lambda: self.update(theta, state, theta, value))
            except TypeError:
                return False
            return True

        if not leaves or accepts(wide):
            return jax.tree.unflatten(structure, wide)
        # Some optimizers fix the types of their own fields, though not of those that they wrap.
        for i, leaf in enumerate(wide):
            if accepts([*leaves[:i], leaf, *leaves[i + 1 :]]):
                leaves[i] = leaf
        return jax.tree.unflatten(structure, leaves)

    def update(self, gradient: Tree, state: Tree, theta: Tree, value: Any) -> tuple[Tree, Tree]:
        """The optimizer's own update and next state."""
        optimizer = optax.with_extra_args_support(self.make(**self.numbers))
        try:
            return optimizer.update(gradient, state, theta, value=value)
        except TypeError as error:
            if "unexpected keyword argument 'value'" in str(error):
                return optimizer.update(gradient, state, theta)
            if "value_fn" not in str(error):
                raise
            raise InputError(
                "optimizer searches along a line, which needs the loss at points of its own "
                "choosing. Use a step size or a schedule in place of the line search."
            ) from None


def sgd(step_size: float, momentum: float = 0.0) -> Optax:
    """Constant-step SGD, with heavy-ball momentum."""
    return Optax(optax.sgd, {"learning_rate": step_size, "momentum": momentum or None})


class _Recipe(Code[Callable[..., optax.GradientTransformation]]):
    def __call__(self, **numbers: Any) -> optax.GradientTransformation:
        return self.value(**numbers)


def from_optax(make: Callable[..., Any], numbers: Mapping[str, Any], theta: Tree) -> Optax:
    """A method from a user's ``make(**numbers)``, after a trial on parameters like ``theta``."""

    def trial(numbers: Any, theta: Tree, gradient: Tree, value: Array) -> Tree:
        method = Optax(make, numbers)
        state = method.init(theta, Draw(None, jnp.float64))
        return state, method.update(gradient, state, theta, value)

    return Optax(_Recipe(make, "optimizer", trial, dict(numbers), theta, theta, 0.0), numbers)
