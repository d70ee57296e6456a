"""How the work is cut up on each kind of device. No choice here changes a chain's noise."""

import math
import os
from typing import Any, NamedTuple

import jax

# A tile's arrays should stay in the first-level cache, and a block of noise in the second. But
# each tile costs a call, so past so many tiles they grow to fit the second too.
_TILE_VALUES, _MANY_TILES, _LARGE_TILE_VALUES = 1536, 32, 8192
_BLOCK_VALUES = 65_536
_LANES = 16
_IDLE_LANES = 24  # a step on a tile costs about as much as this many more chains would
# A chain's own vectors fill the lanes from this length on, and from the second beat any tile.
_LONG, _VERY_LONG = 32, 512
# An accelerator takes all chains at once, unless its noise for one block would pass this.
_DEVICE_VALUES = 2**28


class Plan(NamedTuple):
    """The shape of a kernel."""

    width: int
    """Chains in a tile, which is the unit of work of one call."""
    block: int
    """Steps whose noise is drawn together, and after which sums are added to float64 totals."""
    staged: bool
    """The CPU's form: stored stages and one step a turn. Otherwise a block is unrolled."""
    axis: int = -1
    """Where the chains lie during the steps: last, or first if a chain's own vectors are long."""


class Sizes(NamedTuple):
    """What a plan needs to know of one chain's step."""

    values: int
    """The size of its largest array."""
    length: int = 0
    """That of its sample's vectors, or 0 if it multiplies them by a matrix that chains share."""
    stored: bool = False
    """Whether they are rows of a table."""


def plan_for(platform: str, chains: int, sizes: Sizes) -> Plan:
    """The plan for so many chains on one device."""
    values = sizes.values
    if platform != "cpu":
        block = 8  # a loop turn costs microseconds there, whatever is in it
        tiles = math.ceil(chains * values * block / _DEVICE_VALUES)
        return Plan(math.ceil(chains / tiles), block, staged=False)
    # Stored rows would have to be turned to put the chains last.
    long = _LONG if sizes.stored else min(max(4 * chains / cores(), _LONG), _VERY_LONG)
    if sizes.length >= long:
        axis, idle = 0, 2
        # Each tile makes its own pass over a table at every reading.
        widest = _power_of_two(_BLOCK_VALUES / values, 1, 64 if sizes.stored else _LANES)
    else:
        axis, idle = -1, _IDLE_LANES
        # A loop over fewer than 128 chains has so much overhead that the cache matters less.
        narrowest = _power_of_two(_BLOCK_VALUES / values, _LANES, 128)
        # A product with a shared matrix is a call for each tile, so those tiles are large too.
        least = _TILE_VALUES if sizes.length else _LARGE_TILE_VALUES
        room = min(max(least, chains * values / _MANY_TILES), _LARGE_TILE_VALUES)
        widest = 1 if values > 2**14 else _power_of_two(room / values, narrowest, 4096)
    # Few widths, so that similar runs share a kernel; and none that leaves a ragged end of a loop.
    grain = max(4 * _LANES, widest // 8)
    widths = {*(1 << power for power in range(widest.bit_length())), *range(grain, widest, grain)}

    def time(width: int) -> int:
        return math.ceil(chains / (width * cores())) * (width + idle)

    width = min(sorted(widths, reverse=True), key=time)
    return Plan(width, _power_of_two(_BLOCK_VALUES / (values * width), 4, 256), True, axis)


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_device() -> Any:
    """The device on which JAX would put a new array."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if hasattr(chosen, "platform") else jax.local_devices(backend=chosen)[0]


def _power_of_two(value: float, smallest: int, largest: int) -> int:
    """The largest power of two up to ``value``, kept within the given range."""
    return min(max(1 << max(int(value).bit_length() - 1, 0), smallest), largest)
