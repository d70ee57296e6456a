"""Work through a list from its front, while a second thread works from its back.

Compiling a kernel keeps only one core busy, so two claims at once overlap well. Neighbours share
kernels, which is why the two threads start far apart.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TypeVar

import jax

from sgdsim.engine import devices

T = TypeVar("T")
R = TypeVar("R")


def from_both_ends(
    work: Callable[[T, threading.Event | None], R], items: Sequence[T]
) -> Iterator[R]:
    """The results of ``work``, in order. An error is raised in its item's turn.

    On the second thread, ``work`` gets an event that is set once no result is wanted any more.
    """
    futures: list[Future[R]] = [Future() for _ in items]
    stop, device = threading.Event(), jax.config.jax_default_device  # type: ignore[attr-defined]

    def from_the_back() -> None:
        with jax.default_device(device):  # the setting does not reach a new thread by itself
            for item, future in zip(items[:0:-1], futures[::-1], strict=False):
                if stop.is_set() or not future.set_running_or_notify_cancel():
                    return
                try:
                    future.set_result(work(item, stop))
                except BaseException as error:
                    future.set_exception(error)
                    return

    try:
        if devices.cores() > 1:
            threading.Thread(target=from_the_back, name="sgdsim claims").start()
        for item, future in zip(items, futures, strict=True):
            # Cancelling succeeds only where the other thread has not begun.
            yield work(item, None) if future.cancel() else future.result()
    finally:
        stop.set()
