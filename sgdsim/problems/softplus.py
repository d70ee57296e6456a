"""Gaussian means of the logistic loss and its derivatives, to about 1e-15."""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, legendre

from sgdsim.checks import Floats

_DEGREE = 56
_KNEE = 8.0  # the variance at the middle of the series' range


@functools.cache
def _rule() -> tuple[Floats, Floats]:
    """Gauss-Legendre on eight panels of [0, 1]."""
    nodes, weights = legendre.leggauss(20)
    return (np.arange(8)[:, None] + (nodes + 1) / 2).ravel() / 8, np.tile(weights, 8) / 16


def half_line(scale: float) -> tuple[Floats, Floats]:
    """Nodes z > 0 and weights for E g(Z), for an even g that decays like exp(-scale |z|)."""
    # Gauss-Hermite would miss the bend at 0, which narrows as the scale grows.
    nodes, weights = _rule()
    reach = 50 / max(scale, 5.0)
    density = math.sqrt(2 / math.pi) * np.exp(-((reach * nodes) ** 2) / 2)
    return reach * nodes, reach * weights * density


def bell(margins: Floats) -> Floats:
    """The sigmoid's derivative."""
    tail = np.exp(-np.abs(margins))
    return tail / (1 + tail) ** 2


@functools.cache
def _series() -> list[list[float]]:
    """Chebyshev coefficients in t = knee / (knee + s^2), with the growth in s taken out."""
    from scipy import fft

    def means(share: float) -> tuple[Any, Any]:
        scale = math.sqrt(_KNEE * (1 / share - 1))
        nodes, weights = half_line(scale)
        softplus = scale / math.sqrt(2 * math.pi) + weights @ np.log1p(np.exp(-scale * nodes))
        return softplus * math.sqrt(share), weights @ bell(scale * nodes) / math.sqrt(share)

    values = np.array([means((1 + x) / 2) for x in chebyshev.chebpts1(_DEGREE)[::-1]])
    return (fft.dct(values, axis=0).T / _DEGREE).tolist()


def _sum(coefficients: list[float], share: Any) -> Any:
    """Clenshaw's recurrence, which costs a kernel far less than a quadrature's exponentials.

    The even and the odd terms are summed apart, so that neither waits for the other.
    """
    x = 2 * share - 1
    doubled = 4 * x * x - 2

    def recurrence(terms: list[float]) -> tuple[Any, Any]:
        last, later = 0.0, 0.0
        for term in reversed(terms):
            last, later = (term - later) + doubled * last, last
        return last, later

    even, odd = recurrence(coefficients[2::2]), recurrence(coefficients[1::2])
    return (coefficients[0] + doubled * even[0]) / 2 - even[1] + x * (odd[0] - odd[1])


def mean_softplus(xp: Any, variance: Any) -> Any:
    """E log(1 + exp(X)) for X ~ N(0, variance), in ``xp``: numpy or jax.numpy.

    >>> round(float(mean_softplus(np, 0.0)), 12) == round(math.log(2), 12)
    True
    """
    share = _KNEE / (_KNEE + variance)
    return _sum(_series()[0], share) / xp.sqrt(share)


def mean_bell(xp: Any, variance: Any) -> Any:
    """E sigmoid'(X), likewise."""
    share = _KNEE / (_KNEE + variance)
    return _sum(_series()[1], share) * xp.sqrt(share)
