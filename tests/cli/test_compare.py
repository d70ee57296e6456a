from pathlib import Path

import numpy as np
import pytest

import sgdsim

SMALL = "--hessian 1,0.5 --start 1 --steps 300 --chains 8 --skip-false-alarms"


def test_a_rule_from_a_file_meets_the_built_in_ones(result):
    Path("mine.py").write_text("def Slow(step_size):\n    return step_size / 10\n")
    found = result(f"compare {SMALL} --rules step-decay 'mine.py:Slow' --baseline Slow")
    expected = sgdsim.compare(
        sgdsim.Quadratic([1, 0.5], 1),
        {"step_decay": "step_decay", "Slow": 0.05},
        start=1,
        steps=300,
        chains=8,
        baseline="Slow",
    )
    assert found["rule"] == ["step_decay", "Slow"]
    np.testing.assert_allclose(
        found["estimates"]["last_ratio"]["value"], expected["last_ratio"].value
    )


def test_a_suite_is_saved_and_drawn(run):
    done = run("compare --suite standard --rules constant --steps 20 --out s.nc --plot s.png")
    assert done.status == 0, done.err
    assert sgdsim.load("s.nc").title() in done.out
    assert len(sgdsim.load("s.nc").problems) == 5
    assert Path("s.png").stat().st_size


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--rules pflg", "Did you mean 'pflug'"),
        ("--rules pflug,pflug", "two named"),
        ("--rules none.py:rule", "no file none.py"),
        ("--suite standard --dim 3", "--suite does not use --dim"),
        ("--suite standard --problem svm", "--suite does not use --problem"),
        ("--suite best", "held-out"),
        ("--horizons 1e6", "--horizons"),
        ("--precision float16", "--precision"),
    ],
)
def test_refusals(refusal, flags, words):
    assert words in refusal(f"compare {flags}")
