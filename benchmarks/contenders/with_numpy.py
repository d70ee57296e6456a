"""NumPy, vectorised over the chains, in float64."""

import numpy as np

from benchmarks.cases import answers, serve


def prepare(case):
    curvatures, lead = case.curvatures, max(case.burn_in, 1)
    root, shape = np.sqrt(curvatures), (case.chains, case.dim)

    def run(seed):
        generator = np.random.Generator(np.random.SFC64(seed))
        theta = case.start_spread * generator.standard_normal(shape)
        previous, sums = np.zeros(shape), np.zeros((3, case.chains))
        for n in range(lead + case.steps):
            gradient = root * generator.standard_normal(shape)
            if case.problem == "quadratic":
                gradient += curvatures * theta
            else:
                noise = generator.standard_normal(case.chains)
                gradient *= (np.einsum("ci,ci->c", gradient, theta) - noise)[:, None]
            theta -= case.step_size * gradient
            if n >= lead:
                product = np.einsum("ci,ci->c", gradient, previous)
                sums += product, product**2, theta**2 @ curvatures / 2
            previous = gradient
        return answers(*sums / case.steps)

    return run


if __name__ == "__main__":
    serve(prepare)
