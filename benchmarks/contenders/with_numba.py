"""A fastmath loop for each chain, in float64, with an SFC64 generator and a thread a core."""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

from benchmarks.cases import BOWLS, RIDGE, answers, means, rows_of, serve


@numba.njit(nogil=True, fastmath=True)
def run_chains(generator, found, curvatures, spread, step_size, lead, steps, problem):
    dim, root = len(curvatures), np.sqrt(curvatures)
    quadratic, logistic = problem == "quadratic", problem == "logistic"
    theta, previous, drawn = np.empty(dim), np.zeros(dim), np.empty(dim)
    for chain in range(len(found)):
        for i in range(dim):
            theta[i] = spread[i] * generator.standard_normal() + logistic
        products = squares = risks = 0.0
        for n in range(lead + steps):
            residual = 0.0 if quadratic or logistic else -generator.standard_normal()
            for i in range(dim):
                drawn[i] = root[i] * generator.standard_normal()
                residual += drawn[i] * theta[i]
            if logistic:
                positive = generator.random() * (1 + np.exp(-drawn.sum())) < 1
                residual = 1 / (1 + np.exp(-residual)) - positive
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
        found[chain] = products / steps, squares / steps, risks / steps


@numba.njit(nogil=True, fastmath=True)
def run_rows(generator, found, features, labels, ridge, step_size, steps):
    for chain in range(len(found)):
        theta = np.zeros(features.shape[1])
        for _ in range(steps):
            row = int(generator.random() * len(labels))
            prediction = 0.0
            for i in range(len(theta)):
                prediction += features[row, i] * theta[i]
            slope = -labels[row] / (1 + np.exp(labels[row] * prediction))
            for i in range(len(theta)):
                theta[i] -= step_size * (slope * features[row, i] + ridge * theta[i])
        found[chain] = np.sum(theta**2)


def prepare(case):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if case.problem == "covertype":
        kernel = run_rows
        settings = *rows_of("covertype"), RIDGE["covertype"], case.step_size, case.steps
    else:
        kernel, lead = run_chains, max(case.burn_in, 1)
        settings = (
            case.curvatures,
            case.start_spread,
            case.step_size,
            lead,
            case.steps,
            case.problem,
        )

    def run(seed):
        found = np.empty((case.chains, 3))

        def work(stream, share):
            kernel(np.random.Generator(np.random.SFC64(stream)), share, *settings)

        with ThreadPoolExecutor(cores) as pool:
            streams = np.random.SeedSequence(seed).spawn(cores)
            list(pool.map(work, streams, np.array_split(found, cores)))
        if kernel is run_rows:
            return means(found[:, 0])
        return answers(*found.T[: 2 + (case.problem in BOWLS)])

    return run


if __name__ == "__main__":
    serve(prepare)
