"""The time to Pflug's mean within 1% (half a 95% interval), at step size 0.01 and d = 2."""

import math

import sgdsim
from benchmarks.cases import Case
from benchmarks.contenders import with_jax
from benchmarks.contenders.with_sgdsim import problem_of
from benchmarks.timing import check_agreement, python, warm

CASE, ERROR = Case("quadratic", 2, step_size=0.01), 0.01


def peer(steps):
    """Idiomatic JAX with the raw statistic."""
    run = with_jax.prepare(CASE._replace(steps=steps, extra="pflug_mean"))
    seconds, [(value, stderr)] = warm(lambda: run(0), repeats=1)
    print(seconds, value, stderr)


def main():
    problem = problem_of(CASE)
    ours, result = warm(
        lambda: sgdsim.stationary(
            problem, CASE.step_size, statistics="pflug_mean", relative_error=ERROR
        ),
        repeats=10,
    )
    estimate = result["pflug_mean"]
    # The peer is told how many steps it needs, so it pays for no search.
    variance = sgdsim.theory.pflug_long_run_variance(CASE.curvatures, CASE.curvatures, 0.01)
    steps = math.ceil(variance * (1.96 / (ERROR * estimate.exact)) ** 2 / CASE.chains)
    script = f"from benchmarks.time_to_answer import peer; peer({steps})"
    theirs, value, stderr = map(float, python("-c", script).split())
    check_agreement(CASE, "jax", [(estimate.value, estimate.stderr)], [(value, stderr)])
    print("Pflug's mean within 1% at step size 0.01, d = 2, warm")
    print(f"  sgdsim         {ours:8.4f} s, to {1.96 * estimate.stderr / -estimate.exact:.2%}")
    print(f"  idiomatic JAX  {theirs:8.4f} s, to {1.96 * stderr / -estimate.exact:.2%}")
    print(f"  ratio          {theirs / ours:8,.0f}")
