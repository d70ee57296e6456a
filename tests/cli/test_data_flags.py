import numpy as np
import pytest

import sgdsim


@pytest.fixture(autouse=True)
def rows(tmp_path):
    random = np.random.default_rng(0)
    table = np.column_stack([random.normal(size=(60, 2)), random.integers(2, size=60)])
    np.savetxt(tmp_path / "rows.csv", table, delimiter=",")
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    "command", ["simulate --radius 1", "sweep --step-size 0.1,0.2 --loss squared --start 1"]
)
def test_a_split_gives_a_held_out_curve(result, command):
    flags = "--data rows.csv --test-fraction 0.2 --intercept --ridge 0.1 --steps 20 --chains 4"
    assert "held_out_loss" in str(result(f"{command} {flags}"))


def test_compare_reports_the_held_out_loss(result):
    flags = "--data rows.csv --test-fraction 0.2 --steps 20 --chains 4 --rules constant --radius 1"
    assert "tail_held_out_loss" in str(result(f"compare {flags}"))


def test_the_curve_is_the_mean_loss_on_the_held_out_rows(rows):
    data = sgdsim.load_data(rows, test_fraction=0.2)
    problem = sgdsim.FiniteSum(data.features, data.labels, "logistic", 0.1, held_out=data.held_out)
    run = sgdsim.simulate(problem, 0.1, steps=20, chains=4)
    features, labels = data.held_out
    expected = np.logaddexp(0, -labels * (run.final_iterates @ features.T)).mean()
    assert run["held_out_loss"].value[-1] == pytest.approx(expected)
    with pytest.raises(sgdsim.InputError, match="held_out must be labelled"):
        sgdsim.FiniteSum(data.features, data.labels, "hinge", held_out=(features, labels + 5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --intercept", "--intercept needs --data"),
        ("restart --data rows.csv --problem svm", "takes the place of --problem"),
        ("stationary --data rows.csv --hessian 1", "does not use --hessian"),
        ("compare --data rows.csv --label 1", "set --positive to one class"),
        ("compare --data rows.csv --suite standard", "does not use --data"),
        ("simulate --data rows.csv --label 9", "set --label to first"),
        ("simulate --data none.csv", "Cannot read none.csv"),
    ],
)
def test_refusals(refusal, line, message):
    assert message in refusal(line)
