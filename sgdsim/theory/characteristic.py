"""The characteristic function of the sum of Pflug's products, in O(log n) matrix operations.

The state z_k = (H eta_k, g_k) is a Gaussian Markov chain, and weighting its paths by
exp(s * sum of products) keeps it Gaussian. So four terms summarise any run of steps, and joining
runs is associative, which allows repeated squaring.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sgdsim.checks import Floats
from sgdsim.theory.restart import slope_covariance

Complexes = NDArray[np.complex128]

# The function of a short run decays slowly, out to frequencies at which joining loses digits.
_MAX_SHORT_RUN = 16


@dataclass(frozen=True)
class Blocks:
    """Independent groups of m modes. The logarithm for each is counted ``weights`` times."""

    rates: Floats  # (blocks, m)
    previous_rates: Floats  # (blocks, m)
    noise: Floats  # (blocks, m, m)
    weights: Floats  # (blocks,)

    def start(self) -> Floats:
        """The covariance of H eta_0."""
        previous = self.previous_rates[..., None]
        return slope_covariance(previous, previous.mT) * self.noise


class _Run(NamedTuple):
    """E[exp(s * products) f(z_end) | z] = exp(log_mass + z' tilt z / 2) E f(Z).

    Z is normal with mean ``drift @ z`` and covariance ``spread``. Transposes are not conjugated.
    """

    drift: Complexes
    spread: Complexes
    tilt: Complexes
    log_mass: Complexes


def log_characteristic(blocks: Blocks, steps: int) -> Callable[[Floats], Complexes]:
    """The function that takes frequencies t to log E exp(i t n S_n)."""
    if steps > _MAX_SHORT_RUN:
        return partial(_by_squaring, blocks, steps)
    doubled = _doubled_eigenvalues(blocks, steps)
    return lambda t: -_log_one_minus(1j * t[:, None, None] * doubled).sum(-1) @ blocks.weights / 2


def _doubled_eigenvalues(blocks: Blocks, steps: int) -> Floats:
    """Twice the w_j for which a block's sum of products has the law of sum_j w_j z_j^2."""
    count, size = blocks.rates.shape
    times, rates = np.arange(steps + 1), blocks.rates[..., None]
    decay = (1 - rates) ** times
    kernel = np.concatenate([np.ones_like(rates), -rates * decay], axis=-1)
    response = np.tril(kernel[..., np.abs(times[:, None] - times)])
    covariance = np.einsum("bil,bij,blk->bjikl", blocks.start(), decay, decay)
    covariance += np.einsum("bil,bijt,blkt->bjikl", blocks.noise, response, response)
    variances, axes = np.linalg.eigh(covariance.reshape(count, size * len(times), -1))
    gradients = axes * np.sqrt(variances.clip(0))[:, None, :]
    products = gradients[:, :-size].mT @ gradients[:, size:]
    return np.linalg.eigvalsh(products + products.mT)


def _by_squaring(blocks: Blocks, steps: int, frequencies: Floats) -> Complexes:
    noise = blocks.noise
    s = 1j * frequencies[:, None, None, None]
    eye = np.broadcast_to(np.eye(noise.shape[-1]), noise.shape)
    zero, rates = np.zeros_like(noise), blocks.rates[..., None] * eye
    from_slope = np.concatenate([eye - rates, eye], axis=1)
    from_noise = np.concatenate([-rates, eye], axis=1)
    start = from_slope @ blocks.start() @ from_slope.mT

    tilt = s * np.block([[zero, eye], [eye, zero]]) + s**2 * np.block([[zero, zero], [zero, noise]])
    nothing = np.zeros_like(tilt)
    drift = np.concatenate(np.broadcast_arrays(from_slope, s * (from_noise @ noise)), axis=-1)
    spread = nothing + from_noise @ noise @ from_noise.mT
    power = _Run(drift, spread, tilt, nothing[..., 0, 0])
    total = _Run(nothing, spread + start, nothing, power.log_mass)
    for bit in range(steps.bit_length()):
        if bit:
            power = _join(power, power)
        if steps >> bit & 1:
            total = _join(total, power)
    return total.log_mass @ blocks.weights


def _join(first: _Run, second: _Run) -> _Run:
    coupling = first.spread @ second.tilt
    inverse = np.linalg.inv(np.eye(coupling.shape[-1]) - coupling)
    drift = inverse @ first.drift
    return _Run(
        second.drift @ drift,
        second.spread + second.drift @ inverse @ first.spread @ second.drift.mT,
        first.tilt + first.drift.mT @ second.tilt @ drift,
        first.log_mass + second.log_mass - _log_determinant(coupling, first.spread) / 2,
    )


def _log_determinant(coupling: Complexes, spread: Complexes) -> Complexes:
    """log det(I - coupling) on the branch that starts from 0, accurate however small it is.

    One principal logarithm per eigenvalue is always on that branch. So is one per pivot, at a
    fraction of the cost, where some diagonal scaling of the coupling has a norm below 1.
    """
    scale = np.abs(np.diagonal(spread, axis1=-2, axis2=-1))
    rows = np.sum(np.abs(coupling) ** 2 * scale[..., None, :], axis=-1)
    small = np.sum(rows / np.where(scale > 0, scale, 1), axis=-1) < 0.9
    values = np.empty(coupling.shape[:-1], complex)
    values[small] = _pivots(coupling[small])
    if not small.all():
        values[~small] = np.linalg.eigvals(coupling[~small])
    return _log_one_minus(values).sum(-1)


def _log_one_minus(values: Complexes) -> Complexes:
    # numpy's complex log1p rounds 1 + z first, and n multiplies that error.
    modulus = np.log1p(values.real * (values.real - 2) + values.imag**2) / 2
    return modulus + 1j * np.angle(1 - values)


def _pivots(couplings: Complexes) -> Complexes:
    """One minus the pivots of I - coupling, for a stack of matrices."""
    work = np.moveaxis(couplings, 0, -1).copy()
    for k in range(len(work) - 1):
        work[k + 1 :, k + 1 :] += work[k + 1 :, k, None] * (work[k, k + 1 :] / (1 - work[k, k]))
    return np.diagonal(work)
