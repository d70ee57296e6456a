import re

import numpy as np
import pytest
import xarray

import sgdsim
from sgdsim import InputError, folders, jobs
from sgdsim.jobs.job import read


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stepsize": 1}, "no key 'stepsize'. The nearest is 'step_size'"),
        ({"grid": {"nois": ["laplace"]}}, "no key 'nois'. The nearest is 'noise'"),
        ({"step-size": 1}, "step_size is given twice"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"steps": "many"}, "steps must be a whole number"),
        ({"chains": True}, "chains must be a whole number"),
        ({"chains": 0}, "chains must be at least 1"),
        ({"step_size": [0.1, 0.2]}, "put the key under [grid]"),
        ({"hessian": [1, "a"]}, "hessian must be numbers"),
        ({"hessian": [[1, 2], [3]]}, "hessian: the rows"),
        ({"momentum": 1}, "job.toml: momentum must be at least 0 and below 1"),
        ({"noise": "laplce"}, "Did you mean 'laplace'"),
        ({"ridge": 1}, "problem quadratic does not use ridge"),
        ({"device": "cuda"}, "device must be one of"),
        ({"out": "a.nc"}, "out has no place in a job"),
        ({"grid": {"seed": 1}}, "seed is under [grid], so it must be a list"),
        ({"grid": {"seed": [1, 1]}}, "seed has a value twice"),
        ({"grid": {"step_size": [0.1, 9]}}, "cell 2 (step_size = 9.0): step_size"),
        ({"grid": {"seed": [*range(101)], "steps": [*range(1, 101)]}}, "at most 10,000"),
    ],
)
def test_a_bad_key_is_refused_before_any_work(job, work, out, changes, message):
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        jobs.run(job(**changes), out)
    assert "--" not in str(refusal.value)
    assert (work.steps, out.exists()) == (0, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps = 1", "needs a line such as command"),
        ('command = "swep"', "Did you mean 'sweep'"),
        ("command = sweep", "is not TOML.*line 1"),
        ('command = "sweep"\n[problem]\ndim = 2', "problem is a table"),
        ('command = "sweep"\nseed = 1\n[grid]\nseed = [1]', "both alone and under"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "job.toml")


def test_values_are_typed_as_toml_spells_them(job):
    settings = read(
        job("sweep", steps=1e6, momentum=0, label=3, header=True, start=[1, 2.5])
    ).settings
    found = [settings[key] for key in ("steps", "momentum", "label", "header", "start")]
    assert repr(found) == "[1000000, (0.0,), '3', 'true', '1,2.5']"


def test_paths_are_relative_to_the_file_and_their_contents_count(job, work, same, out, monkeypatch):
    inline = jobs.run(job(), out.with_name("inline"))
    path = job(hessian="my matrix.csv")
    path.with_name("my matrix.csv").write_text("1,0.3\n0.3,0.5")
    monkeypatch.chdir(out.with_name("inline"))
    same(jobs.run(path, "here"), inline)
    path.with_name("my matrix.csv").write_text("1,0.3\n0.3,0.6")
    with pytest.raises(InputError, match=r"the file my matrix\.csv differs"):
        jobs.run(path, "here")


def test_a_folder_belongs_to_one_job(job, work, out):
    def contents():
        return {path: path.read_bytes() for path in out.rglob("[!.]*") if path.is_file()}

    jobs.run(job(), out)
    before = contents()
    for shard in (None, "1/2"):
        with pytest.raises(InputError, match="another job: seed is 0 there and 1 here"):
            jobs.run(job(seed=1), out, shard=shard)
        with folders.locked(out), pytest.raises(InputError, match="Another run is writing"):
            jobs.run(job(), out, shard=shard)
    assert contents() == before
    (out / "job.json").unlink()
    with pytest.raises(InputError, match=r"is there, but no job\.json"):
        jobs.run(job(), out)


def test_a_grid_opens_in_plain_xarray(job, work, out):
    grid = {"step_size": [0.1, 0.05], "steps": [100, 300]}
    result = jobs.run(job("simulate", grid), out)
    stored, cell = xarray.load_dataset(out / "result.nc"), sgdsim.load(out / "cells" / "3.nc")
    curve = stored["excess_risk"].sel(step_size=0.05, steps=100).dropna("step")
    np.testing.assert_array_equal(curve, cell["excess_risk"].value)
    np.testing.assert_array_equal(curve["step"], cell.steps)
    assert stored.attrs["format_version"] == 1
    assert result.table().rows[2][:3] == ["0.05", "100", cell.table().rows[-1][1]]
    (attempt,) = cell.settings["job"]["attempts"]
    assert "cpu" in attempt["devices"] and "jax" in attempt["versions"] and attempt["seconds"] > 0


def test_a_cell_that_meets_a_limit_does_not_hold_up_the_others(job, work, out):
    path = job(statistics="excess-risk", grid={"relative_error": [1e-9, 0.5]})
    with pytest.raises(InputError, match=r"cell 1 \(relative_error = 1e-09\).*others are saved"):
        jobs.run(path, out)
    assert np.isfinite(sgdsim.load(out)["excess_risk"].value).tolist() == [False, True]
