"""A fastmath loop for each chain, in float64, with an SFC64 generator and a thread a core."""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from benchmarks.cases import answers, serve


@numba.njit(nogil=True, fastmath=True)
def run_chains(generator, means, curvatures, spread, step_size, lead, steps, quadratic):
    dim, root = len(curvatures), np.sqrt(curvatures)
    theta, previous, drawn = np.empty(dim), np.zeros(dim), np.empty(dim)
    for chain in range(len(means)):
        for i in range(dim):
            theta[i] = spread[i] * generator.standard_normal()
        products = squares = risks = 0.0
        for n in range(lead + steps):
            residual = 0.0 if quadratic else -generator.standard_normal()
            for i in range(dim):
                drawn[i] = root[i] * generator.standard_normal()
                residual += drawn[i] * theta[i]
            product = risk = 0.0
            for i in range(dim):
                gradient = curvatures[i] * theta[i] + drawn[i] if quadratic else residual * drawn[i]
                product += gradient * previous[i]
                previous[i] = gradient
                theta[i] -= step_size * gradient
                risk += curvatures[i] * theta[i] ** 2
            if n >= lead:
                products += product
                squares += product**2
                risks += risk / 2
        means[chain] = products / steps, squares / steps, risks / steps


def prepare(case):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = case.curvatures, case.start_spread, case.step_size, max(case.burn_in, 1), case.steps

    def run(seed):
        means = np.empty((case.chains, 3))

        def work(stream, share):
            generator = np.random.Generator(np.random.SFC64(stream))
            run_chains(generator, share, *settings, case.problem == "quadratic")

        with ThreadPoolExecutor(cores) as pool:
            streams = np.random.SeedSequence(seed).spawn(cores)
            list(pool.map(work, streams, np.array_split(means, cores)))
        return answers(*means.T)

    return run


if __name__ == "__main__":
    serve(prepare)
