"""Runs that several figures on Pflug's statistic share."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import optax

from sgdsim import diagnostics, theory
from sgdsim.claims.matrices import STANDARD
from sgdsim.figures import settings
from sgdsim.figures.lab import Lab
from sgdsim.results import Estimate, Restart, Simulation, estimates
from sgdsim.studies.restart import restart
from sgdsim.studies.simulate import simulate

CUT = 4
"""What a cut divides the step size by."""

_FEWEST_CHAINS, _MOST_CHAINS = 1024, 2**16


def after_cut(lab: Lab, step_size: float, steps: int) -> Restart:
    """S_n after a cut to ``step_size``, on samples of its own and at about equal cost."""
    chains = min(max(2**27 // steps, _FEWEST_CHAINS), _MOST_CHAINS) * lab.size(1, 8)
    # Powers of two, so that few kernels serve all runs.
    sizes = {"steps": steps, "chains": 1 << (chains.bit_length() - 1)}
    stream = zlib.crc32(f"{step_size} {steps}".encode())
    return lab.run(restart, settings.PLANE, step_size, CUT * step_size, stream=stream, **sizes)


def chance(step_size: float, steps: float) -> float:
    """The exact P(S_n <= 0) after such a cut."""
    previous = CUT * step_size
    return theory.prob_nonpositive(
        *STANDARD.pair, step_size, int(steps), previous_step_size=previous
    )


def curve_of(runs: Sequence[Restart], name: str) -> Estimate:
    """One estimate of each run, as a curve."""
    return estimates.stack([run[name] for run in runs], [""] * len(runs), (len(runs),), ["run"])


def under_rule(lab: Lab, rule: Callable[..., Any], **options: Any) -> Simulation:
    """Least squares under a diagnostic that halves the step size."""
    problem, first, _ = settings.task(lab, "least_squares")
    optimizer = rule(optax.sgd(first), factor=0.5, **options)
    return lab.run(simulate, problem, optimizer, steps=10**6, chains=lab.size(64, 512), records=61)


def under_pflug(lab: Lab, burn_in: int) -> Simulation:
    """The same under Pflug's rule, run once for the figures that show it."""
    return lab.shared(_under_pflug, burn_in)


def _under_pflug(lab: Lab, burn_in: int) -> Simulation:
    return under_rule(lab, diagnostics.pflug, burn_in=burn_in)
