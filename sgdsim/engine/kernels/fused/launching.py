"""The Dr.Jit kernel of a traced function from words to words, and its exchange of arrays."""

import contextlib
import importlib
import threading
from collections.abc import Iterator
from typing import Any

import drjit as dr
import jax
from jax import Array

from sgdsim.engine.kernels.base import Unsuitable
from sgdsim.engine.kernels.fused import replay
from sgdsim.engine.kernels.fused.arithmetic import Number
from sgdsim.engine.kernels.fused.arrays import entries

_ONE_AT_A_TIME = threading.RLock()


class Launcher:
    """Runs ``traced(shared, words)`` for ``width`` chains in one launch.

    The first call replays the program and compiles it. Dr.Jit then repeats the launch by itself.
    """

    def __init__(self, traced: Any, width: int, device: Any, limit: int) -> None:
        on_cpu = device.platform == "cpu"
        name, needs = ("LLVM", "libLLVM") if on_cpu else ("CUDA", "card or driver that it can use")
        if not dr.has_backend(getattr(dr.JitBackend, name)):
            raise Unsuitable(f"Dr.Jit finds no {needs}")
        self._back_end = importlib.import_module(f"drjit.{name.lower()}")
        self._traced, self._width, self._limit = traced, width, limit
        self._frozen = dr.freeze(lambda *given: self._record(*given), auto_opaque=False)
        # They go in as arguments, since Dr.Jit aborts at a copy that is made while it records.
        constants = replay.large_constants(traced)
        placed = self.borrowed(jax.device_put([*constants.values()], device))
        self._tables = dict(zip(constants, placed, strict=True))

    def borrowed(self, arrays: list[Array]) -> list[Number]:
        """Dr.Jit's views of JAX's flat arrays, on the same device."""
        kinds = [replay.kind_of(self._back_end, array.dtype) for array in arrays]
        jax.block_until_ready(arrays)  # the two libraries do not share a stream
        with settings():
            return [kind(a) if a.size else kind(0) for kind, a in zip(kinds, arrays, strict=True)]

    def __call__(self, shared: list[Number], words: Array) -> Array:
        """The words of all chains after the steps, from theirs before."""
        (given,) = self.borrowed([words])
        with settings():
            found = self._frozen(self._tables, shared, given)
            dr.sync_thread()
            return jax.dlpack.from_dlpack(found, *words.devices())

    def _record(self, tables: dict[int, Number], shared: list[Number], words: Number) -> Number:
        builder = replay.Replay(self._back_end, self._limit, tables)
        *shapes, row = self._traced.in_avals
        chain, word = dr.arange(self._back_end.UInt32, self._width), type(words)
        own = (dr.gather(word, words, chain * row.size + i) for i in range(row.size))
        numbers = map(builder.shared, shared, (each.shape for each in shapes))
        (after,) = builder.run(self._traced, [*numbers, entries(own, row.shape)])
        found = dr.empty(word, self._width * len(after))
        for i, entry in enumerate(after):
            # Told that no place is written twice, Dr.Jit keeps all of these in one kernel.
            dr.scatter(found, entry, chain * len(after) + i, mode=dr.ReduceMode.Permute)
        return found


@contextlib.contextmanager
def settings() -> Iterator[None]:
    # Fast math would make 0 times NaN a zero, and so hide a divergence. Optimising a loop means
    # replaying its body again, for what JAX has done already.
    with (
        _ONE_AT_A_TIME,
        dr.scoped_set_flag(dr.JitFlag.FastMath, False),
        dr.scoped_set_flag(dr.JitFlag.OptimizeLoops, False),
    ):
        yield
