"""What takes real processes. benchmarks/jobs.py does the same at length."""

import signal
import socket
import subprocess
import sys

import pytest

import sgdsim
from sgdsim import InputError, jobs
from sgdsim.engine.hosts import Team, team_of


@pytest.fixture
def start(out):
    """Start ``sgdsim run``. Whatever is still running after the test is killed."""
    children = []

    def start(path, *flags):
        line = [sys.executable, "-m", "sgdsim", "run", str(path), f"--out={out}", *flags]
        children.append(subprocess.Popen(line, stderr=subprocess.PIPE, text=True))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.wait()
        child.stderr.close()


def log_until(child, words):
    lines = []
    for line in child.stderr:
        lines.append(line)
        if words in line:
            return "".join(lines)
    pytest.fail("".join(lines))


def pair(start, path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    return [start(path, "--processes=2", f"--process={rank}", address) for rank in (0, 1)]


def test_a_job_moves_between_devices_and_hosts_and_survives_a_death(job, start, same, out):
    path = job(chains=64, steps=1e6, checkpoint_seconds=0, precision="float64")
    child = start(path, "--devices=4")
    assert "4 x cpu (cpu:0, cpu:1, cpu:2, cpu:3)" in log_until(child, "Saved a checkpoint")
    child.send_signal(signal.SIGUSR1)
    log_until(child, "sgdsim: Stopped by SIGUSR1")
    assert child.wait() == 128 + signal.SIGUSR1

    first, second = pair(start, path)
    assert "Going on from" in log_until(first, "Saved a checkpoint")
    first.kill()
    assert "another task died" in second.communicate(timeout=120)[1]

    logs = [child.communicate(timeout=300)[1] for child in pair(start, path)]
    assert "Process 1 of 2 on" in logs[1] and "damaged" not in logs[0]
    same(sgdsim.load(out), jobs.run(path, out.with_name("one"), checkpoint_seconds=99), 1e-5)


def test_a_kill_changes_no_bit(job, start, same, out):
    path = job(chains=64, steps=1e6, checkpoint_seconds=0, precision="float64")
    child = start(path)
    log_until(child, "Saved a checkpoint")
    child.send_signal(signal.SIGSTOP)
    with pytest.raises(InputError, match="Another run is writing"):
        jobs.run(path, out)
    child.kill()
    child.wait()
    same(*(jobs.run(path, to, checkpoint_seconds=99) for to in (out, out.with_name("unbroken"))))


STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_NUM_TASKS": "3",
    "SLURM_STEP_NUM_NODES": "2",
    "SLURM_STEP_TASKS_PER_NODE": "2,1",
    "SLURM_GPUS_ON_NODE": "4",
    "CUDA_VISIBLE_DEVICES": "0,1,2,3",
}


@pytest.mark.parametrize(
    ("rank", "node", "local", "changes", "gpus"),
    [
        (1, 0, 1, {}, (1, 3)),
        (2, 1, 0, {}, (0, 1, 2, 3)),
        (2, 2, 0, {"SLURM_STEP_TASKS_PER_NODE": "1(x3)"}, (0, 1, 2, 3)),
        (1, 0, 1, {"CUDA_VISIBLE_DEVICES": "2,3"}, ()),
    ],
)
def test_under_slurm_every_gpu_is_used_once(rank, node, local, changes, gpus):
    own = {"SLURM_PROCID": str(rank), "SLURM_NODEID": str(node), "SLURM_LOCALID": str(local)}
    assert team_of(environment=STEP | own | changes) == Team(3, rank, None, gpus)


def test_one_task_keeps_all_its_gpus_and_waits_for_no_other():
    assert team_of(environment=STEP | {"SLURM_STEP_NUM_TASKS": "1"}) == Team()
    assert team_of(environment={"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}) == Team()
    assert team_of(1, environment=STEP) == Team()


@pytest.mark.parametrize("flags", [(2, None, None), (2, 2, "a:1"), (2, 0, "a"), (None, 1, "a:1")])
def test_a_team_needs_all_its_flags(flags):
    with pytest.raises(InputError, match=r"process|coordinator"):
        team_of(*flags, environment={})
