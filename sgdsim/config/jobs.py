"""The settings of the commands that run batch jobs and read their results."""

from dataclasses import dataclass, field
from typing import Any


def _paths(shown: str) -> Any:
    """Words that need no flag, and that are taken as they are."""
    return field(default=(), metadata={"positional": True, "paths": shown})


@dataclass(frozen=True, kw_only=True)
class HostsConfig:
    """Several processes with one output folder. Under SLURM's srun they are detected."""

    processes: int | None = None
    """How many there are."""
    process: int | None = None
    """Which one this is, from 0."""
    coordinator: str | None = None
    """The host of process 0 and a free port there, such as node1:4321."""


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings of `sgdsim.jobs.run`."""

    job: tuple[str, ...] = _paths("JOB.toml")
    """The job file. sgdsim example prints some."""
    out: str | None = None
    """The folder for the results and the checkpoints."""
    dry_run: bool = False
    """Print the cells, the memory and the time that a short trial predicts, and write nothing."""
    shard: str | None = None
    """Run only part I of N, from 1/N to N/N, for sgdsim merge."""
    device: str | None = None
    """auto, cpu, gpu or tpu, in place of the file's. A kind that is absent stops the job."""
    devices: int | None = None
    """How many devices each process uses; by default all that it sees."""
    checkpoint_seconds: float | None = None
    """The interval between checkpoints, in place of the file's; 300 by default."""
    json: bool = False
    """Print JSON in place of the table."""
    hosts: HostsConfig = field(default_factory=HostsConfig)


@dataclass(frozen=True, kw_only=True)
class MergeConfig:
    """The settings of `sgdsim.jobs.merge`."""

    folders: tuple[str, ...] = _paths("FOLDER ...")
    """Shards, or the folders that were their --out."""
    out: str | None = None
    """The folder for the result; by default the one folder given."""
    job: str | None = None
    """The job file, if the files that it names have moved since the shards ran."""
    json: bool = False
    """Print JSON in place of the table."""


@dataclass(frozen=True, kw_only=True)
class SbatchConfig:
    """The settings of `sgdsim.jobs.script`."""

    job: tuple[str, ...] = _paths("JOB.toml")
    """The job file."""
    out: str | None = None
    """The folder for the results, the checkpoints and the logs."""
    shards: int = 1
    """The tasks of the job array."""
    time: str = "04:00:00"
    """The limit, as SLURM writes it. Shortly before it, a task saves its work and is requeued."""
    nodes: int = 1
    """For each shard. Each has one process, or for chains one for each of its GPUs."""
    cpus: int = 4
    """On each node."""
    gpus: str | None = None
    """On each node, such as 4 or h100:4; by default 1 if the job file asks for a GPU."""
    memory: str | None = None
    """On each node, such as 16G."""
    partition: str | None = None
    """The queue."""
    account: str | None = None
    """The account to charge."""
    name: str | None = None
    """What squeue shows; by default the name of the job file."""


@dataclass(frozen=True, kw_only=True)
class ExampleConfig:
    """The job files that come with sgdsim."""

    name: tuple[str, ...] = _paths("[NAME]")
    """The example to print; without one, they are listed."""


@dataclass(frozen=True, kw_only=True)
class ShowConfig:
    """What to print of a saved result."""

    result: tuple[str, ...] = _paths("RESULT")
    """A .nc file, or the folder of a job."""
    json: bool = False
    """Print JSON, with all the settings, in place of the table."""
    csv: bool = False
    """Print CSV, with a row for each number, in place of the table."""


@dataclass(frozen=True, kw_only=True)
class PlotConfig:
    """Where to draw a saved result."""

    result: tuple[str, ...] = _paths("RESULT")
    """A .nc file, or the folder of a job."""
    out: str | None = None
    """The figure, such as risk.png or risk.pdf; by default a .png beside the result."""
