"""Every claim holds on the real engine, and claims fail on a broken one."""

import functools
import json

import pytest

from sgdsim import claims
from sgdsim.claims.rows import MARGIN
from sgdsim.engine import compiled, methods
from sgdsim.noise import Block

each_claim = pytest.mark.parametrize("name", claims.CLAIMS)


@functools.cache
def verdict_of(name):
    return claims.verify(name, progress=False)[0]


@each_claim
def test_claim_passes_with_its_controls_far_away(name):
    verdict = verdict_of(name)
    assert verdict.passed and verdict.control_rejected, verdict
    assert all(row.miss >= MARGIN for row in verdict.rows if row.control), verdict


@each_claim
def test_verdict_fits_a_terminal_and_strict_json(name):
    verdict = verdict_of(name)
    assert max(map(len, repr(verdict).splitlines())) <= 104
    assert verdict.statement == claims.CLAIMS[name].statement != name
    read = json.loads(json.dumps(verdict.to_dict(), allow_nan=False))
    assert (read["name"], read["passed"], read["control_rejected"]) == (name, True, True)
    assert len(read["rows"]) == len(verdict.rows)


def test_pflug_mean_shows_both_estimators():
    raw, reduced = (row for row in verdict_of("pflug-mean").rows if not row.control)
    assert raw.predicted == reduced.predicted
    assert raw.stderr > 2 * reduced.stderr > 0


@pytest.mark.parametrize("name", [k for k, entry in claims.CLAIMS.items() if entry.kind == "bound"])
def test_a_bound_reports_its_largest_ratio(name):
    assert any("largest ratio" in row.label for row in verdict_of(name).rows if not row.control)


def test_variance_reduction_orders_the_estimators():
    raw, *cheap, conditional, bregman, controlled = (
        row.stderr for row in verdict_of("pflug-estimators").rows if not row.control
    )
    assert raw > 3 * max(cheap) and min(cheap) > 2 * max(conditional, bregman) > 6 * controlled


def test_coin_toss_simulates_every_exponent():
    rows = verdict_of("coin-toss").rows
    simulated = {row.label.split(",")[0] for row in rows if row.stderr and not row.control}
    assert simulated == {f"alpha {alpha}" for alpha in (0, 0.5, 1, 1.5, 2, 2.5)}


def test_numbers_depend_on_the_seed_and_not_on_other_claims():
    names = ["restart-variance", "distance-mean"]
    assert claims.verify(names)[1].rows == verdict_of(names[1]).rows
    assert claims.verify(names[1], seed=1)[0].rows != verdict_of(names[1]).rows


@pytest.mark.parametrize(
    "name",
    [
        "pflug-mean",
        "stationary-covariance",
        "pflug-variance",
        "distance-mean",
        "pflug-estimators",
        "logistic-pflug-mean",
        "pflug-remainder",
        "least-squares-stationary",
    ],
)
def test_a_step_five_percent_too_long_fails(name, monkeypatch):
    sgd = methods.sgd
    monkeypatch.setattr(methods, "sgd", lambda size, *rest: sgd(1.05 * size, *rest))
    assert not claims.verify(name)[0].passed


@pytest.fixture
def fresh_kernels():
    def clear():
        compiled.outline_of.cache_clear()
        compiled.compiled.cache_clear()

    clear()
    yield
    clear()


def test_noise_reused_between_steps_fails(fresh_kernels, monkeypatch):
    at = Block.at
    monkeypatch.setattr(Block, "at", lambda block, offset: at(block, offset & ~1))
    verdicts = claims.verify(["pflug-mean", "restart-mean", "sign-probability", "coin-toss"])
    assert not any(verdict.passed for verdict in verdicts)
