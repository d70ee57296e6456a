"""The step-size rules of network training, by name, with their waits scaled to the run."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from sgdsim import checks, diagnostics, schedules, tracing
from sgdsim.arena import rules as arena
from sgdsim.arena import yardsticks
from sgdsim.checks import Floats
from sgdsim.errors import InputError


class Setting(NamedTuple):
    """What a rule's function may ask for by name, beside ``inner``."""

    step_size: float
    momentum: float
    nesterov: bool
    steps: int
    epochs: int
    patience: int
    cut_factor: float
    cut_at: tuple[float, ...]


class Entrant(NamedTuple):
    """A rule that is ready to run."""

    make: Callable[[Any], optax.GradientTransformation]
    """From ``step_sizes`` to the optimizer. All schedules share one, and so one compilation."""
    step_sizes: Floats
    """Of each step, before any diagnostic scales it. NaN where an optimizer keeps its own."""

    @property
    def is_schedule(self) -> bool:
        """Whether ``step_sizes`` are all there is to it. An optimizer may scale them unseen."""
        return isinstance(self.make, _Scheduled)


@dataclasses.dataclass(frozen=True)
class _Scheduled:
    setting: Setting

    def __call__(self, step_sizes: Any) -> optax.GradientTransformation:
        return _sgd(schedules.tabulated(step_sizes), self.setting)


def default_patience(steps: int) -> int:
    """The customary 1,000 steps on a full-size run, and the same share of a shorter one."""
    return min(max(steps // 80, 5), 1000)


def _hand_set(step_size: float, steps: int, cut_factor: float, cut_at: tuple[float, ...]) -> Any:
    cuts = np.searchsorted(np.sort(np.round(np.multiply(cut_at, steps))), range(steps), "right")
    return schedules.tabulated(step_size * cut_factor**cuts)


def _distance(inner: Any, patience: int, cut_factor: float, **options: bool) -> Any:
    return diagnostics.distance(inner, patience=patience, factor=cut_factor, **options)


def _pflug(inner: Any, patience: int, cut_factor: float, **options: bool) -> Any:
    return diagnostics.pflug(inner, burn_in=10 * patience, factor=cut_factor, **options)


def _sasa_plus(inner: Any, patience: int, cut_factor: float, **options: bool) -> Any:
    waits: Any = {"min_samples": max(patience, 16), "test_every": max(patience // 10, 1)}
    return diagnostics.sasa_plus(inner, **waits, factor=cut_factor, **options)


def _plateau(inner: Any, patience: int, cut_factor: float) -> Any:
    return yardsticks.plateau(inner, factor=cut_factor, accumulation_size=max(patience // 2, 1))


def _heavy_ball(
    rule: Callable[..., Any],
    inner: Any,
    step_size: float,
    momentum: float,
    nesterov: bool,
    patience: int,
    cut_factor: float,
    **options: bool,
) -> Any:
    if nesterov:
        raise InputError("its relation holds for the heavy ball. Use SASA+ with Nesterov's method.")
    return rule(inner, step_size, momentum, test_every=patience, factor=cut_factor, **options)


_DIAGNOSTICS: dict[str, Callable[..., Any]] = {
    "distance": _distance,
    "path_ratio": diagnostics.path_ratio,
    "pflug": _pflug,
    "yaida": functools.partial(_heavy_ball, diagnostics.yaida),
    "sasa": functools.partial(_heavy_ball, diagnostics.sasa),
    "sasa_plus": _sasa_plus,
}
_SCHEDULES = "constant inverse_sqrt step_decay cosine linear_decay exponential warmup_stable_decay"

RULES: dict[str, Callable[..., Any]] = {
    "hand_set": _hand_set,
    **{name: arena.RULES[name] for name in _SCHEDULES.split()},
    **_DIAGNOSTICS,
    **{f"{k}_per_layer": functools.partial(v, per_layer=True) for k, v in _DIAGNOSTICS.items()},
    "plateau": _plateau,
}
"""The built-in rules. One that ends in "per_layer" gives each array its own step size."""

DEFAULT = "hand_set"


def entrants(rules: Mapping[str, Any], setting: Setting) -> dict[str, Entrant]:
    """The rules of `arena.named`, checked."""
    ready = {}
    for name, rule in rules.items():
        try:
            with tracing.blame("It"):
                ready[name] = _entrant(rule, setting)
        except InputError as error:
            raise type(error)(f"rules[{name!r}]: {error}") from error
    return ready


def settings_used(rule: Any) -> set[str]:
    """The fields of `Setting` that may have an effect on a rule."""
    if hasattr(rule, "update"):
        return set()
    asked = arena.asked_of(rule, ("inner", *Setting._fields))
    return {*asked, "momentum", "nesterov", *["step_size"] * ("inner" in asked)}


def _entrant(rule: Any, setting: Setting) -> Entrant:
    offered = {"inner": _sgd(setting.step_size, setting), **setting._asdict()}
    asked = arena.asked_of(rule, offered)
    made = rule(**{name: offered[name] for name in asked}) if asked else rule
    if hasattr(made, "update"):
        size = setting.step_size if "inner" in asked else np.nan
        return Entrant(lambda _: made, np.full(setting.steps, size))
    if not callable(made):
        if asked in (["steps"], ["epochs"]):
            raise InputError("it asks for the length of the run. A schedule's argument is count.")
        made = schedules.constant(checks.number("a step size", made, above=0))
    if arena.asked_of(made, ["epoch"]):
        raise InputError("a schedule is given the count of steps, and not the epoch.")
    with tracing.precise():
        sizes = checks.array("its step sizes", jax.vmap(made)(np.arange(setting.steps)))
    if sizes.ndim != 1 or sizes.min() < 0:
        raise InputError("a schedule must give one number for each step, and none below 0.")
    return Entrant(_Scheduled(setting), sizes)


def _sgd(step_size: Any, setting: Setting) -> optax.GradientTransformation:
    return optax.sgd(step_size, setting.momentum or None, setting.nesterov)
