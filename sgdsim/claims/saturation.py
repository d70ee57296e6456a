"""Claims on the two phases of SGD with a constant step size."""

import math

import numpy as np

from sgdsim import theory
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.restarts import restarted, started
from sgdsim.claims.rows import at_most, equal, slope, strict, wrong
from sgdsim.claims.runs import CHAINS
from sgdsim.claims.stationary_law import settled
from sgdsim.problems import Quadratic
from sgdsim.results import estimates
from sgdsim.studies.exact import exact_risk


@claim("exact")
def transient_phase(trial: Trial) -> Evidence:
    """The risk is a bias plus a variance. The bias ends up shrinking by `(1 - gamma mu)^2` a step,
    so a larger step forgets the start sooner. While it dominates, Pflug's statistic has a positive
    mean.
    """
    problem, start, steps = Quadratic(*STANDARD.pair), np.array([3.0, -2.0]), 400
    mu = np.linalg.eigvalsh(STANDARD.hessian)[0]
    for size in (0.05, 0.2):
        run = exact_risk(problem, size, steps=steps, start=start, records=[steps - 1])
        before, after = run["bias"].value
        rate = math.log(before / after)
        yield equal(f"decay of the bias, gamma = {size}", rate, -2 * math.log1p(-size * mu), 1e-9)
    yield wrong(equal("as slow as 1 / n", rate, math.log(steps / (steps - 1)), 1e-9))
    size, steps = 0.05, 40
    mean = started(trial, problem, size, steps, np.tile(start, (CHAINS, 1)))["statistic_mean"]
    exact = theory.statistic_mean(*STANDARD.pair, size, steps, start=start)
    yield equal(f"E S_{steps} from a distant start", mean, exact)
    yield wrong(at_most("negative already", mean, 0))


@claim("rate")
def stationary_scales(trial: Trial) -> Evidence:
    """At stationarity the iterates lie about `sqrt(gamma)` from the optimum, while one step moves
    them by about `gamma`. So they wander around the optimum, and do not bounce across it.
    """
    sizes = (0.1, 0.01)
    draws = [settled(trial, size, chains=4 * CHAINS).final_iterates for size in sizes]
    spread = slope(sizes, [estimates.mean(np.sum(rows**2, axis=1)) for rows in draws])
    moves = slope(sizes, [restarted(trial, 1, size, ratio=1)["distance"] for size in sizes])
    yield strict(equal("order of E |theta - theta*|^2", spread, 1, within=0.05))
    yield strict(equal("order of E |theta_1 - theta_0|^2", moves, 2, within=0.05))
    yield wrong(equal("a step as long as the spread", moves, 1, within=0.05))
