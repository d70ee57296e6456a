"""NumPy, vectorised over the chains, in float64."""

import numpy as np

from benchmarks.cases import BOWLS, answers, serve


def prepare(case):
    curvatures, lead = case.curvatures, max(case.burn_in, 1)
    root, shape = np.sqrt(curvatures), (case.chains, case.dim)

    def run(seed):
        generator = np.random.Generator(np.random.SFC64(seed))
        theta = case.start_spread * generator.standard_normal(shape) + (case.problem == "logistic")
        previous, sums = np.zeros(shape), np.zeros((3, case.chains))
        for n in range(lead + case.steps):
            gradient = root * generator.standard_normal(shape)
            if case.problem == "quadratic":
                gradient += curvatures * theta
            elif case.problem == "logistic":
                positive = generator.random(case.chains) * (1 + np.exp(-gradient.sum(1))) < 1
                predictions = np.einsum("ci,ci->c", gradient, theta)
                gradient *= (1 / (1 + np.exp(-predictions)) - positive)[:, None]
            else:
                noise = generator.standard_normal(case.chains)
                gradient *= (np.einsum("ci,ci->c", gradient, theta) - noise)[:, None]
            theta -= case.step_size * gradient
            if n >= lead:
                product = np.einsum("ci,ci->c", gradient, previous)
                sums += product, product**2, theta**2 @ curvatures / 2
            previous = gradient
        return answers(*sums[: 2 + (case.problem in BOWLS)] / case.steps)

    return run


if __name__ == "__main__":
    serve(prepare)
