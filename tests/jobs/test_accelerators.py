import jax
import pytest
from jax.sharding import AbstractMesh, AxisType

from sgdsim import InputError, jobs, tracing
from sgdsim.engine import compiled, plan
from sgdsim.engine.placement import Placement
from sgdsim.engine.plan import plan_for
from sgdsim.jobs.job import read


@pytest.mark.parametrize("command", ["stationary", "restart", "simulate", "sweep", "compare"])
def test_every_kernel_has_an_accelerator_form(command, job, work, same, monkeypatch):
    small, cpu, steppers = read(job(command)), tuple(jax.local_devices()[:1]), {}

    def drive(leg):
        steppers[leg.stepper.signature] = leg.stepper
        leg.run()

    wanted = small.result(small.cells[0], 11, Placement(cpu))
    monkeypatch.setattr(
        plan, "plan_for", lambda _, *sizes: plan_for("cuda", *sizes)._replace(block=4)
    )
    same(small.result(small.cells[0], 11, Placement(cpu, drive=drive)), wanted, 1e-4)
    assert steppers
    for signature, stepper in steppers.items():
        assert not stepper.plan.staged
        with tracing.precise():
            mesh = AbstractMesh((4,), (compiled.AXIS,), (AxisType.Auto,))
            for kernel in compiled.traced(signature, stepper.plan, 2, mesh):
                text = kernel.lower(lowering_platforms=("cuda", "tpu")).as_text()
                assert "all_gather" not in text and "complex<f64>" not in text


@pytest.mark.parametrize("asked", ["in the file", "by SLURM"])
def test_a_missing_gpu_stops_the_job_at_once(asked, job, out, monkeypatch):
    if jax.default_backend() == "gpu":
        pytest.skip("There is a GPU.")
    if asked == "by SLURM":
        monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(InputError, match=r"JAX finds no such device.*sgdsim\[cuda\]"):
        jobs.run(job(device="gpu" if asked == "in the file" else "auto"), out)
    assert not out.exists()
