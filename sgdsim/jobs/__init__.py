"""Batch jobs: a study in a file, run into a folder, across stops, devices, hosts and shards."""

from sgdsim.jobs.forecast import forecast
from sgdsim.jobs.merging import merge
from sgdsim.jobs.running import run
from sgdsim.jobs.slurm import script

__all__ = ["forecast", "merge", "run", "script"]
