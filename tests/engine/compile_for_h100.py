"""Compile studies' `xla` kernels for four H100s that need not be there, and print what they hold.

It runs in a process of its own, since JAX looks for its CUDA plugin only once.
"""

import json
import re
import tempfile
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
from jax.experimental import topologies

import sgdsim
from sgdsim import tracing
from sgdsim.engine.kernels import compiled
from sgdsim.engine.kernels.xla.kernel import Xla

CURVATURES = 1 / np.arange(1, 21)
ROWS = np.random.default_rng(0).normal(size=(3000, 10))
SIZE = {"chains": 4096, "steps": 1}


def simulate(problem, optimizer=0.1, **options):
    return sgdsim.simulate(problem, optimizer, **SIZE, **options)


STUDIES = {
    "quadratic": lambda: sgdsim.stationary(sgdsim.Quadratic(CURVATURES, 1), 0.1, **SIZE),
    "dense": lambda: simulate(sgdsim.Quadratic(np.eye(300) + 0.001, 1), averages="tail"),
    "stored rows": lambda: simulate(sgdsim.FiniteSum(ROWS, ROWS[:, 0], sampling="reshuffle")),
    "path ratio": lambda: simulate(
        sgdsim.LeastSquares(CURVATURES), sgdsim.diagnostics.path_ratio(optax.sgd(0.1))
    ),
}


class Found(BaseException):
    """Holds the run of a study."""


def run_of(study):
    def stop(kernel):
        raise Found(kernel.run)

    try:
        with mock.patch.object(Xla, "prepare", stop):
            study()
    except Found as found:
        return found.args[0]


def contents(run, cards):
    kernel = Xla(run, cards, len(run.chains))
    with tracing.precise(), tempfile.TemporaryDirectory() as folder:
        _, advance = compiled.traced(kernel.steps, run.signature, kernel.plan, run.readings, cards)
        lowered = advance.lower()
        options = kernel.steps.options(cards[0], lowered.as_text())
        text = lowered.compile(options | {"xla_dump_to": folder}).as_text()
        (listing,) = Path(folder).glob("*advance*thunk_sequence_after_thunk_passes.txt")
        thunks = listing.read_text()
    products = [line for line in lowered.as_text().splitlines() if "dot_general" in line]
    return {
        "outermost": re.findall(r"^\d+: (\w+)", thunks, re.M),
        "kernels": len(re.findall(r"\d+: k(?:CustomKernel|Kernel|Gemm|Cublas)", thunks)),
        "collectives": re.findall(r" (all-\w+|collective-\w+|reduce-scatter)[-\w]*\(", text),
        "products": sorted({"HIGHEST" in line for line in products}),
    }


if __name__ == "__main__":
    jax.devices()
    card = Path(__file__).with_name("h100.txtpb").read_text()
    four = topologies.get_topology_desc("", "cuda", target_config=card, topology="1x1x4").devices
    found = {name: contents(run_of(study), tuple(four[:1])) for name, study in STUDIES.items()}
    found["four cards"] = contents(run_of(STUDIES["path ratio"]), tuple(four))
    print(json.dumps(found))
