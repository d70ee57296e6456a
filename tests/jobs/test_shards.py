import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgdsim import InputError, folders, jobs
from sgdsim.jobs.shares import Task, divided


@given(st.lists(st.tuples(st.integers(1, 20), st.booleans())), st.integers(1, 5), st.integers(1, 3))
def test_shards_and_their_processes_run_each_chain_once(cells, shards, processes):
    tasks = [Task(i, range(size), divisible=can) for i, (size, can) in enumerate(cells)]
    shares = [
        task
        for shard in range(shards)
        for process in range(processes)
        for task in divided(divided(tasks, shard, shards), process, processes)
    ]
    everything = [(task.cell, chain) for task in tasks for chain in task.chains]
    assert sorted((task.cell, chain) for task in shares for chain in task.chains) == everything
    assert all(task.whole == (task.chains == tasks[task.cell].chains) for task in shares)
    assert all(task.whole for task in shares if not task.divisible)


def test_a_grid_merges_from_separate_folders_and_can_then_grow(job, work, same, tmp_path):
    grid, parts = {"seed": [1, 2, 3]}, [tmp_path / "a", tmp_path / "b"]
    for number, part in enumerate(parts, 1):
        jobs.run(job(grid=grid), part, shard=f"{number}/2")
    same(jobs.merge(parts, tmp_path / "out"), jobs.run(job(grid=grid), tmp_path / "whole"), 1e-5)
    for part in parts:
        shutil.rmtree(part)
    assert work.during(jobs.run, job(grid=grid, chains=12), tmp_path / "out")[1] == 3 * 301


def test_merge_names_the_shard_at_fault(job, work, out):
    def refusal(*paths):
        with pytest.raises(InputError) as error:
            jobs.merge(paths, out.with_name("merged"))
        return str(error.value)

    jobs.run(job(), out, shard="1/3")
    assert "shard-2-of-3, shard-3-of-3 are missing" in refusal(out)
    jobs.run(job(), out, shard="3/3")
    jobs.run(job(seed=5), out.with_name("other"), shard="2/3")
    assert "other/shard-2-of-3 is a shard of another job" in refusal(out.with_name("other"), out)
    work.stop(100, jobs.run, job(), out, shard="2/3")
    assert "shard-2-of-3 is not finished" in refusal(out)
    jobs.run(job(), out, shard="2/3")
    assert "shard-3-of-3 is repeated" in refusal(out, out / "shard-3-of-3")
    assert "holds no shard" in refusal(out, out.parent)
    assert not out.with_name("merged").exists()
    next(out.glob("shard-3-of-3/work/1/done-*")).write_text("damaged")
    assert "chains 7 to 10 are missing or damaged" in refusal(out)
    jobs.run(job(), out, shard="3/3")
    assert jobs.merge(out).settings["chains"] == 11


def test_shards_share_a_folder_but_none_runs_twice_at_once(job, work, out):
    jobs.run(job(), out, shard="1/2")
    with folders.locked(out / "shard-1-of-2"):
        jobs.run(job(), out, shard="2/2")
        for shard in ("1/2", None):
            with pytest.raises(InputError, match=r"Another run is writing to .*shard-1-of-2"):
                jobs.run(job(), out, shard=shard)


def test_merge_needs_the_files_that_the_shards_read(job, work, out):
    path = job(hessian="H.csv")
    path.with_name("H.csv").write_text("1,0.3\n0.3,0.5")
    jobs.run(path, out, shard="1/1")
    moved = out.with_name("moved")
    moved.mkdir()
    for name in ("job.toml", "H.csv"):
        path.with_name(name).rename(moved / name)
    with pytest.raises(InputError, match=r"H\.csv differs.*--job"):
        jobs.merge(out)
    assert jobs.merge(out, job=moved / "job.toml").settings["chains"] == 11


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "a/b"])
def test_shards_count_from_one(job, out, shard):
    with pytest.raises(InputError, match="I from 1 to N"):
        jobs.run(job(), out, shard=shard)
