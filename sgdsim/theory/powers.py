"""The risk under a constant step size, in O(log n) work and with no compilation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.theory.recursion import Recursion

_LARGEST_DENSE_POWER = 128


def has_powers(recursion: Recursion) -> bool:
    """Whether the matrix of a step is diagonal, or small enough to square."""
    return recursion.shared is None or len(recursion.start) <= _LARGEST_DENSE_POWER


def by_powers(recursion: Recursion, step_size: float, records: NDArray[np.int64]) -> Floats:
    """A step is r -> A r + b with A >= 0, so that repeated squaring cancels no digits."""
    risks, linear = recursion.start, recursion._replace(noise=0.0)
    times: Any = np.multiply if recursion.shared is None else np.matmul
    if recursion.shared is None:
        slope = linear.step(np.ones_like(risks), step_size)
    else:
        slope = np.array([linear.step(unit, step_size) for unit in np.eye(len(risks))]).T
    powers = [(slope, recursion.step(np.zeros_like(risks), step_size))]
    gaps, found = np.diff(records, prepend=0).tolist(), []
    for _ in range(max(gaps).bit_length() - 1):
        slope, shift = powers[-1]
        # The cap keeps a mode with no risk at 0, where infinity would make it NaN.
        powers.append((np.minimum(times(slope, slope), 1e308), times(slope, shift) + shift))
    for gap in gaps:
        for bit, (slope, shift) in enumerate(powers[: gap.bit_length()]):
            if gap >> bit & 1:
                risks = times(slope, risks) + shift
        found.append(risks.sum())
    return np.array(found)
