"""The commands that run batch jobs."""

import contextlib
import dataclasses
from typing import Any, TextIO

import jax

from sgdsim import checks, config, jobs
from sgdsim.cli import output
from sgdsim.cli.words import only
from sgdsim.engine import devices
from sgdsim.errors import InputError
from sgdsim.jobs.job import read


def run(flags: config.RunConfig, stdout: TextIO) -> int:
    """``sgdsim run``."""
    path = only(flags.job, "one job file")
    _start_jax(flags.device or read(path).device, flags.devices)
    where: dict[str, Any] = {"shard": flags.shard, "device": flags.device, "devices": flags.devices}
    if flags.dry_run:
        cost = jobs.forecast(path, **where)
        if flags.json:
            output.print_json(dataclasses.asdict(cost), stdout)
        else:
            print(cost, file=stdout)
        return 0
    options = where | vars(flags.hosts)
    result = jobs.run(
        path, _folder(flags.out), checkpoint_seconds=flags.checkpoint_seconds, **options
    )
    if result is not None:
        output.print_result(result, flags.json, stdout)
    return 0


def merge(flags: config.MergeConfig, stdout: TextIO) -> int:
    """``sgdsim merge``."""
    output.print_result(jobs.merge(flags.folders, flags.out, job=flags.job), flags.json, stdout)
    return 0


def sbatch(flags: config.SbatchConfig, stdout: TextIO) -> int:
    """``sgdsim sbatch``."""
    stdout.write(jobs.script(only(flags.job, "one job file"), _folder(flags.out), flags))
    return 0


def _folder(out: str | None) -> str:
    if out is None:
        raise InputError("A job needs --out, the folder for its results and its checkpoints.")
    return out


def _start_jax(device: str, count: int | None) -> None:
    """Settings of the whole process, which the library leaves alone."""
    if device == "cpu":  # so that no GPU's memory is reserved
        jax.config.update("jax_platforms", "cpu")
    if count is not None:
        count = checks.count("devices", count, at_most=devices.MAX_DEVICES)
        with contextlib.suppress(RuntimeError):  # too late, if JAX has computed anything
            jax.config.update("jax_num_cpu_devices", count)
