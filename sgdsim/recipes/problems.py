"""From flags to a problem."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from sgdsim import data, problems
from sgdsim.checks import Floats
from sgdsim.config import ProblemConfig, StudyConfig
from sgdsim.errors import InputError
from sgdsim.problems import Problem
from sgdsim.problems.linear_model import LOSSES
from sgdsim.recipes import arguments, arrays, messages
from sgdsim.results import Result

Config = TypeVar("Config", bound=StudyConfig)


class _Kind(NamedTuple):
    """A built-in problem. Its flags are its arguments."""

    make: type[Problem]
    defaults: Mapping[str, str] = {}
    """For the arguments that Python requires."""
    fields: Mapping[str, str] = {}
    """For the arguments whose own names another flag has."""


_KINDS = {
    "quadratic": _Kind(problems.Quadratic, {"hessian": "harmonic", "noise_cov": "identity"}),
    "least-squares": _Kind(problems.LeastSquares, {"feature_cov": "harmonic"}),
    "logistic": _Kind(problems.Logistic, {"feature_cov": "harmonic", "optimum": "1"}),
    "svm": _Kind(problems.SVM),
    "lasso": _Kind(problems.Lasso, fields={"decay": "feature_decay", "seed": "data_seed"}),
    "uniformly-convex": _Kind(problems.UniformlyConvex),
}


class Setting(NamedTuple):
    """A problem for each batch size, and where its chains start."""

    problem: Callable[[int | None], Problem]
    start: Floats | None


def naming_matrices(recipe: Callable[[Config], Result]) -> Callable[[Config], Result]:
    """Least squares takes --hessian, but the library's errors call that matrix feature_cov."""

    @functools.wraps(recipe)
    def renaming(config: Config) -> Result:
        with messages.renamed(feature_cov="hessian" if config.problem.hessian else "feature_cov"):
            return recipe(config)

    return renaming


def setting_of(config: StudyConfig) -> Setting:
    """Read the flags of the problem, of its projection and of the start."""
    flags, region = arguments.given(config.problem), arguments.given(config.projection)
    name = flags.pop("problem")
    _check_region(region)
    points = arguments.present(start=config.start, centre=region.get("centre"))
    reading = arguments.given(config.data)
    if "data" in reading:
        if name != ProblemConfig.problem:
            raise InputError(f"--data takes the place of --problem {name}; choose a --loss.")
        free, found = _stored(reading, flags, points)
    elif reading:
        raise InputError(f"{messages.flag(next(iter(reading)))} needs --data.")
    else:
        free, found = (_own if arguments.is_file(name) else _built_in)(name, flags, points)
    region |= arguments.present(centre=found.get("centre"))

    def problem(batch_size: int | None) -> Problem:
        return problems.Projected(free(batch_size), **region) if region else free(batch_size)

    return Setting(problem, found.get("start"))


_Built = tuple[Callable[[int | None], Problem], dict[str, Floats]]


def _built_in(name: str, flags: dict[str, Any], points: dict[str, str]) -> _Built:
    name = arguments.chosen("problem", name, _KINDS)
    make, defaults, fields = _KINDS[name]
    if name == "least-squares" and "hessian" in flags:  # the two are one matrix there
        if "feature_cov" in flags:
            raise InputError("--hessian and --feature-cov are one matrix here; give only one.")
        defaults, fields = {}, {"feature_cov": "hessian"}
    parameters = inspect.signature(make).parameters
    taken = {fields.get(key, key): key for key in parameters if key not in ("start", "batch_size")}
    arguments.refuse_unused(flags, {"dim": "dim"} | taken, f"--problem {name}")

    flags = {**defaults, **flags}
    typed = {key: flags[key] for key in (*arrays.MATRICES, *arrays.VECTORS) if key in flags}
    own_dim = parameters["dim"].default if "dim" in parameters else None
    found, dim = arrays.resolve(
        typed | points, flags.get("dim"), **arguments.present(default_dim=own_dim)
    )
    flags = {k: arguments.python_name(v) if isinstance(v, str) else v for k, v in flags.items()}
    values = {taken.get(key, key): value for key, value in (flags | found | {"dim": dim}).items()}
    values = {key: value for key, value in values.items() if key in parameters}

    def problem(batch_size: int | None) -> Problem:
        with messages.renamed(**fields):
            return make(**values, **arguments.present(batch_size=batch_size))

    return problem, found


def _stored(reading: dict[str, Any], flags: dict[str, Any], points: dict[str, str]) -> _Built:
    arguments.refuse_unused(flags, ("ridge", "l1", "sampling", "data_seed"), "--data")
    loss = arguments.chosen("loss", reading.pop("loss", "logistic"), LOSSES)
    if "header" in reading:
        answer = arguments.chosen("header", reading["header"], ("true", "false", "yes", "no"))
        reading["header"] = answer in ("true", "yes")
    if "data_seed" in flags:
        if "test_fraction" not in reading:
            raise InputError("--data-seed needs --test-fraction; it shuffles that split.")
        reading["seed"] = flags.pop("data_seed")
    if "sampling" in flags:
        flags["sampling"] = arguments.python_name(flags["sampling"])
    with messages.renamed(seed="data_seed"):
        rows = data.load_data(reading.pop("data"), binary=loss != "squared", **reading)

    def problem(batch_size: int | None) -> Problem:
        options = flags | arguments.present(batch_size=batch_size, held_out=rows.held_out)
        return problems.FiniteSum(rows.features, rows.labels, loss, **options)

    return problem, arrays.resolve(points, None, default_dim=rows.features.shape[1])[0]


def _own(typed: str, flags: dict[str, Any], points: dict[str, str]) -> _Built:
    user = f"--problem {typed}"
    arguments.refuse_unused(flags, (), user)
    loaded = arguments.from_file(
        "problem", typed, "a problem such as sgdsim.Custom", lambda x: isinstance(x, Problem)
    )

    def problem(batch_size: int | None) -> Problem:
        arguments.refuse_unused(arguments.present(batch_size=batch_size), (), user)
        return loaded

    return problem, {name: arrays.read(name, text) for name, text in points.items()}


def _check_region(region: dict[str, Any]) -> None:
    if "box" in region:
        arguments.refuse_unused(region.keys() - {"box"}, (), "--box")
        if len(region["box"]) != 2:
            raise InputError(f"--box needs two numbers, such as -1,1; got {len(region['box'])}.")
    elif region and "radius" not in region:
        raise InputError("--centre needs --radius.")
