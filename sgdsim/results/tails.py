"""Signs, in the chains' own values, that their mean has no valid error bar.

A chi-square with one degree of freedom, the risk of a Gaussian in one dimension, is the most skewed
law that must pass. So each test sets its bar above that law's scatter, which is wide on few chains.
"""

import math
from typing import Any

import numpy as np

from sgdsim.checks import Floats
from sgdsim.results.estimates import Estimate

_FEWEST_CHAINS = 16


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def too_heavy(values: Floats, separate: int = 0) -> Any:
    """Whether the values, on the last axis, have a power tail with no variance.

    The test is Hill's estimate of 1 / index on the sqrt(n) largest deviations, against 1/2. The
    first ``separate`` axes are judged entry by entry, and the others together.
    """
    n = values.shape[-1]
    k = math.isqrt(n)
    if n < _FEWEST_CHAINS:
        return np.zeros(values.shape[:separate], bool)
    deviations = np.abs(values - np.median(values, axis=-1, keepdims=True))
    deviations = deviations.reshape(*values.shape[:separate], -1, n).max(axis=-2)
    top = np.partition(deviations, n - k - 1, axis=-1)[..., n - k - 1 :]
    hill = np.log(top[..., 1:] / top[..., :1]).mean(axis=-1)
    bar = max(0.5, 1.35 / (1 + math.log(n / k)) * (1 + 4.5 / math.sqrt(k) + 64 / n))
    # Many ties mean counts of rare events, which have no power tail.
    return (hill > bar) & ((deviations == 0).mean(axis=-1) < 0.25)


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def too_spread(values: Floats, estimate: Estimate) -> Any:
    """Whether positive values cover so many decades that their mean lies beyond those drawn.

    Multiplicative noise makes a risk nearly lognormal. The mean logarithm of its upper half over
    its median is then 0.8 sigma, where a chi-square has 1.2.
    """
    n = values.shape[-1]
    vague = estimate.stderr > 0.2 * estimate.value
    if n < _FEWEST_CHAINS or not np.any(vague):
        return np.zeros_like(vague)
    upper = np.partition(values, n // 2, axis=-1)[..., n // 2 :]
    excess = np.log(upper[..., 1:] / upper[..., :1]).mean(axis=-1)
    return vague & (upper[..., 0] > 0) & (excess > 1.2 + 8.5 / math.sqrt(n))
