"""Claims on the two restart algorithms, run whole: Pflug's rule and the distance rule."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from sgdsim import diagnostics
from sgdsim.arena import cuts
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.rows import equal, strict, wrong
from sgdsim.diagnostics import Rule, Step
from sgdsim.engine.methods import Optax
from sgdsim.problems import LeastSquares, Quadratic
from sgdsim.pytree import Tree
from sgdsim.results import estimates

_FACTOR = 0.5


@claim("limit")
def pflug_cuts_too_often(trial: Trial) -> Evidence:
    """For a small step size, Pflug's running sum is a random walk with no drift, and the rule cuts
    the first time that it is negative after the burn-in `n_b`. So a chain is still uncut at step
    `n` with probability `arcsin(sqrt(n_b / n)) / pi`, however far it is from having mixed.
    """
    problem, step_size, burn_in, stops = Quadratic(*STANDARD.pair), 1e-5, 100, (400, 1600)
    rule = Optax(_pflug, {"step_size": step_size, "burn_in": burn_in})
    counts = trial.run(cuts.counts, problem, [rule], problem.start, stops, chains=2**16)[0]
    for steps, count in zip(stops, counts, strict=True):
        uncut = estimates.proportion(count == 0)
        law = math.asin(math.sqrt(burn_in / steps)) / math.pi
        yield equal(f"P(no cut by step {steps:,})", uncut, law, within=0.15 * law)
    yield wrong(equal("one toss of a coin", uncut, 0.5))
    yield wrong(equal("it waits for the chain to mix", uncut, 1))
    mixing_time = problem.stationary_law(step_size).mixing_time
    yield (
        f"gamma = {step_size}, n_b = {burn_in}, and the mixing time is {mixing_time:,.0f} steps. "
        "The law is for continuous time, so 15% is allowed."
    )


@claim("rate")
def distance_tracks_oracle(trial: Trial) -> Evidence:
    """After `N` steps the distance rule has a step size within a factor ten of the oracle's scale
    `1 / (mu N)`, in geometric mean. Pflug's rule collapses far below it, and so does the distance
    rule if its clock restarts at each cut.
    """
    curvatures, steps = 1 / np.arange(1, 21), 100_000
    problem = LeastSquares(curvatures)
    first = {"step_size": problem.suggested_step_size}
    rules = {
        "log10(gamma mu N), distance rule": Optax(_distance, first),
        "its clock restarts at each cut": Optax(_distance_by_stage, first),
        "Pflug, n_b = 100": Optax(_pflug, first | {"burn_in": 100}),
        "Pflug, n_b = 1,000": Optax(_pflug, first | {"burn_in": 1000}),
    }
    counts = trial.run(cuts.counts, problem, [*rules.values()], np.ones(20), [steps], chains=192)
    # From the count of cuts, since a collapsed step size may underflow.
    uncut = math.log10(first["step_size"] * curvatures.min() * steps)
    logs = map(estimates.mean, uncut + counts[:, 0] * math.log10(_FACTOR))
    check, *controls = (equal(*row, 0, within=1) for row in zip(rules, logs, strict=True))
    yield strict(check)
    yield from map(wrong, controls)
    yield (
        f"Least squares with H = diag(1, 1/2, ..., 1/20) and N = {steps:,}. Each cut halves the "
        "step size, from 1 / (2 Tr H). The distance rule is a heuristic: no theorem backs it."
    )


def _pflug(step_size: float, burn_in: int) -> optax.GradientTransformation:
    return diagnostics.pflug(optax.sgd(step_size), burn_in=burn_in, factor=_FACTOR)


def _distance(step_size: float) -> optax.GradientTransformation:
    return diagnostics.distance(optax.sgd(step_size), factor=_FACTOR)


def _distance_by_stage(step_size: float) -> optax.GradientTransformation:
    """The distance rule at its defaults, but with its steps 8, 12, 18, ... counted from the cut."""

    def start(params: Tree) -> Tree:
        return params, 1.5**5, math.nan, 1.0

    def test(memory: Sequence[Tree], step: Step) -> tuple[Array, Array, Tree]:
        origin, due_at, distance, measured_at = memory
        age, now = step.age.astype(distance.dtype), diagnostics.squared_distance(step.after, origin)
        due, old = age >= due_at, (due_at, distance, measured_at)
        slope = jnp.where(due, jnp.log(now / distance) / jnp.log(age / measured_at), jnp.nan)
        kept = (jnp.where(due, *pair) for pair in zip((1.5 * due_at, now, age), old, strict=True))
        return slope, slope < 0.6, (origin, *kept)

    rule = Rule(start=start, test=test, action=diagnostics.cut_by(_FACTOR))
    return diagnostics.wrap(optax.sgd(step_size), rule)
