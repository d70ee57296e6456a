"""The recipe of ``sgdsim compare``."""

from collections.abc import Iterable
from typing import Any

import sgdsim
from sgdsim import config
from sgdsim.arena import rules, suites
from sgdsim.errors import InputError
from sgdsim.recipes import arguments
from sgdsim.recipes.problems import naming_matrices, setting_of
from sgdsim.results import Result


@naming_matrices
def compare(flags: config.CompareConfig) -> Result:
    """Compare rules on the problem of the flags, or on a suite."""
    chosen = rules_of(flags.rules, rules.RULES) if flags.rules else None
    baseline = flags.baseline and _name(flags.baseline, chosen or {})
    return sgdsim.compare(
        rules=chosen,
        **_where(flags),
        **arguments.present(horizons=flags.horizons, baseline=baseline),
        momentum=flags.momentum,
        chains=flags.chains,
        steps=flags.steps,
        tail_fraction=flags.tail_fraction,
        false_alarms=not flags.skip_false_alarms,
        seed=flags.seed,
        precision=flags.precision,
    )


def _where(flags: config.CompareConfig) -> dict[str, Any]:
    if flags.suite is None:
        setting = setting_of(flags)
        problem = setting.problem(flags.batch_size)
        return {"problem": problem, "start": setting.start, "step_size": flags.step_size}
    default = arguments.given(config.ProblemConfig())
    own = arguments.present(
        start=flags.start, step_size=flags.step_size, batch_size=flags.batch_size
    )
    own |= {k: v for k, v in arguments.given(flags.problem).items() if v != default.get(k)}
    own |= arguments.given(flags.data)
    arguments.refuse_unused(own | arguments.given(flags.projection), (), "--suite")
    return {"problem": arguments.chosen_name("suite", flags.suite, suites.SUITES)}


def rules_of(typed: tuple[str, ...], known: Iterable[str]) -> dict[str, Any]:
    """The rules by name. One from ``file.py:name`` is listed under ``name``."""
    found: dict[str, Any] = {}
    for text in typed:
        if arguments.is_file(text):
            name, wanted = text.rpartition(":")[2], "a rule's function, an optimizer or a schedule"
            rule = arguments.from_file("rules", text, wanted, _is_rule)
        else:
            name = rule = arguments.chosen_name("rules", text, known)
        if name in found:
            raise InputError(f"--rules has two named {name!r}. Drop one, or rename it in its file.")
        found[name] = rule
    return found


def _is_rule(found: Any) -> bool:
    return callable(found) or hasattr(found, "init")


def _name(typed: str, chosen: dict[str, Any]) -> str:
    """The baseline as the library knows it."""
    name = typed.rpartition(":")[2]
    return name if name in chosen else arguments.python_name(name)
