"""The loop of loop.cu, through CuPy. Without an NVIDIA card it runs as C++, on one core."""

import ctypes
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cases import answers

SOURCE = Path(__file__).with_name("loop.cu")


@functools.cache
def on_card(*macros):
    import cupy

    kernel = cupy.RawKernel(SOURCE.read_text(), "run", options=(*macros, "--use_fast_math"))

    def run(numbers, step_size, chains, *rest):
        found, threads = cupy.empty((int(chains), 3)), 32 if chains < 2**15 else 128
        given = found, cupy.asarray(numbers), step_size, chains, *rest
        kernel((-(-int(chains) // threads),), (threads,), given)
        return found.get()

    return run


@functools.cache
def on_host(*macros):
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/loop.so"
        command = ["c++", "-O2", "-shared", "-fPIC", *macros, "-o", library, "-x", "c++", SOURCE]
        subprocess.run(command, check=True)
        function = ctypes.CDLL(library).run

    def run(numbers, step_size, chains, *rest):
        found = np.empty((chains, 3))
        function(
            found.ctypes, numbers.ctypes, ctypes.c_float(step_size), int(chains), *map(int, rest)
        )
        return found

    return run


def prepare(case):
    compiled = on_card if shutil.which("nvidia-smi") else on_host
    kernel = compiled(f"-DDIM={case.dim}", f"-DQUADRATIC={int(case.problem == 'quadratic')}")
    numbers = np.float32([case.curvatures, np.sqrt(case.curvatures), case.start_spread])
    sizes = np.int32([case.chains, max(case.burn_in, 1), case.steps])
    return lambda seed: answers(
        *kernel(numbers, np.float32(case.step_size), *sizes, np.uint32(seed)).T
    )
