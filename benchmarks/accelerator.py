"""On a GPU or a TPU: check results against the CPU's, try the kernel's settings, and time it.

Each timed run is sized to a second or so, and late trials are left out to end within 8 minutes.
With no accelerator it runs the accelerator's form of the kernel on the CPU, as a rehearsal.
"""

import time
from unittest import mock

import jax
import numpy as np

import sgdsim
from benchmarks.cases import Case, optimizer_of
from benchmarks.contenders import with_jax, with_sgdsim
from benchmarks.timing import warm
from sgdsim.engine import plan
from sgdsim.results.tables import Table

BUDGET_SECONDS = 400
BLOCKS = (4, 8, 16, 32)
CHECKED = [
    Case("quadratic", 20, 1000, 200, dense=True),
    Case("least squares", 7, 1000, 200, batch_size=4, rules=("path_ratio",)),
    Case("lasso", 100, 1000, 200, rules=("momentum",)),
]

_plan_for = plan.plan_for


def planned(block=None):
    """Within this block the kernel has the accelerator's form, with so many steps a turn."""

    def plan_for(platform, *sizes):
        own = _plan_for("gpu" if platform == "cpu" else platform, *sizes)
        return own._replace(block=block or own.block)

    return mock.patch.object(plan, "plan_for", plan_for)


def gap_to_cpu(case):
    """The largest difference between final iterates, over the largest of them."""

    def iterates():
        size = {"chains": case.chains, "steps": case.steps, "start": case.start}
        size["precision"] = "float32" if jax.default_backend() == "tpu" else "auto"
        optimizer = optimizer_of(case.rules[0], case)
        return sgdsim.simulate(with_sgdsim.problem_of(case), optimizer, **size).final_iterates

    with jax.default_device(jax.devices("cpu")[0]):
        expected = iterates()
    with planned():
        gap = np.abs(iterates() - expected).max() / np.abs(expected).max()
    if not gap < 1e-3:  # the noise is float32, and its logarithm is the device's own
        raise SystemExit(f"The device and the CPU differ by {gap:.1e} on {case}")
    return gap


def speed(contender, case):
    """Coordinate-steps a second, once the run is long enough to tell."""
    while True:
        run = contender.prepare(case)
        seconds, _ = warm(lambda run=run: run(0), repeats=1)
        if seconds > 1:
            return case.work / seconds
        case = case._replace(steps=int(case.steps * min(3 / seconds, 30)))


def main():
    ends, device = time.monotonic() + BUDGET_SECONDS, jax.devices()[0]
    rehearsal = device.platform == "cpu"
    print(f"Device: {device.device_kind}" + " (a rehearsal: no accelerator was found)" * rehearsal)
    print(f"Final iterates equal the CPU's to {max(map(gap_to_cpu, CHECKED)):.1e}\n")
    most, fewest = (8192, 20) if rehearsal else (1_000_000, 4000)
    timed = [Case("quadratic", 20, most, fewest), Case("quadratic", 20, 4096, fewest)]
    timed += [Case("least squares", 20, 4096, fewest, study="simulate")] * (not rehearsal)
    rows = []
    for case in timed:
        row = [str(case)]
        for block in (*BLOCKS, None):
            with planned(block):
                late = time.monotonic() > ends
                row.append(
                    "-" if late else f"{speed(with_sgdsim if block else with_jax, case):.2e}"
                )
        rows.append(row)
    header = ["", *(f"block {block}" for block in BLOCKS), "idiomatic JAX"]
    notes = [f"The default block is {_plan_for('gpu', 1, plan.Sizes(1)).block}."]
    print(Table("Coordinate-steps a second, warm", header, rows, notes).text())
