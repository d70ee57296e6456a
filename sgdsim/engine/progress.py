"""Progress on stderr: a bar at a terminal or in a notebook, plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import Any

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 30.0


def say(text: str) -> None:
    """Add a line to the log."""
    print(text, file=sys.stderr, flush=True)


def follow(
    futures: list[Future[Any]], done: Callable[[], float], label: str | None, before: float = 0.0
) -> None:
    """Wait for the futures and show the share ``done()``, unless the wait is short.

    The work has already lasted for ``before`` seconds.
    """
    ticks = _ticks(futures)
    if not any(waited > _QUIET_SECONDS for waited in ticks if label):
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(str(label), total=1.0)
            for _ in ticks:
                bar.update(task, completed=done())
        return
    due = _LOG_SECONDS
    for waited in ticks:
        if waited > due:
            console.out(f"{label}: {done():.0%} after {before + waited:.0f} s", highlight=False)
            due += _LOG_SECONDS


def _ticks(futures: list[Future[Any]]) -> Iterator[float]:
    """The seconds waited, ten times a second, until all futures end or one fails."""
    began = time.monotonic()
    while True:
        finished, running = wait(futures, timeout=0.1, return_when=FIRST_EXCEPTION)
        for future in finished:
            future.result()
        if not running:
            return
        yield time.monotonic() - began
