"""sgdsim, through its public call with default settings."""

import sgdsim
from benchmarks.cases import STATISTICS, Case, serve


def problem_of(case: Case) -> sgdsim.Problem:
    if case.problem == "quadratic":
        return sgdsim.Quadratic(case.curvatures, case.curvatures)
    return sgdsim.LeastSquares(case.curvatures)


def prepare(case):
    def run(seed):
        result = sgdsim.stationary(
            problem_of(case), case.step_size, chains=case.chains, steps=case.steps, seed=seed
        )
        return [(result[name].value, result[name].stderr) for name in STATISTICS]

    return run


if __name__ == "__main__":
    serve(prepare)
