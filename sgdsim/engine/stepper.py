"""A program on its devices: it takes one tile one short chunk further."""

import bisect
import math
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import psutil

from sgdsim import tracing
from sgdsim.engine import compiled, pieces, plan
from sgdsim.engine.kernel import Span, Tile
from sgdsim.engine.pieces import Piece
from sgdsim.engine.program import Program
from sgdsim.errors import LimitError
from sgdsim.pytree import Tree

_CHUNK_SECONDS = 0.1
_FIRST_CHUNK_VALUES = 2**23


class Stepper:
    """The kernels of one ensemble. ``given`` has a row for each of its ``chains``."""

    def __init__(
        self,
        program: Program,
        given: Tree,
        *,
        chains: range,
        key: Any,
        dtype: Any,
        readings: int,
        devices: tuple[Any, ...],
    ) -> None:
        self.chains, self.devices, self._key, self._readings = chains, devices, key, readings
        self._program, self._given = jax.tree.map(lambda a: _cast(a, dtype), (program, given))
        self.signature = compiled.signature_of(self._program, self._given, dtype)
        with tracing.precise():
            self.outline = compiled.outline_of(self.signature)
        self.plan_for(len(chains))
        self._chunk = _FIRST_CHUNK_VALUES / (self.outline.sizes.values * max(self.plan.width, 256))

    def plan_for(self, chains: int) -> None:
        """Choose the tiles for running so many chains."""
        each = math.ceil(chains / len(self.devices))
        self.plan = plan.plan_for(self.devices[0].platform, each, self.outline.sizes)
        self.width = self.plan.width * len(self.devices)
        self.workers = plan.cores() if self.plan.staged and len(self.devices) == 1 else 1

    def compile(self) -> None:
        """Make the kernels of the current plan ready."""
        with tracing.precise():
            self._kernels = compiled.compiled(
                self.signature, self.plan, self._readings, self.devices
            )
            self._numbers = compiled.on_each(jax.tree.leaves(self._program), self.devices)

    def advance(self, piece: Piece, stops: Sequence[int]) -> tuple[Piece, list[Any]]:
        """The piece a chunk later, and the arrays of any readings that it took on the way."""
        tile, at, block = self._tile(piece), piece.step, self.plan.block
        # A chunk ends on a stop or on a whole block, so its length changes no bit.
        limit = (int(at + self._chunk) // block + 1) * block
        due = stops[piece.read : min(bisect.bisect(stops, limit), piece.read + self._readings)]
        ends = due or [limit]
        edges = np.array([at, *ends, *[-1] * (self._readings - len(ends))], np.int64)
        began = time.perf_counter()
        tile, taken = self._kernels[1](
            self._numbers, self._key, tile, Span(edges, np.bool_(len(due)))
        )
        jax.block_until_ready(tile.chains)
        fitting = (ends[-1] - at) * min(_CHUNK_SECONDS / (time.perf_counter() - began), 8)
        # Readings take time too, so a chunk with some shows only how long one may safely be.
        self._chunk = max(self._chunk, fitting) if due else fitting
        count, leaves = len(piece.chains), jax.tree.leaves(taken) if due else ()
        readings = [np.asarray(values)[: len(due), ..., :count] for values in leaves]
        return Piece(piece.chains, ends[-1], piece.read + len(due), tile), readings

    def checked_memory(self, stops: int, begun: bool) -> tuple[int, int]:
        """The bytes needed on the host and on each accelerator. Too many are refused."""
        outline, chains, device = self.outline, len(self.chains), self.devices[0]
        state, reading = _bytes((outline.state, outline.totals)), _bytes(outline.reading)
        tile = self.width * (
            16 * self.plan.block * outline.sizes.values + 2 * state + self._readings * reading
        )
        held = 0 if begun else chains * state
        working = held + tile * min(self.workers, math.ceil(chains / self.width))
        # Results are copied to float64, and estimates need as much again to work in.
        on_host = chains * (2 * state + 3 * stops * reading) + working * self.plan.staged
        on_device = 0 if self.plan.staged else working // len(self.devices)
        needs = [("memory", on_host, psutil.virtual_memory().available)]
        if limit := (device.memory_stats() or {}).get("bytes_limit"):
            needs.append((f"memory on {device.device_kind}", on_device, limit))
        for where, needed, free in needs:
            if needed > free:
                raise LimitError(
                    f"chains is {chains:,}, which needs about {needed / 1e9:,.1f} GB of "
                    f"{where} where {free / 1e9:.1f} GB are free. Use fewer chains, or fewer "
                    "statistics or records, or a smaller batch."
                )
        return on_host, on_device

    def _tile(self, piece: Piece) -> Tile:
        if isinstance(piece.held, Tile) and len(piece.held.chains) == self.width:
            return piece.held
        first = piece.chains.start

        def share(values: Any) -> Any:
            return np.moveaxis(pieces.padded(values, first - self.chains.start, self.width), 0, -1)

        given = jax.tree.map(share, self._given)
        fresh = self._kernels[0](self._numbers, self._key, np.uint32(first), given)
        return fresh if piece.held is None else pieces.tile_of(piece.rows(), fresh)


def _cast(leaf: Any, dtype: Any) -> Any:
    array = np.asarray(leaf)
    return array.astype(dtype, copy=False) if array.dtype.kind == "f" else array


def _bytes(shapes: Tree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
