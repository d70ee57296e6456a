"""Take each cell as far as its first step, so that a bad value is refused before any work."""

import contextlib
from collections.abc import Iterable
from typing import Any, NoReturn

from sgdsim.engine import stopping
from sgdsim.engine.placement import Placement
from sgdsim.jobs.job import Job
from sgdsim.jobs.shares import Task


class _Ready(BaseException):
    """A study has accepted its settings, and is about to run."""


def check(job: Job, tasks: Iterable[Task], devices: tuple[Any, ...]) -> None:
    """Raise the error of the first task that could not start."""

    def halt(*_: Any) -> NoReturn:
        raise _Ready

    for task in tasks:
        stopping.check()
        with contextlib.suppress(_Ready):
            job.result(task.cell, len(task.chains), Placement(devices, drive=halt, watch=halt))
