"""The driver: it hands tiles to the cores and advances them in short chunks."""

import bisect
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import psutil

from sgdsim import checks, noise, tracing
from sgdsim.checks import Floats
from sgdsim.engine import compiled, plan, progress
from sgdsim.engine.kernel import Tile
from sgdsim.engine.program import Program
from sgdsim.errors import InputError, LimitError
from sgdsim.pytree import Tree

MAX_CHAINS = 2**31
MAX_STEPS = 10**13

_CHUNK_SECONDS = 0.1
_FIRST_CHUNK_VALUES = 2**23


class Ensemble:
    """Independent chains of one program. Chain k depends on (seed, stream, k) alone.

    Args:
        program: What one chain does.
        chains: How many chains to run.
        seed: Any whole number from 0 up.
        stream: Tells apart runs on one seed that must be independent of each other.
        given: Arrays with a row for each chain, for ``program.begin``.
        dtype: The type of the state, to which the program's floats are cast.
        readings: How many readings one call of the kernel can take.
        label: The title of the progress bar, or None for no bar.
    """

    def __init__(
        self,
        program: Program,
        chains: int,
        seed: int,
        *,
        stream: int = 0,
        given: Tree = None,
        dtype: Any = np.float64,
        readings: int = 1,
        label: str | None = None,
    ) -> None:
        self.chains = checks.count("chains", chains, at_most=MAX_CHAINS)
        self.steps = 0
        self.dtype = np.dtype(dtype)
        self.device = plan.default_device()
        if self.device.platform == "tpu" and self.dtype == np.float64:
            raise InputError(
                "This run needs float64, which a TPU lacks. Run it on a CPU or a GPU, or pass "
                "precision='float32' if you know its scales to be safe."
            )
        self._key = noise.key_of(seed, stream)
        self._readings, self._label = readings, label
        self._program, self._given = jax.tree.map(lambda a: _cast(a, dtype), (program, given))
        self._signature = compiled.signature_of(self._program, self._given, dtype)
        with tracing.precise():
            self._outline = compiled.outline_of(self._signature)
        self.plan = plan.plan_for(self.device.platform, self.chains, self._outline.values)
        self._workers = plan.cores() if self.plan.staged else 1
        self._tiles: dict[int, Tile] = {}
        self._chunk = _FIRST_CHUNK_VALUES / (self._outline.values * max(self.plan.width, 256))

    def advance(self, stops: Sequence[int]) -> Tree:
        """Run on to each of the increasing ``stops``, and read the chains there.

        Every array of the result has the shape (stops, ..., chains).
        """
        checks.count("steps", stops[-1], at_least=self.steps, at_most=MAX_STEPS)
        self._check_memory(len(stops))
        with tracing.precise():
            kernels = compiled.compiled(self._signature, self.plan, self._readings, self.device)
            numbers = jax.device_put(jax.tree.leaves(self._program), self.device)
        readings = jax.tree.map(
            lambda leaf: np.empty((len(stops), *leaf.shape, self.chains), leaf.dtype),
            self._outline.reading,
        )
        firsts = range(0, self.chains, self.plan.width)
        queue, cancelled = iter(firsts), threading.Event()
        taken = [0] * self._workers

        def work(worker: int) -> None:
            def go_on(steps: int) -> bool:
                taken[worker] += steps
                return not cancelled.is_set()

            with tracing.precise():  # the setting does not reach a new thread by itself
                for first in queue:
                    if go_on(0):
                        self._advance_tile(kernels, numbers, first, stops, readings, go_on)

        total = max(len(firsts) * (stops[-1] - self.steps), 1)
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                futures = [pool.submit(work, n) for n in range(min(self._workers, len(firsts)))]
                progress.follow(futures, lambda: sum(taken) / total, self._label)
            finally:
                cancelled.set()
        self.steps = stops[-1]
        return readings

    def gather(self, select: Callable[[Tree], Tree]) -> list[Floats]:
        """The arrays that ``select`` takes from the state, in float64 with a row for each chain."""
        parts = [jax.tree.leaves(select(self._tiles[first].state)) for first in sorted(self._tiles)]

        def rows(*tiles: jax.Array) -> Any:
            # A number that all chains share has no axis for them.
            whole = [tile if tile.ndim else np.full(self.plan.width, tile) for tile in tiles]
            pieces = [np.moveaxis(np.asarray(tile), -1, 0) for tile in whole]
            return np.concatenate(pieces, dtype=np.float64)[: self.chains]

        return jax.tree.map(rows, *parts)

    def _advance_tile(
        self,
        kernels: tuple[Any, ...],
        numbers: list[jax.Array],
        first: int,
        stops: Sequence[int],
        readings: Tree,
        go_on: Callable[[int], bool],
    ) -> None:
        begin, advance = kernels
        tile = self._tiles.get(first) or begin(
            numbers, self._key, np.uint32(first), self._given_to(first)
        )
        outputs, width = jax.tree.leaves(readings), min(self.plan.width, self.chains - first)
        at, row = self.steps, 0
        while row < len(stops):
            # A chunk ends on a stop or on a whole block, so its length changes no bit.
            limit = (int(at + self._chunk) // self.plan.block + 1) * self.plan.block
            due = stops[row : min(bisect.bisect(stops, limit), row + self._readings)]
            ends = due or [limit]
            edges = np.array([at, *ends, *[-1] * (self._readings - len(ends))], np.int64)
            began = time.perf_counter()
            tile, taken = advance(numbers, self._key, tile, edges)
            jax.block_until_ready(tile.chains)
            if not due:
                speed = (limit - at) / (time.perf_counter() - began)
                self._chunk = min(speed * _CHUNK_SECONDS, 8 * (limit - at))
            for output, values in zip(outputs, jax.tree.leaves(taken) if due else (), strict=False):
                part = np.asarray(values)[: len(due), ..., :width]
                output[row : row + len(due), ..., first : first + width] = part
            if not go_on(ends[-1] - at):
                return
            at, row = ends[-1], row + len(due)
        self._tiles[first] = tile

    def _given_to(self, first: int) -> Tree:
        """A tile's rows of the input. The spare chains of the last tile repeat the last row."""
        rows = np.arange(first, first + self.plan.width).clip(max=self.chains - 1)
        return jax.tree.map(lambda values: np.moveaxis(values[rows], 0, -1), self._given)

    def _check_memory(self, stops: int) -> None:
        outline = self._outline
        state, reading = _bytes((outline.state, outline.totals)), _bytes(outline.reading)
        tile = self.plan.width * (
            16 * self.plan.block * outline.values + 2 * state + self._readings * reading
        )
        held = 0 if self._tiles else self.chains * state
        # Results are copied to float64, and estimates need as much again to work in.
        on_host = self.chains * (2 * state + 3 * stops * reading)
        on_device = held + tile * min(self._workers, math.ceil(self.chains / self.plan.width))
        needs = [
            ("memory", on_host + on_device * self.plan.staged, psutil.virtual_memory().available)
        ]
        if limit := (self.device.memory_stats() or {}).get("bytes_limit"):
            needs.append((f"memory on {self.device.device_kind}", on_device, limit))
        for where, needed, free in needs:
            if needed > free:
                raise LimitError(
                    f"chains is {self.chains:,}, which needs about {needed / 1e9:,.1f} GB of "
                    f"{where} where {free / 1e9:.1f} GB are free. Use fewer chains, or fewer "
                    "statistics or records, or a smaller batch."
                )


def _cast(leaf: Any, dtype: Any) -> Any:
    array = np.asarray(leaf)
    return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array


def _bytes(shapes: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
