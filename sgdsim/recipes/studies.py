"""The recipes of the studies."""

import functools
from typing import Any

import sgdsim
from sgdsim import config
from sgdsim.errors import InputError
from sgdsim.recipes import optimizers
from sgdsim.recipes.arguments import present, python_name
from sgdsim.recipes.problems import Setting, naming_matrices, setting_of
from sgdsim.results import Result

_SWEPT_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


@naming_matrices
def stationary(flags: config.StationaryConfig) -> Result:
    """``sgdsim stationary``."""
    statistics = _names(flags.statistics)
    if flags.estimator != "auto" and statistics and "pflug_mean" not in statistics:
        raise InputError("--estimator is for pflug-mean; add that to --statistics.")
    return sgdsim.stationary(
        **_settled(flags, flags.momentum),
        momentum=flags.momentum,
        statistics=statistics,
        estimator=python_name(flags.estimator),
        relative_error=flags.relative_error,
    )


@naming_matrices
def restart(flags: config.RestartConfig) -> Result:
    """``sgdsim restart``."""
    return sgdsim.restart(**_settled(flags), previous_step_size=flags.previous_step_size)


@naming_matrices
def simulate(flags: config.SimulateConfig) -> Result:
    """``sgdsim simulate``."""
    setting = setting_of(flags)
    problem, name = setting.problem(flags.batch_size), flags.optimizer.optimizer
    optimizer = optimizers.own(flags.optimizer, step_size=flags.step_size, momentum=flags.momentum)
    if optimizer is None:
        family = optimizers.Family(flags.optimizer, problem, flags.steps)
        step_size, momentum = flags.step_size, family.momentum(flags.momentum)
        if step_size is None:
            step_size = optimizers.default_step_size(problem, momentum)
        # Plain SGD has exact curves, which a momentum of 0 should not hide.
        optimizer = family.schedule(step_size) if momentum == 0 else family(step_size, momentum)
        name += f" with {family.schedule(step_size)}"
        name += f", momentum {momentum:g}" if momentum else ""
    result = sgdsim.simulate(problem, optimizer, **_curve_options(flags, setting))
    result.settings["optimizer"] = result.settings["optimizer"] or name
    return result


@naming_matrices
def sweep(flags: config.SweepConfig) -> Result:
    """``sgdsim sweep``."""
    setting = setting_of(flags)
    problems = functools.cache(setting.problem)
    first = problems(min(flags.batch_size) if flags.batch_size else None)
    grids = present(step_size=flags.step_size, momentum=flags.momentum, batch_size=flags.batch_size)
    optimizer = optimizers.own(flags.optimizer, step_size=flags.step_size, momentum=flags.momentum)
    if optimizer is None:
        family = optimizer = optimizers.Family(flags.optimizer, first, flags.steps)
        momentum = max(family.momentum(given) or 0.0 for given in flags.momentum or [None])
        if flags.step_size is None:
            largest = optimizers.default_step_size(first, momentum)
            grids = {"step_size": [largest * share for share in _SWEPT_SHARES]} | grids
        if family.name == "sgd" and flags.optimizer.schedule == config.ScheduleConfig():
            optimizer = None  # the library's own knows which of its cells are unstable
    elif not grids:
        raise InputError("With an --optimizer from a file, sweep needs --batch-size values.")
    problem = (lambda batch_size: problems(batch_size)) if flags.batch_size else first
    result = sgdsim.sweep(problem, optimizer, **_curve_options(flags, setting), **grids)
    schedule = flags.optimizer.schedule
    result.settings |= {
        "optimizer": flags.optimizer.optimizer,
        "schedule": present(**vars(schedule)),
    }
    return result


def _study_options(flags: config.StudyConfig, setting: Setting) -> dict[str, Any]:
    """The keywords that every study takes."""
    shared = {name: getattr(flags, name) for name in ("chains", "steps", "seed", "precision")}
    return shared | {"start": setting.start}


def _curve_options(flags: config.CurvesConfig, setting: Setting) -> dict[str, Any]:
    """The keywords of a study that records curves."""
    averages = _names(flags.averages)
    if flags.tail_fraction is not None and "tail" not in (averages or ()):
        raise InputError("--tail-fraction needs tail among the --averages.")
    own = present(averages=averages, tail_fraction=flags.tail_fraction, records=flags.records)
    return _study_options(flags, setting) | own


def _settled(flags: config.SettledConfig, momentum: float = 0.0) -> dict[str, Any]:
    setting = setting_of(flags)
    problem, step_size = setting.problem(flags.batch_size), flags.step_size
    if step_size is None:
        step_size = optimizers.default_step_size(problem, momentum)
    own = {"problem": problem, "step_size": step_size, "burn_in": flags.burn_in}
    return _study_options(flags, setting) | own


def _names(typed: tuple[str, ...] | None) -> list[str] | None:
    return None if typed is None else [python_name(name) for name in typed]
