"""Timing a call in this process, and a contender in a process of its own."""

import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent


def warm(call, repeats=3):
    """The least wall time of ``call()`` after a first, untimed one; and its last result."""
    result, times = call(), []
    for _ in range(repeats):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


def python(*arguments):
    """What a fresh interpreter prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def contend(contender, case, repeats):
    """A contender's times for its first and its best warm call, and its answers."""
    module = f"benchmarks.contenders.with_{contender}"
    return json.loads(python("-m", module, json.dumps(case), repeats, time.time()))
