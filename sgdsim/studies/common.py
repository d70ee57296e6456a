"""What the studies share: their arguments, and the path from readings to valid estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgdsim import checks, pytree
from sgdsim.checks import Floats
from sgdsim.engine.ensemble import MAX_CHAINS, MAX_STEPS, Ensemble
from sgdsim.engine.starts import Point
from sgdsim.engine.statistics import Statistic
from sgdsim.errors import InputError, LimitError
from sgdsim.problems import Problem
from sgdsim.problems.base import Formulas
from sgdsim.pytree import Tree
from sgdsim.results import Estimate, Labelled, estimates, storage

_ORDINALS = {2: "second", 4: "fourth", 8: "eighth"}
_VAGUE = 0.3  # a standard error, as a share of a positive mean


def sizes(problem: Any, chains: Any, steps: Any, seed: Any) -> tuple[int, int, int]:
    """Check the arguments that every simulation takes."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"problem must be a problem such as sgdsim.Quadratic(H, C), got {problem!r}."
        )
    return (
        checks.count("chains", chains, at_most=MAX_CHAINS),
        checks.count("steps", steps, at_most=MAX_STEPS),
        checks.count("seed", seed, at_least=0),
    )


def dtype_of(precision: str, fits_float32: bool) -> np.dtype[Any]:
    """The type of the state."""
    if checks.choice("precision", precision, ("auto", "float32", "float64")) == "auto":
        precision = "float32" if fits_float32 else "float64"
    return np.dtype(precision)


def start_of(problem: Problem, start: ArrayLike | Tree, chains: int) -> Floats:
    """A user's start as a vector, or as a row for each chain."""
    if start is None:
        return pytree.flat(problem.start)
    given = pytree.checked("start", start)
    if isinstance(given, np.ndarray) or isinstance(problem.start, np.ndarray):
        points = checks.array("start", given)
        points = points.ravel() if points.shape == getattr(problem.start, "shape", 0) else points
    else:
        points = pytree.flat(pytree.checked("start", given, like=problem.start))
    if points.ndim < 2:
        return checks.vector("start", points, problem.dim)
    if points.shape != (chains, problem.dim):
        raise InputError(
            f"start must have shape ({problem.dim},), or ({chains}, {problem.dim}) for a row per "
            f"chain, got shape {points.shape}."
        )
    return points


def point_of(problem: Problem, points: Floats) -> tuple[Point, Floats | None]:
    """The engine's form of a vector or of a row for each chain: a start and the run's input."""
    if points.ndim == 1:
        return Point(pytree.unravel(points, problem.start)), None
    return Point(problem.start), points


def estimate_of(
    statistic: Statistic,
    values: Tree,
    has_moment: Callable[[int], bool | None],
    diverged: int = 0,
) -> Estimate:
    """A statistic's estimate from its readings at one stop."""
    with np.errstate(invalid="ignore", over="ignore"):
        per_chain = statistic.per_chain(values)
    return valid_mean(per_chain, statistic.moment, has_moment, diverged, statistic.lowest)


def valid_mean(
    per_chain: Floats,
    moment: int | None,
    has_moment: Callable[[int], bool | None],
    diverged: Any,
    lowest: float = -np.inf,
    bounded: Any = False,
) -> Estimate:
    """The mean over chains, with NaN and a reason wherever no error bar can be trusted.

    ``diverged`` counts chains. If it is an array, each entry of the leading axes is judged alone.
    Entries that are ``bounded`` have a variance, however widely their chains are spread.
    """
    estimate, separate = estimates.mean(per_chain, lowest), np.ndim(diverged)
    finite = np.isfinite(per_chain).reshape(*np.shape(diverged), -1).all(axis=-1)
    sound = finite & (diverged == 0)
    estimate = estimate.withheld(divergence(diverged, per_chain.shape[-1]), diverged > 0)
    estimate = estimate.withheld(
        "It is undefined or infinite on some chains.", ~finite & (diverged == 0)
    )
    known = None if moment is None else not moment or has_moment(moment)
    if known is not None and not known:
        return estimate.withheld(
            f"Its error bar needs the {_ORDINALS.get(moment or 0, f'{moment}th')} moment of the "
            "iterates, which is infinite for this step size and noise.",
            sound,
        )
    # A finite variance is no help if the chains that carry the mean are too rare to be drawn.
    vague = (estimate.stderr > _VAGUE * estimate.value) & (lowest == 0)
    doubtful = np.reshape(vague, (*np.shape(diverged), -1)).any(axis=-1)
    doubtful = sound & (doubtful | (known is None and ~np.asarray(bounded)))
    return estimate.withheld(
        "A few chains dominate the mean (tail index below 2), so no error bar is valid. "
        "A smaller step size or a larger batch lightens the tail.",
        doubtful.any() and doubtful & estimates.heavy_tailed(per_chain, separate),
    )


def divergence(diverged: Any, chains: int) -> str:
    """The reason for giving no estimate where chains have diverged."""
    return (
        f"{np.max(diverged):,} of {chains:,} chains diverged, and a mean over the others would "
        "mislead. Use a smaller step size."
    )


def exact_value(formulas: Formulas, name: str) -> Any:
    """A formula's value, or None where there is none or it would take too long."""
    try:
        return np.array(formulas[name](), np.float64)[()] if name in formulas else None
    except LimitError:
        return None


def axis_names(name: str, ndim: int) -> tuple[str, ...]:
    """Names for the axes of a statistic's value."""
    known = {"mean": ("coordinate",), "covariance": ("row", "column")}
    return known.get(name, tuple(f"{name}_axis_{i}" for i in range(ndim)))


def final_iterates(ensemble: Ensemble) -> Floats:
    """Each chain's iterate, of shape (chains, dim)."""
    leaves = [rows.reshape(len(rows), -1) for rows in ensemble.gather(lambda state: state.theta)]
    return leaves[0] if len(leaves) == 1 else np.hstack(leaves)


def by_chain(values: Floats) -> Labelled:
    """Per-chain numbers or vectors, for a result."""
    return Labelled(("chain", "coordinate")[: values.ndim], values)


def provenance(problem: Problem, ensemble: Ensemble, steps: int, seed: int) -> dict[str, Any]:
    """The settings that every simulated result has."""
    return {
        "problem": problem.describe(),
        "chains": ensemble.chains,
        "steps": steps,
        "seed": seed,
        "precision": ensemble.dtype.name,
        "device": ensemble.device.device_kind,
        "versions": storage.versions(),
    }
