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


SURVEY = "Id,dose,site,kind\n" + "".join(
    f"{i},{'NA' if i == 4 else i % 5},{'abc'[i % 3]},{i % 2}\n" for i in range(1, 21)
)
READING = (
    "Label: 'kind' (+1 is 1); left out: 'Id'; encoded: 'site'; rows dropped for missing values: 1"
)


def test_a_result_names_its_columns(tmp_path):
    (path := tmp_path / "survey.csv").write_text(SURVEY)
    data = sgdsim.load_data(path, missing="drop")
    problem = sgdsim.FiniteSum(data.features, data.labels, "logistic", 0.1)
    run = sgdsim.simulate(problem, 0.1, steps=5, chains=4)
    assert run.settings["problem"]["columns"] == data.columns
    run.save(tmp_path / "run.nc")
    assert READING in str(sgdsim.load(tmp_path / "run.nc"))
    assert "left out" in run._repr_html_()


@pytest.mark.parametrize(
    "command",
    ["simulate --radius 1", "sweep --step-size 0.1,0.2", "compare --rules constant", "stationary"],
)
def test_commands_name_the_columns(result, refusal, tmp_path, command):
    (tmp_path / "survey.csv").write_text(SURVEY)
    line = f"{command} --data survey.csv --ridge 1 --steps 200 --chains 4"
    assert "--missing drop" in refusal(line)
    assert "'left_out': ['Id']" in str(result(f"{line} --missing drop"))


def test_a_grid_names_each_reading_of_its_file(tmp_path):
    (tmp_path / "survey.csv").write_text(SURVEY)
    (tmp_path / "job.toml").write_text(
        'command = "simulate"\ndata = "survey.csv"\nridge = 0.1\nsteps = 5\nchains = 4\n'
        '[grid]\nmissing = ["drop", "mean"]\n'
    )
    printed = str(sgdsim.jobs.run(tmp_path / "job.toml", tmp_path / "out"))
    assert READING in printed
    assert "filled: 'dose'" in printed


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
