"""From what a user passes as an optimizer to a method, and to what can be known of it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import optax

from sgdsim import checks, pytree, tracing
from sgdsim.engine import methods
from sgdsim.engine.methods import Method, Optax
from sgdsim.errors import InputError
from sgdsim.noise import Draw
from sgdsim.problems import Problem
from sgdsim.schedules import Schedule

Optimizer: TypeAlias = optax.GradientTransformation | optax.Schedule | Method | float


def method_of(optimizer: Optimizer, problem: Problem, name: str = "optimizer") -> Method:
    """The method for an optax optimizer. A schedule or a number means plain SGD."""
    if isinstance(optimizer, Method):
        return optimizer
    if isinstance(optimizer, Schedule):
        # Its numbers stay data, so that other values share the kernel.
        rate = optimizer.numbers["step_size"] if optimizer.name == "constant" else optimizer
        return methods.sgd(rate)  # type: ignore[arg-type]
    if not (callable(optimizer) or hasattr(optimizer, "update")) and np.ndim(optimizer) == 0:
        return methods.sgd(checks.number(f"{name}, if it is a step size,", optimizer, above=0))
    return built_method(lambda: optimizer, {}, problem)


def built_method(make: Callable[..., Any], numbers: Mapping[str, Any], problem: Problem) -> Optax:
    """The method for ``make(**numbers)``, which is called inside the kernel."""
    return methods.from_optax(lambda **given: _as_optimizer(make(**given)), numbers, problem.start)


def _as_optimizer(given: Any) -> optax.GradientTransformation:
    if hasattr(given, "init") and hasattr(given, "update"):
        return given
    if isinstance(given, jax.Array | float | int) or callable(given):
        optimizer = optax.sgd(given)
        rate = given(jnp.int64(0)) if callable(given) else given
        if isinstance(rate, jax.Array | np.ndarray | np.number | float | int) and not jnp.ndim(
            rate
        ):
            return optimizer
    raise InputError(
        "optimizer must be an optax optimizer such as optax.sgd(0.01), a schedule or a step size, "
        f"got {given!r}."
    )


class PlainSGD(NamedTuple):
    """An optimizer that only scales the gradient, by numbers that do not depend on the chain."""

    constant: float | None
    """The step size, if it never changes."""


def plain_sgd(method: Method) -> PlainSGD | None:
    """Recognise plain SGD from the program that its update traces to, however it was built."""
    if not isinstance(method, Optax):
        return None
    if (rate := _rate_of(method)) is not None:
        return PlainSGD(None if isinstance(rate, Schedule) else float(rate))
    vector = np.ones(2)
    with tracing.precise():
        try:
            state = jax.eval_shape(lambda: method.init(vector, Draw(None, jnp.float64)))
            program = jax.make_jaxpr(method.update)(vector, state, vector, 0.0).jaxpr
        except (TypeError, ValueError):  # it insists on parameters of another shape
            return None
        leaves = jax.tree.leaves(state)
        if any(map(pytree.is_key, leaves)) or not _only_scales(program):
            return None
        return PlainSGD(None if leaves else -float(method.update(vector, state, vector, 0.0)[0][0]))


def schedule_of(method: Method) -> Schedule | None:
    """The schedule of a method that is plain SGD on one of sgdsim's own."""
    rate = _rate_of(method)
    return rate if isinstance(rate, Schedule) else None


def description(method: Method, plain: PlainSGD | None) -> str | None:
    """A few words for an optimizer, or None: an optax optimizer does not know its own name."""
    if not plain:
        return None
    if plain.constant is not None:
        return f"SGD with step size {plain.constant:g}"
    return f"SGD with {schedule_of(method) or 'a schedule'}"


def _rate_of(method: Method) -> Any:
    """The step size or schedule of plain SGD that sgdsim built itself, which needs no tracing."""
    if not (isinstance(method, Optax) and method.make is optax.sgd):
        return None
    rate = method.numbers.get("learning_rate")
    known = isinstance(rate, Schedule | float) and method.numbers.get("momentum") is None
    return rate if known else None


def _only_scales(program: Any) -> bool:
    """Whether output 0 is input 0 times a scalar, with the last two inputs unused."""
    scaled, unused = {id(program.invars[0])}, set(map(id, program.invars[-2:]))
    for equation in program.eqns:
        others = [v for v in equation.invars if id(v) not in scaled]
        if any(id(v) in unused for v in others):
            return False
        if len(others) < len(equation.invars):
            linear = equation.primitive.name in ("mul", "neg", "convert_element_type")
            once = len(others) == len(equation.invars) - 1
            if not (linear and once) or any(v.aval.shape for v in others):
                return False
            scaled.update(map(id, equation.outvars))
    update, *state = map(id, program.outvars)
    return update in scaled and not (scaled | unused) & set(state)
