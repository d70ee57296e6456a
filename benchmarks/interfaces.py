"""Each study's first answer through each interface: a whole process, with its peak memory."""

import os
import tempfile
import time
from pathlib import Path

from benchmarks.timing import peak_bytes, usage_of
from sgdsim.results.tables import Table

# The flags of each command, and the same call in Python.
STUDIES = {
    "stationary": ({"hessian": "1,0.5", "step_size": 0.1}, "Quadratic([1, 0.5], 1), 0.1"),
    "restart": ({"hessian": "1,0.5", "step_size": 0.1}, "Quadratic([1, 0.5], 1), 0.1"),
    "simulate": ({"problem": "svm", "step_size": 0.1}, "SVM(), 0.1"),
    "sweep": ({"problem": "svm", "step_size": "0.01,0.1"}, "SVM(), step_size=[0.01, 0.1]"),
    "compare": ({"problem": "svm", "rules": "pflug,distance"}, "SVM(), ['pflug', 'distance']"),
}


def measured(*arguments, cache):
    """Seconds and megabytes."""
    began = time.perf_counter()
    usage = usage_of(*arguments, env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)})
    return f"{time.perf_counter() - began:.1f}", f"{peak_bytes(usage) / 1e6:.0f}"


def row(name, folder):
    keys, call = STUDIES[name]
    command = "-m", "sgdsim", name, *(f"--{k.replace('_', '-')}={v}" for k, v in keys.items())
    lists = {k: v.split(",") for k, v in keys.items() if k != "hessian" and "," in str(v)}
    lists |= {"step_size": [*map(float, lists["step_size"])]} if "step_size" in lists else {}
    job = folder / "job.toml"
    job.write_text("\n".join(f"{k} = {v!r}" for k, v in ({"command": name} | keys | lists).items()))
    python, _ = measured(
        "-c", f"from sgdsim import {name}, SVM, Quadratic; print({name}({call}))", cache=""
    )
    cold, peak = measured(*command, cache=folder / "cache")
    cached, _ = measured(*command, cache=folder / "cache")
    as_job, _ = measured("-m", "sgdsim", "run", job, "--out", folder / name, cache=folder / "cache")
    return [name, python, cold, cached, as_job, peak]


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, Path(folder)) for name in STUDIES]
        help_seconds, _ = measured("-m", "sgdsim", "--help", cache="")
    header = ["default sizes", "Python", "command", "command, cached", "job file, cached", "MB"]
    notes = [f"sgdsim --help takes {help_seconds} s."]
    print(Table("Seconds to the first answer, in a new process", header, rows, notes).text())
