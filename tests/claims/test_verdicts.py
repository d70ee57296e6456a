"""The rules that turn comparisons into a verdict."""

import json
import math

import pytest

from sgdsim import InputError, claims
from sgdsim.claims import core
from sgdsim.claims.matrices import STANDARD
from sgdsim.claims.rows import (
    Value,
    at_least,
    at_most,
    can_reject,
    equal,
    slope,
    strict,
    within_bound,
    wrong,
)

HOLDS, FAILS = equal("near", 1.0, 1.0), equal("far", 1.0, 2.0)


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(core, "CLAIMS", {})

    def verdict_on(*evidence):
        @claims.claim("exact", note="A slip.")
        def made_up(trial):
            """One is <b>
            one."""
            yield from evidence

        return claims.verify()[0]

    return verdict_on


@pytest.mark.parametrize(
    ("row", "holds"),
    [
        (equal("", Value(1.44, 0.1), 1), True),
        (equal("", Value(1.46, 0.1), 1), False),
        (equal("", Value(0.54, 0.1), 1), False),
        (equal("", Value(1.64, 0.1), 1, within=0.2), True),
        (equal("", 1.21, 1, within=0.2), False),
        (at_most("", -5.0, 1), True),
        (at_most("", Value(1.46, 0.1), 1), False),
        (at_least("", 5.0, 1), True),
        (at_least("", Value(0.54, 0.1), 1), False),
    ],
)
def test_a_row_either_holds_or_is_rejected(row, holds):
    assert row.passed is holds
    assert wrong(row).passed is not holds


def test_a_strict_check_allows_nothing_for_error_and_a_control_still_needs_its_margin():
    inside, outside = (strict(equal("", Value(x, 0.1), 1, within=0.2)) for x in (1.19, 1.21))
    assert inside.passed and not outside.passed and not wrong(outside).passed
    assert not strict(equal("", math.nan, 1, within=0.2)).passed


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("compare", [equal, at_most, at_least])
def test_unusable_numbers_neither_hold_nor_reject(bad, compare):
    for row in (compare("", bad, 1), compare("", Value(1, bad), 1), compare("", 1.0, bad)):
        assert not row.passed and not wrong(row).passed


@pytest.mark.parametrize(
    ("rows", "passed", "control_rejected"),
    [
        ([HOLDS, wrong(FAILS)], True, True),
        ([HOLDS, FAILS, wrong(FAILS)], False, True),
        ([HOLDS, wrong(FAILS), wrong(HOLDS)], False, False),
        ([HOLDS], False, False),
        ([wrong(FAILS)], False, True),
    ],
)
def test_passing_needs_a_check_and_a_rejected_control(judge, rows, passed, control_rejected):
    verdict = judge(*rows)
    assert (verdict.passed, verdict.control_rejected) == (passed, control_rejected)


def test_a_failed_verdict_prints_and_serialises(judge):
    verdict = judge(equal("lost", Value(math.nan, math.nan), 1), wrong(HOLDS), "A remark.")
    assert (verdict.name, verdict.statement) == ("made-up", "One is <b> one.")
    for text in ("FAILED", "FAILS", "NOT REJECTED", "A remark.", "Note: A slip."):
        assert text in repr(verdict)
    assert "&lt;b&gt;" in verdict._repr_html_()
    assert json.loads(json.dumps(verdict.to_dict(), allow_nan=False))["rows"][0]["estimate"] is None


def test_a_name_cannot_be_taken_twice(judge):
    judge(HOLDS)
    with pytest.raises(InputError, match="already a claim named 'made-up'"):
        judge(HOLDS)


def test_slope_carries_the_errors_of_its_points():
    found = slope([1, math.e], [Value(2, 0.06), Value(2 * math.e**3, 0.08 * math.e**3)])
    assert found == pytest.approx((3, 0.05))
    assert not equal("", slope([1, 2], [1.0, -1.0]), 0, within=100).passed


def test_a_bound_reports_its_largest_ratio_unless_another_point_fails():
    row = within_bound("", [Value(1, 0.1), Value(3, 0.4)], [10, 4])
    assert (row.estimate, row.stderr, row.passed) == (0.75, 0.1, True)
    assert not within_bound("", [Value(2, 1), Value(1.1, 0.01)], [1, 1]).passed
    lost = within_bound("", [5.0, math.nan, 5.0], [1, 1, 1])
    assert not lost.passed and not wrong(lost).passed


def test_controls_are_chosen_without_the_estimate():
    for estimate in (0.0, 50.0):
        control = wrong(equal("", Value(estimate, 1), 0))
        assert can_reject(control, truth=14) and not can_reject(control, truth=13)


def test_seeds_differ_between_calls_claims_and_users_seeds():
    trials = [core.Trial(name, seed, STANDARD, False) for name in "ab" for seed in (0, 1)]
    assert len({trial.seed() for trial in trials for _ in range(3)}) == 12


def test_a_claim_without_a_control_says_what_it_lacks(judge):
    text = repr(judge(HOLDS))
    assert "its checks hold, but it has no control" in text and "FAILED" not in text


@pytest.mark.parametrize("compare", [equal, at_most, at_least])
def test_a_row_refuses_a_curve(compare):
    for measured, predicted in ((Value([1, 2], [1, 1]), 1), ([1, 2], 1), (1, [1, 2])):
        with pytest.raises(InputError, match=r"has the shape \(2,\). Take one point"):
            compare("", measured, predicted)
