"""Users' functions inside compiled kernels: tried out first, and known by what they compute."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from sgdsim import checks, pytree
from sgdsim.errors import InputError

T = TypeVar("T")


@contextlib.contextmanager
def precise() -> Iterator[None]:
    """Allow float64, forbid TF32 and compute on the host, in this thread and for this block only.

    So only chains, whose kernels name their devices, ever go to an accelerator.
    """
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("highest"),
        jax.default_device(host_platform()),
    ):
        yield


def host_platform() -> str | None:
    """JAX's name for the CPU, unless JAX_PLATFORMS leaves that out."""
    allowed = jax.config.jax_platforms  # type: ignore[attr-defined]
    return "cpu" if not allowed or "cpu" in allowed.split(",") else None


@contextlib.contextmanager
def blame(what: str) -> Iterator[None]:
    """Report a failure inside a user's function as a fault of that function."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        hint = ""
        if isinstance(error, jax.errors.JAXTypeError):
            hint = " It is traced by JAX: use jax.numpy, and jnp.where in place of `if`."
        raise InputError(f"{what} failed with {type(error).__name__}: {cause}{hint}") from error


class Code(Generic[T]):
    """A user's function or optimizer, as a static field of a pytree.

    Two are equal when they trace to the same program. So a second ``optax.adam(0.1)`` reuses the
    kernel of the first, and a function whose global variables have changed gets a new one.
    """

    def __init__(self, value: T, what: str, trial: Callable[..., Any], *arguments: Any) -> None:
        """``trial(*arguments)`` must use ``value`` in every way that a kernel will."""
        self.value = value
        with precise(), blame(what):
            # A fresh lambda defeats JAX's own cache of traces, which goes by identity.
            program, self.output = jax.make_jaxpr(lambda *a: trial(*a), return_shape=True)(
                *arguments
            )
        _require_callbacks_can_run(program, what)
        digest = hashlib.blake2b(f"{program}{jax.tree.structure(self.output)}".encode())
        for constant in constants(program):
            digest.update(np.asarray(pytree.raw(constant)).tobytes())
        self._digest = digest.digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Code) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return self._digest.hex()[:12]


def _require_callbacks_can_run(program: Any, what: str) -> None:
    """Callbacks run on XLA's threads, which `precise` does not reach."""
    calls = (e for e in equations(program) if e.primitive.name in ("pure_callback", "io_callback"))
    if not any(v.aval.dtype in (np.float64, np.int64) for each in calls for v in each.outvars):
        return
    with ThreadPoolExecutor(1) as other_thread:
        if other_thread.submit(jax.dtypes.canonicalize_dtype, np.float64).result() != np.float64:
            raise InputError(
                f"{what} has a callback with a 64-bit result, which JAX would cut to 32 bits. "
                "Declare a 32-bit result, or call jax.config.update('jax_enable_x64', True) first."
            )


class Snapshot:
    """A function as it is now, on arguments of fixed shapes, whatever its globals become."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        program, self.output = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(
            *arguments
        )
        copies = [np.array(c) if isinstance(c, np.ndarray) else c for c in program.consts]
        self._program = ClosedJaxpr(program.jaxpr, copies)

    def __call__(self, *arguments: Any) -> Any:
        leaves = pytree.cast_like(jax.tree.leaves(arguments), list(self._program.in_avals))
        outputs = jaxpr_as_fun(self._program)(*leaves)
        return jax.tree.unflatten(jax.tree.structure(self.output), outputs)


def sources(program: Any, watched: str = "") -> tuple[list[set[int]], list[set[int]]]:
    """Which inputs each output may depend on, and likewise each operation named ``watched``."""
    seen: list[set[int]] = []

    def follow(program: Any, inputs: list[set[int]]) -> list[set[int]]:
        body = getattr(program, "jaxpr", program)
        # A nested program takes the last of its operation's operands.
        known = dict(zip(map(id, body.invars[::-1]), inputs[::-1], strict=False))
        for equation in body.eqns:
            operands = [known.get(id(v), set()) for v in equation.invars]
            outputs = [set().union(*operands)] * len(equation.outvars)
            if equation.primitive.name == watched:
                seen.append(outputs[0])
            inner = [follow(each, operands) for each in nested(equation)]
            if equation.primitive.name == "jit":
                outputs = inner[0]
            known.update(zip(map(id, equation.outvars), outputs, strict=True))
        return [known.get(id(v), set()) for v in body.outvars]

    return follow(program, [{i} for i in range(len(program.in_avals))]), seen


def has_forward_derivative(function: Callable[[Any], Any], point: Any) -> bool:
    """Whether `jax.jvp` takes it, as it does not a callback or a custom_vjp."""
    try:
        program = jax.make_jaxpr(lambda p: jax.jvp(function, (p,), (p,)))(point)
    except (TypeError, ValueError, NotImplementedError):
        return False
    # JAX leaves this mark for a custom_vjp, and fails only when it comes to run it.
    return all(each.primitive.name != "custom_lin" for each in equations(program))


def slope(function: Callable[[Any], Any], point: Any, direction: Any) -> Any:
    """A vector function's derivative along a direction; by differences where JAX has none."""
    if has_forward_derivative(function, point):
        return jax.jvp(function, (point,), (direction,))[1]
    step = float(np.finfo(point.dtype).eps) ** (1 / 3) * (1 + abs(point).max())
    fine, coarse = (
        (function(point + h * direction) - function(point - h * direction)) / (2 * h)
        for h in (step, 2 * step)
    )
    # Across a jump the two disagree. JAX gives a jump no slope either.
    return jax.numpy.where(abs(fine - coarse) <= abs(fine) / 4, fine, 0.0)


def equations(program: Any) -> Iterator[Any]:
    """The operations of a traced program, and of the programs nested in it."""
    for equation in program.eqns:
        yield equation
        for inner in nested(equation):
            yield from equations(inner)


def constants(program: Any) -> Iterator[Any]:
    """The arrays that a traced program closes over, in its nested programs too."""
    yield from getattr(program, "consts", ())
    for equation in equations(program):
        for inner in nested(equation):
            yield from getattr(inner, "consts", ())


def nested(equation: Any) -> list[Any]:
    """The programs that an operation holds, such as a loop's body."""
    values = (v if isinstance(v, tuple) else (v,) for v in equation.params.values())
    return [value for group in values for value in group if hasattr(value, "eqns")]


def number(name: str, value: Any, **bounds: float) -> Any:
    """`checks.number`, but a traced value passes, since it cannot be inspected."""
    return _unless_traced(checks.number, name, value, bounds)


def count(name: str, value: Any, **bounds: int) -> Any:
    """`checks.count`, but a traced value passes."""
    return _unless_traced(checks.count, name, value, bounds)


def namespace(*values: Any) -> Any:
    """NumPy, which has float64 whatever JAX's settings, unless some value is traced."""
    return jax.numpy if any(isinstance(value, jax.core.Tracer) for value in values) else np


def _unless_traced(check: Callable[..., float], name: str, value: Any, bounds: Any) -> Any:
    if isinstance(value, jax.core.Tracer):
        return value
    # NumPy does not know bfloat16, to which inject_hyperparams may have cast the value.
    return check(name, value.tolist() if isinstance(value, jax.Array) else value, **bounds)
