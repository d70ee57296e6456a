"""A user's own problem, a sweep and an exact grid, each beside what it should match or beat."""

import time

import numpy as np
import optax

import sgdsim
from benchmarks.timing import python, warm
from sgdsim.results.tables import Table

SIZES = [(2, 4096, 5000), (20, 64, 20_000), (20, 4096, 1000), (77, 1000, 1000)]


def least_squares(dim):
    """One problem twice: built in, and as a user would write it."""
    curvatures, weights = 1 / np.arange(1, dim + 1), np.ones(dim)

    def sample(draw):
        x = np.sqrt(curvatures) * draw.normal(dim)
        return x, x @ weights + draw.normal()

    def loss(theta, sample):
        x, y = sample
        return (x @ theta - y) ** 2 / 2

    def excess_risk(theta):
        return curvatures @ (theta - weights) ** 2 / 2

    own = sgdsim.Custom(loss, sample, np.zeros(dim), excess_risk=excess_risk)
    return sgdsim.LeastSquares(curvatures, optimum=weights), own


def row(dim, chains, steps):
    built_in, own = least_squares(dim)
    size, optimizer = {"chains": chains, "steps": steps, "progress": False}, optax.sgd(0.05)
    ours, expected = warm(lambda: sgdsim.simulate(built_in, optimizer, **size))
    users, found = warm(lambda: sgdsim.simulate(own, optimizer, **size))
    np.testing.assert_allclose(found["excess_risk"].value, expected["excess_risk"].value, 1e-4)
    step_sizes = np.geomspace(0.001, 0.1, 20)
    swept, grid = warm(lambda: sgdsim.sweep(built_in, step_size=step_sizes, **size), 2)
    looped, runs = warm(lambda: [sgdsim.simulate(built_in, s, **size) for s in step_sizes], 2)
    singles = [run["excess_risk"].value for run in runs]
    np.testing.assert_allclose(grid["excess_risk"].value, singles, 1e-4)
    label = f"d = {dim}, {chains:,} chains, {steps:,} steps"
    return [label, f"{ours:.3f}", f"{users / ours:.2f}", f"{looped / swept:.2f}"]


def exact_grid():
    def family(first, offset, power):
        return sgdsim.schedules.polynomial(first * (offset + 1), offset, power)

    grids = {"first": 0.5 ** np.arange(11), "offset": [0, *2.0 ** np.arange(17)]}
    for condition in (16, 32, 64, 128, 256):
        curvatures = np.array([1 - 1 / condition, 1 / condition])
        problem = sgdsim.LeastSquares(curvatures, features="one_hot")
        tuned = sgdsim.tune(
            problem, family, steps=2**16, start=curvatures**-0.5, power=[0.5, 0.75, 1], **grids
        )
        print(f"{tuned.risk * 2**16:.4g}", end=" ")


def main():
    header = ["least squares", "simulate, s", "own problem / built-in", "20 calls / sweep"]
    print(Table("Warm wall times", header, [row(*size) for size in SIZES]).text())
    began = time.perf_counter()
    ratios = python("-c", "from benchmarks.features import exact_grid; exact_grid()")
    print(
        f"\n594 schedules x 5 condition numbers x 65,536 steps, exactly, in a new process: "
        f"{time.perf_counter() - began:.1f} s\nBest risk over the minimax floor: {ratios}"
    )
