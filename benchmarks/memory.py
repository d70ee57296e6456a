"""The peak resident memory of a whole process that calls `sgdsim.stationary` at d = 20."""

import resource
import time

import sgdsim
from benchmarks.cases import Case
from benchmarks.contenders.with_sgdsim import problem_of
from benchmarks.timing import peak_bytes, python
from sgdsim.results.tables import Table

SIZES = [(4096, 10_000), (4096, 100_000), (1_000_000, 100)]


def measure(chains, steps):
    began = time.perf_counter()
    sgdsim.stationary(problem_of(Case("quadratic", 20)), 0.05, chains=chains, steps=steps)
    peak = peak_bytes(resource.getrusage(resource.RUSAGE_SELF))
    print(f"{peak / 1e6:,.0f} {time.perf_counter() - began:.1f}")


def main():
    rows = [
        [f"{chains:,}", f"{steps:,}", *python("-c", script).split()]
        for chains, steps in SIZES
        for script in [f"from benchmarks.memory import measure; measure({chains}, {steps})"]
    ]
    print(Table("Peak memory, d = 20", ["chains", "steps", "MB", "seconds"], rows).text())
