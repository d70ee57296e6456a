"""From flags to a schedule and an optimizer."""

import inspect
from collections.abc import Callable
from typing import Any

import optax

from sgdsim import checks, schedules, theory
from sgdsim.config import OptimizerConfig, ScheduleConfig
from sgdsim.errors import InputError
from sgdsim.problems import Problem, Projected, UniformlyConvex
from sgdsim.recipes import arguments, messages

_MOMENTA = {"sgd": None, "momentum": 0.9, "nesterov": 0.9, "adam": None}
# The argument of each schedule that --step-size gives.
_FIRST = {
    "constant": "step_size",
    "inverse-time": "cap",
    "polynomial": "scale",
    "exponential": "initial",
    "step-decay": "initial",
    "cosine": "initial",
    "linear-decay": "initial",
    "warmup-stable-decay": "peak",
    "oracle-restarts": "initial",
    "uniformly-convex-restarts": "initial",
}
# These schedules pass their keywords on.
_KEYWORDS: dict[str, Callable[..., Any]] = {
    "oracle-restarts": theory.oracle.oracle_phases,
    "uniformly-convex-restarts": theory.oracle.uniformly_convex_phases,
}


def default_step_size(problem: Problem, momentum: float | None = None) -> float:
    """The problem's own suggestion, shortened by as much as momentum lengthens a step."""
    return problem.suggested_step_size * (1 - _checked_momentum(momentum or 0.0))


def own(config: OptimizerConfig, **numbers: Any) -> Any:
    """The optimizer of a user's file, or None if the flags name a built-in one."""
    if not arguments.is_file(config.optimizer):
        return None
    flags = arguments.present(**numbers) | arguments.given(config.schedule)
    arguments.refuse_unused(flags, (), f"--optimizer {config.optimizer}")

    def fits(found: Any) -> bool:
        return hasattr(found, "init") or arguments.can_call(found, 0)

    return arguments.from_file(
        "optimizer", config.optimizer, "an optax optimizer or schedule", fits
    )


class Family:
    """A built-in optimizer with its schedule, as a function of step size and momentum."""

    def __init__(self, config: OptimizerConfig, problem: Problem, steps: int) -> None:
        self.name = arguments.chosen("optimizer", config.optimizer, _MOMENTA)
        self.schedule = schedule_of(config.schedule, problem, steps)

    def momentum(self, given: float | None) -> float | None:
        """The momentum in force."""
        if given is None:
            return _MOMENTA[self.name]
        if self.name == "adam":
            arguments.refuse_unused(["momentum"], (), "--optimizer adam")
        return _checked_momentum(given)

    def __call__(self, step_size: Any, momentum: Any = None) -> Any:
        """Either number may be traced, as in a sweep."""
        rate = self.schedule(step_size).learning_rate
        if self.name == "adam":
            return optax.adam(rate)
        momentum = _MOMENTA[self.name] if momentum is None else momentum
        if momentum is None:
            return rate
        return optax.sgd(rate, momentum, nesterov=self.name == "nesterov")


def _checked_momentum(momentum: float) -> float:
    return checks.number("momentum", momentum, at_least=0, below=1)


def schedule_of(
    config: ScheduleConfig, problem: Problem | None, steps: int
) -> Callable[[Any], schedules.Schedule]:
    """The schedule of the flags, as a function of its first step size."""
    numbers = arguments.given(config)
    name = arguments.chosen("schedule", numbers.pop("schedule", "constant"), _FIRST)
    make, first = getattr(schedules, arguments.python_name(name)), _FIRST[name]
    parameters = inspect.signature(_KEYWORDS.get(name, make)).parameters
    taken = [key for key in parameters if hasattr(config, key)]
    arguments.refuse_unused(numbers, taken, f"--schedule {name}")
    required = [key for key in taken if parameters[key].default is inspect.Parameter.empty]
    if missing := [messages.flag(key) for key in required if key not in numbers]:
        raise InputError(f"--schedule {name} needs {', '.join(missing)}.")
    if "steps" in parameters:
        numbers["steps"] = steps
    if "exponent" in parameters:
        free = problem.problem if isinstance(problem, Projected) else problem
        if not isinstance(free, UniformlyConvex):
            raise InputError(f"--schedule {name} needs --problem uniformly-convex.")
        numbers["exponent"] = free.exponent

    def schedule(step_size: Any) -> schedules.Schedule:
        with messages.renamed(**{first: "step_size"}):
            return make(**{first: step_size}, **numbers)

    return schedule
