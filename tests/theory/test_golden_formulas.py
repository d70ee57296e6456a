"""Values that were computed independently, each by two routes."""

import json
from pathlib import Path

import numpy as np
import pytest

from sgdsim import theory

CASES = json.loads((Path(__file__).parents[1] / "golden.json").read_text())["cases"]
FORMULAS = {
    "cov": theory.stationary_covariance,
    "pflug_mean": theory.pflug_mean,
    "pflug_var": theory.pflug_variance,
    "longrun_var": theory.pflug_long_run_variance,
    "sn_mean": theory.statistic_mean,
    "sn_var": theory.statistic_variance,
    "prob_nonpositive": theory.prob_nonpositive,
    "distance": theory.distance,
}


def cases(*prefixes):
    chosen = [case for case in CASES if case["name"].startswith(prefixes)]
    assert chosen
    return pytest.mark.parametrize(
        ("given", "wanted"),
        [pytest.param(case["inputs"], case["outputs"], id=case["name"]) for case in chosen],
    )


def check(wanted, *arguments, **options):
    for name, value in wanted.items():
        np.testing.assert_allclose(FORMULAS[name](*arguments, **options), value, rtol=1e-9)


@cases("quadratic_stationary")
def test_stationary(given, wanted):
    check(wanted, given["H"], given["C"], given["gamma"])


@cases("heavy_ball")
def test_momentum(given, wanted):
    check(wanted, given["H"], given["C"], given["gamma"], given["beta"])


@cases("pflug_var")
def test_kurtosis(given, wanted):
    noise = np.inner(given["B"], given["B"])
    check(wanted, given["H"], noise, given["gamma"], excess_kurtosis=given["excess_kurtosis"])


@cases("restart")
def test_restart(given, wanted):
    old = given["gamma_old"]
    check(wanted, given["H"], given["C"], given["r"] * old, given["n"], previous_step_size=old)


@cases("fixed_start")
def test_fixed_start(given, wanted):
    check(wanted, given["H"], given["C"], given["gamma"], given["n"], start=given["eta0"])


@cases("ls_stationary")
def test_least_squares(given, wanted):
    norms = given["s2"] and np.sqrt(given["s2"])
    design = {"batch_size": given["batch"], "feature_norms": norms, "momentum": given["beta"]}
    problem = given["lam"], np.sqrt(given["sigma2"]), given["gamma"]
    found = {
        "risk": theory.least_squares_risk(*problem, **design),
        "pflug_mean": theory.least_squares_pflug_mean(*problem, **design),
        "max_step": theory.least_squares_max_step_size(given["lam"], **design),
    }
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-9)
