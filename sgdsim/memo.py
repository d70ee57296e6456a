"""Remember the last few results of a costly function of large arrays, by their contents."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_FEWEST_ENTRIES = 1024


class _Arguments:
    """Equal where the arrays are. Comparing them is several times faster than hashing them."""

    def __init__(self, arrays: tuple[Any, ...]) -> None:
        self.arrays = arrays

    def __hash__(self) -> int:
        return hash(tuple((array.shape, array.flat[:64].tobytes()) for array in self.arrays))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Arguments) and all(map(np.array_equal, self.arrays, other.arrays))


def remembered(function: Callable[..., T], results: int = 2) -> Callable[..., T]:
    """``function`` of arrays, whose result the caller must not change.

    Each formula checks and decomposes its own matrices, and a study calls a dozen of them.
    """

    @functools.lru_cache(maxsize=results)
    def once(arguments: _Arguments) -> T:
        arguments.arrays = tuple(map(np.copy, arguments.arrays))  # the caller may change its own
        return function(*arguments.arrays)

    def call(*arrays: Any) -> T:
        small = max(array.size for array in arrays) < _FEWEST_ENTRIES
        return function(*arrays) if small else once(_Arguments(arrays))

    return call
