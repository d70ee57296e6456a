"""Values that were computed independently, each by two routes, against the public API."""

import json
from pathlib import Path

import numpy as np
import pytest

import sgdsim
from sgdsim import schedules, theory

CASES = json.loads((Path(__file__).parent / "golden.json").read_text())["cases"]
QUADRATIC = {
    "cov": theory.stationary_covariance,
    "pflug_mean": theory.pflug_mean,
    "pflug_var": theory.pflug_variance,
    "longrun_var": theory.pflug_long_run_variance,
    "sn_mean": theory.statistic_mean,
    "sn_var": theory.statistic_variance,
    "prob_nonpositive": theory.prob_nonpositive,
    "distance": theory.distance,
}
SCHEDULES = {
    "0.3 / sqrt(t), t = 1..N": schedules.polynomial(0.3),
    "0.3 / 2^floor((t - 1) / 32), t = 1..N": schedules.step_decay(0.3, 256),
    "1 / 2^floor((t - 1) / 4096), t = 1..N": schedules.step_decay(1.0, 65_536),
}


def quadratic(*arguments, **options):
    return lambda name: QUADRATIC[name](*arguments, **options)


def stationary(H, C, gamma, **beta):
    return quadratic(H, C, gamma, *beta.values())


def kurtosis(H, B, gamma, excess_kurtosis):
    return quadratic(H, np.inner(B, B), gamma, excess_kurtosis=excess_kurtosis)


def restart(H, C, gamma_old, r, n):
    return quadratic(H, C, r * gamma_old, n, previous_step_size=gamma_old)


def fixed_start(H, C, gamma, n, eta0):
    return quadratic(H, C, gamma, n, start=eta0)


def least_squares_law(lam, s2, sigma2, gamma, batch, beta):
    design = {"batch_size": batch, "feature_norms": s2 and np.sqrt(s2), "momentum": beta}
    return {
        "risk": theory.least_squares_risk(lam, sigma2**0.5, gamma, **design),
        "pflug_mean": theory.least_squares_pflug_mean(lam, sigma2**0.5, gamma, **design),
        "max_step": theory.least_squares_max_step_size(lam, **design),
    }.__getitem__


def least_squares_run(lam, s2, sigma2, eta0, N, schedule, batch, **window):
    design = {"features": "one_hot", "feature_norms": np.sqrt(s2)} if s2 else {}
    problem = sgdsim.LeastSquares(lam, sigma2**0.5, batch_size=batch, **design)
    averages = {(0, N): "polyak", (N // 2 + 1, N + 1): "tail"}
    run = sgdsim.exact_risk(
        problem, SCHEDULES[schedule], steps=N, start=eta0, averages=averages.values()
    )
    found = {"risk_last": run["excess_risk"].value[-1]}
    if window:
        average = averages[window["average_start"], window["average_stop_exclusive"]]
        found["risk_average"] = run[f"{average}_excess_risk"].value[-1]
    return found.__getitem__


def logistic_mean(z, ridge, gamma):
    return {"pflug_mean": theory.logistic_pflug_mean(z, ridge, gamma)}.__getitem__


def logistic_expansion(z, ridge):
    found = sgdsim.asymptotics(sgdsim.FiniteSum(z, np.ones(len(z)), "logistic", ridge=ridge))
    return {"c1": found.first_order, "c2": found.second_order}.__getitem__


def oracle(H, C, eta0, gamma0, p, r, phase_lengths):
    mu, smoothness = np.linalg.eigvalsh(H)
    known = {"noise_variance": np.trace(C), "distance": np.inner(eta0, eta0)}
    known |= {"strong_convexity": mu, "smoothness": smoothness}
    phases = theory.oracle_phases(gamma0, len(phase_lengths), factor=r, balance=p, **known)
    assert phases.lengths.tolist() == phase_lengths
    found = theory.piecewise_distance(H, C, phases.step_sizes, phases.lengths, start=eta0)
    return {"distance_at_phase_ends": found}.__getitem__


def inverse_time(mu, sigma2, eta0, c, n):
    found = theory.inverse_time_distance(mu, sigma2, n, distance=eta0**2, scale=c)
    return {"distance": found}.__getitem__


def harvey(T):
    return {"f": theory.harvey_value(T)}.__getitem__


# By the start of a case's name. Each takes its inputs, and gives a look-up of outputs by name.
ROUTES = {
    ("quadratic_stationary", "heavy_ball"): stationary,
    "pflug_var": kurtosis,
    "restart": restart,
    "fixed_start": fixed_start,
    "ls_stationary": least_squares_law,
    ("ls_poly", "ls_step", "step_decay"): least_squares_run,
    "logistic_1d_gamma": logistic_mean,
    "logistic_1d_expansion": logistic_expansion,
    "oracle_strongly_convex": oracle,
    "inverse_time": inverse_time,
    "harvey": harvey,
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_golden_case(case):
    routes = [route for prefix, route in ROUTES.items() if case["name"].startswith(prefix)]
    assert len(routes) == 1, "a golden case needs exactly one entry in ROUTES"
    output = routes[0](**case["inputs"])
    assert case["outputs"]
    for name, wanted in case["outputs"].items():
        np.testing.assert_allclose(output(name), wanted, rtol=1e-9, err_msg=name)
