"""Run the benchmarks: ``python -m benchmarks [NAME ...]``. Keep the machine otherwise idle."""

import argparse
import importlib
import platform

import jax

from sgdsim.engine import plan

DEFAULT = ("throughput", "paths", "interfaces", "scaling", "memory", "time_to_answer")
DEFAULT += ("features", "formulas", "readers")
SLOW = ("accelerator", "coverage", "held_out", "jobs", "networks")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(DEFAULT)}; or {', '.join(SLOW)}")
    names = parser.parse_args().names or DEFAULT
    if unknown := set(names) - {*DEFAULT, *SLOW}:
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    print(f"{plan.cores()} cores, Python {platform.python_version()}, jax {jax.__version__}")
    for name in names:
        print(flush=True)
        importlib.import_module(f"benchmarks.{name}").main()
