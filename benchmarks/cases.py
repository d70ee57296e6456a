"""The work that every contender does, and the timing that each runs in its own process.

A contender estimates Pflug's mean, the variance of one product and the excess risk under the
stationary law, with H = C = diag(1/k). It prints one line of JSON.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

STATISTICS = ("pflug_mean", "pflug_variance", "excess_risk")
Answers = list[tuple[float, float]]


class Case(NamedTuple):
    """A problem and the size of a run."""

    problem: str
    dim: int
    chains: int = 4096
    steps: int = 2000
    step_size: float = 0.05
    burn_in: int = 0
    """What sgdsim chose. The peers take the same; with none, they start from the exact law."""

    @property
    def curvatures(self) -> np.ndarray:
        """The diagonal of H."""
        return 1 / np.arange(1, self.dim + 1)

    @property
    def start_spread(self) -> np.ndarray:
        """The standard deviation of each coordinate at the start."""
        exact = np.sqrt(self.step_size / (2 - self.step_size * self.curvatures))
        return exact * (self.burn_in == 0)


def answers(products: np.ndarray, squares: np.ndarray, risks: np.ndarray) -> Answers:
    """Values and standard errors, from each chain's means over time."""
    products, squares, risks = (np.asarray(a, np.float64) for a in (products, squares, risks))
    per_chain = products, squares - 2 * products.mean() * products + products.mean() ** 2, risks
    return [(a.mean(), a.std(ddof=1) / math.sqrt(len(a))) for a in per_chain]


def serve(prepare: Callable[[Case], Callable[[int], Answers]]) -> None:
    """Time ``prepare(case)(seed)`` for the case on the command line."""
    case, repeats, launched = Case(*json.loads(sys.argv[1])), int(sys.argv[2]), float(sys.argv[3])
    run = prepare(case)
    found = run(0)
    first, warm = time.time() - launched, []
    for seed in range(1, repeats + 1):
        began = time.perf_counter()
        run(seed)
        warm.append(time.perf_counter() - began)
    print(json.dumps({"first": first, "warm": min(warm), "answers": found}))
