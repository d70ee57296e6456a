"""Claims on Needell's bound, and on the oracle that restarts by it on a strongly convex f."""

import math
from typing import Any

import numpy as np

from sgdsim import schedules, theory
from sgdsim.checks import Floats
from sgdsim.claims.core import Evidence, Trial, claim
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.rows import at_most, equal, slope, within_bound, wrong
from sgdsim.claims.runs import CHAINS
from sgdsim.problems import Quadratic
from sgdsim.results import estimates
from sgdsim.studies.simulate import simulate

_START, _INITIAL, _PHASES = np.array([0.6, -0.4]), 0.1, 16
_BEST = 0.285, 0.398  # the r and p that minimise K


def _constants(hessian: Floats, noise_cov: Floats, start: Floats) -> dict[str, Any]:
    """What the oracle knows."""
    curvatures = np.linalg.eigvalsh(hessian)
    return {
        "strong_convexity": curvatures[0],
        "smoothness": curvatures[-1],
        "noise_variance": np.trace(noise_cov),
        "distance": start @ start,
    }


def _distances(step_sizes: Floats, lengths: Floats) -> Floats:
    return theory.piecewise_distance(*STANDARD.pair, step_sizes, lengths, start=_START)


@claim(
    "bound",
    note="The talk's oracle drops both factors `(1 - gamma L)`, and without them the bound is "
    "false.",
)
def needell_bound(trial: Trial) -> Evidence:
    """For `gamma < 1/L` and `c = 1 - gamma L`, `E |theta_n - theta*|^2` is at most
    `(1 - 2 gamma mu c)^n |theta_0 - theta*|^2 + gamma sigma^2 / (mu c)`.
    """
    generator, problems = np.random.default_rng(trial.seed()), 300
    steps, ratios = np.arange(1, 201), []
    for _ in range(problems):
        dim = generator.integers(1, 6)
        hessian, noise_cov = (root @ root.T for root in generator.normal(size=(2, dim, dim + 2)))
        start = generator.normal(size=dim) * 10 ** generator.uniform(-1, 1)
        known = _constants(hessian, noise_cov, start)
        size = generator.uniform(0.01, 0.99) / known["smoothness"]
        risks = theory.quadratic_recursion(hessian, noise_cov, start)
        unit = risks.curvatures / 2  # a mode's risk per unit of its squared distance
        distances = risks._replace(start=risks.start / unit, noise=risks.noise / unit)
        truths = theory.risk_curves(distances, size, steps)["last"]
        ratios.append(np.max(truths / theory.needell_bound(size, steps, **known)))
    yield within_bound(f"{problems} random quadratics", ratios, np.ones(problems))
    size, length, origin = 0.25, 4, 10.0
    [truth] = theory.piecewise_distance(1.0, 1.0, [size], [length], start=origin)
    printed = (1 - 2 * size) ** length * origin**2 + size
    yield wrong(at_most(f"c = 1, on H = C = 1, gamma = {size}", truth, printed))


@claim(
    "bound",
    note="The talk has a stray `mu` in the logarithm, which makes its bound depend on the units. "
    "It also needs `p > 0` and `0 < r < 1`, and its constant can be halved.",
)
def oracle_bound(trial: Trial) -> Evidence:
    """An oracle multiplies the step size by `r` whenever the bias in Needell's bound falls to `p`
    times the variance. After `n` steps, at a restart, `E |theta - theta*|^2` is within a bound that
    tends to `K sigma^2 / (mu^2 n)`, with `K = (1 + p) log((1 + 1/p) / r) / (2 (1 - r))`.
    """
    known = _constants(*STANDARD.pair, _START)
    unit = known["noise_variance"] / known["strong_convexity"] ** 2
    for factor, balance in (_BEST, (0.5, 1.0)):
        phases = theory.oracle_phases(_INITIAL, _PHASES, factor=factor, balance=balance, **known)
        truths = _distances(phases.step_sizes, phases.lengths)
        yield within_bound(f"p = {balance}, r = {factor}", truths, phases.bounds)
        reached = phases.bounds[-1] * phases.ends[-1] / unit
        yield equal("its constant K", reached, theory.oracle_constant(factor, balance), 1e-3)
    scaled = truths * phases.ends / unit
    yield at_most("largest n mu^2 distance / sigma^2", scaled.max(), theory.oracle_constant())
    grid = np.linspace(0.02, 0.98, 49)
    least = min(theory.oracle_constant(r, p) for r in grid for p in grid)
    yield equal("least K on a grid", least, theory.oracle_constant(*_BEST), within=1e-3)
    # (100 H, 10^4 C, gamma / 100) gives the same path and the same sigma^2 / mu^2.
    logarithm = math.log((1 + 1 / balance) / (100 * known["strong_convexity"] * factor))
    printed = (1 + balance) * logarithm / (1 - factor)
    yield wrong(at_most("the talk's K, in other units", scaled[-1], printed))
    last, schedule = 6, schedules.oracle_restarts(_INITIAL, **known)
    size = {"chains": CHAINS, "steps": int(phases.ends[last]), "records": 1}
    run = trial.run(simulate, Quadratic(*STANDARD.pair), schedule, start=_START, **size)
    distance = estimates.mean(np.sum(run.final_iterates**2, axis=1))
    yield equal(f"simulated, after {last + 1} phases", distance, truths[last])


@claim("rate")
def oracle_rate(trial: Trial) -> Evidence:
    """The oracle's phases last about `1 / gamma` steps, so its step size imitates `1 / (mu n)`, and
    `E |theta_n - theta*|^2` falls as `1/n`. Waiting `1 / gamma^2` steps, as a reliable sign of
    Pflug's statistic needs, loses that rate.
    """
    phases = theory.oracle_phases(_INITIAL, _PHASES, **_constants(*STANDARD.pair, _START))
    sizes, late = phases.step_sizes, slice(-10, None)
    yield equal("length against gamma", slope(sizes[late], phases.lengths[late]), -1, within=0.02)
    yield equal("gamma against n", slope(phases.ends[late], sizes[late]), -1, within=0.02)
    for label, lengths in (
        ("distance against n", phases.lengths),
        ("with phases of equal length", np.full(_PHASES, 100)),
        ("with lengths 1 / gamma^2", np.ceil(sizes**-2)),
    ):
        order = slope(lengths.cumsum()[late], list(_distances(sizes, lengths)[late]))
        row = equal(label, order, -1, within=0.02)
        yield row if lengths is phases.lengths else wrong(row)
    yield f"Exact log-log slopes over the last 10 of {_PHASES} phases."
