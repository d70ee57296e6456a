"""Pflug's statistic and the distance moved, after a change of step size."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from sgdsim import checks
from sgdsim.engine import methods
from sgdsim.engine.chain import Chain
from sgdsim.engine.ensemble import Ensemble
from sgdsim.errors import UnstableError
from sgdsim.problems import Problem
from sgdsim.results import Restart, estimates
from sgdsim.studies import common, settling, validity
from sgdsim.studies.noise_checks import NoiseCheck
from sgdsim.studies.statistics import Distance, PflugMean


def restart(
    problem: Problem,
    step_size: float,
    previous_step_size: float | None = None,
    *,
    steps: int = 100,
    chains: int = 100_000,
    seed: int = 0,
    burn_in: int | None = None,
    start: ArrayLike | None = None,
    precision: str = "auto",
    progress: bool = True,
) -> Restart:
    """Follow SGD for n steps from the stationary law of another step size.

    S_n is the mean of the n products <g_k, g_(k+1)>. The result has its "statistic_mean" and
    "statistic_variance", "prob_nonpositive" = P(S_n <= 0), and "distance" =
    E |theta_n - theta_0|^2. Its ``.statistic`` is each chain's S_n.

    Args:
        problem: What is minimised.
        step_size: The new step size.
        previous_step_size: The step size before the restart; by default the same.
        steps: n.
        chains: How many independent chains to run.
        seed: Any whole number from 0 up.
        burn_in: Steps at the previous step size, chosen as in `stationary` by default.
        start: A point to burn in from, or a row for each chain.
        precision: Of the state. "auto" takes float32 where the problem's scales make it safe.
        progress: Whether a long run shows its progress on stderr.

    >>> import sgdsim
    >>> result = restart(sgdsim.Quadratic(1.0, 1.0), 0.05, previous_step_size=0.2, steps=1)
    >>> print(f"{result['prob_nonpositive'].exact:.4f}")
    0.4840
    """
    chains, steps, seed = common.sizes(problem, chains, steps, seed)
    step_size = checks.number("step_size", step_size, above=0)
    previous = step_size if previous_step_size is None else previous_step_size
    previous = checks.number("previous_step_size", previous, above=0)
    law = problem.stationary_law(step_size)
    try:
        old_law = problem.stationary_law(previous)
    except UnstableError as error:
        raise UnstableError(str(error).replace("step_size", "previous_step_size")) from None
    old, frame = methods.sgd(previous), problem.centred()
    centred = frame[0]
    settled = settling.settle(
        problem,
        frame,
        old_law,
        old,
        start,
        burn_in,
        chains=chains,
        seed=seed,
        precision=precision,
        progress=progress,
        saved_as=(1, 0),
    )
    dtype = common.dtype_of(precision, law.fits_float32 and old_law.fits_float32 and settled.near)
    run = functools.partial(
        Ensemble, chains=chains, seed=seed, dtype=dtype, label="restart" if progress else None
    )

    origin, given = settled.start, settled.given
    if settled.burn_in:
        before = run(Chain(centred, old, origin, {}), stream=1, given=given)
        before.advance([settled.burn_in])
        origin, given = common.point_of(centred, common.final_iterates(before))
        del before
    watched = {"statistic": PflugMean(), "distance": Distance()}
    ensemble = run(
        Chain(centred, methods.sgd(step_size), origin, watched, 1), given=given, readings=2
    )
    # n products take n + 1 gradients, while the distance is that after n steps.
    finite, values = ensemble.advance([steps, steps + 1])
    statistic, diverged = values["statistic"][1], np.sum(~finite[1])

    def by_formula(order: int) -> bool | None:
        return old_law.has_moment(order) and (law.has_moment(order) or None)

    has_moment = functools.cache(NoiseCheck(problem).moments(by_formula))
    mean = functools.partial(validity.valid_mean, has_moment=has_moment, diverged=diverged)
    with np.errstate(invalid="ignore", over="ignore"):
        squares = estimates.spread(statistic) ** 2
    failed = np.sum(~finite[1] | ~np.isfinite(statistic))
    found = {
        "prob_nonpositive": estimates.proportion(statistic <= 0).withheld(
            validity.divergence(failed, chains), failed > 0
        ),
        "statistic_mean": mean(statistic, 4),
        "statistic_variance": mean(squares, 8, lowest=0.0).withheld("", chains == 1),
        "distance": mean(values["distance"][0], 4, lowest=0.0),
    }
    formulas = problem.restart_formulas(step_size, previous, steps)
    found = {
        k: e.replace(exact=common.exact_value(formulas, k))
        for k, e in settled.vouched(found).items()
    }
    settings = common.provenance(problem, ensemble, steps, seed) | {
        "step_size": step_size,
        "previous_step_size": previous,
        **settled.settings(),
    }
    return Restart(found, {"statistic": common.by_chain(statistic)}, settings)
