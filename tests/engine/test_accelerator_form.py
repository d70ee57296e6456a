"""What the `xla` kernel becomes for an accelerator, seen without one."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sgdsim
from sgdsim import tracing
from sgdsim.engine import stepper
from sgdsim.engine.kernels import compiled
from sgdsim.engine.kernels.base import Plan
from sgdsim.engine.kernels.xla.unrolled import Unrolled

# In all, for a block of eight steps and a reading.
MOST_KERNELS = {"quadratic": 37, "dense": 50, "stored rows": 29, "path ratio": 143}


def test_a_call_on_an_h100_is_one_cuda_graph():
    plugin = Path(sys.prefix, "cuda-compiler")
    if not plugin.is_dir() and not importlib.util.find_spec("jax_cuda13_plugin"):
        pytest.skip("JAX's CUDA plugin is absent; `make test-all` installs it.")
    paths = os.pathsep.join(filter(None, [str(plugin), os.environ.get("PYTHONPATH")]))
    settings = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "0", "PYTHONPATH": paths}
    script = Path(__file__).with_name("compile_for_h100.py")
    environment = os.environ | settings | {"SGDSIM_KERNEL": "xla"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    # A loop or a branch outside the graph would wait for the host.
    assert [each["outermost"] for each in found.values()] == [["kCommandBuffer"]] * 5
    for name, most in MOST_KERNELS.items():
        assert most / 2 < found[name]["kernels"] <= 1.1 * most, name
    assert found["dense"]["products"] == [True]  # all at the highest precision
    assert found["four cards"]["collectives"] == []


def test_it_lowers_for_a_tpu_at_the_highest_precision(monkeypatch):
    made, choose = [], stepper.Stepper.choose
    monkeypatch.setattr(stepper.Stepper, "choose", lambda s, *a: (made.append(s), choose(s, *a)))
    dense = np.eye(12) + 0.01
    sgdsim.stationary(sgdsim.Quadratic(dense, dense), 0.1, steps=1, precision="float32")
    with tracing.precise():
        kernels = compiled.traced(
            Unrolled, made[0].signature, Plan(4096, 8), 1, made[0].kernel.devices
        )
        text = kernels[1].lower(lowering_platforms=("tpu",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "complex" not in text
