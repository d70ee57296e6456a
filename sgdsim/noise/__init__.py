"""The random source. A value depends on (seed, chain, step, slot) and on nothing else."""

from sgdsim.noise.draw import Draw, Layout, Values, layout_of
from sgdsim.noise.laws import Law
from sgdsim.noise.source import BEGIN_STEP, key_of, reading_step, values_of

__all__ = [
    "BEGIN_STEP",
    "Draw",
    "Law",
    "Layout",
    "Values",
    "key_of",
    "layout_of",
    "reading_step",
    "values_of",
]
