"""Remember the last few results of a costly function of large arrays, by their contents."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_FEWEST_ENTRIES = 1024


class _Arguments:
    """Equal where the arrays are, and rid of them once they have been used."""

    def __init__(self, arrays: tuple[Any, ...]) -> None:
        self.arrays = arrays
        self._key = [
            (a.shape, a.dtype, hashlib.sha256(np.ascontiguousarray(a).data).digest())
            for a in arrays
        ]

    def __hash__(self) -> int:
        return hash(tuple(self._key))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Arguments) and self._key == other._key


def remembered(function: Callable[..., T], results: int = 2) -> Callable[..., T]:
    """``function`` of arrays, whose result the caller must not change.

    Each formula checks and decomposes its own matrices, and a study calls a dozen of them.
    """

    @functools.lru_cache(maxsize=results)
    def once(arguments: _Arguments) -> T:
        arrays, arguments.arrays = arguments.arrays, ()
        return function(*arrays)

    def call(*arrays: Any) -> T:
        small = max(array.size for array in arrays) < _FEWEST_ENTRIES
        return function(*arrays) if small else once(_Arguments(arrays))

    return call
