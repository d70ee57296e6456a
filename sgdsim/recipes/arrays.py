"""The flags that are matrices or vectors, and the dimension that they share."""

from collections.abc import Mapping

import numpy as np

from sgdsim import checks, data
from sgdsim.checks import Floats
from sgdsim.data.spectra import MAX_DIM
from sgdsim.errors import InputError
from sgdsim.recipes.messages import about, flag

MATRICES = ("hessian", "noise_cov", "feature_cov")
VECTORS = ("optimum", "feature_norms", "start", "centre")

_DEFAULT_DIM = 20


def read(name: str, typed: str) -> Floats:
    """The numbers that a flag gives inline or in a file."""
    with about(name):
        numbers = data.parse_matrix(typed)
    if name in VECTORS and numbers.ndim > 1:
        raise InputError(f"{flag(name)} must be one row or column, got shape {numbers.shape}.")
    return numbers


def resolve(
    typed: Mapping[str, str], dim: int | None, default_dim: int = _DEFAULT_DIM
) -> tuple[dict[str, Floats], int]:
    """Each flag's array, and their dimension. Spectra and single numbers take that of the rest."""
    named = [name for name in typed if name in MATRICES and data.is_spectrum(typed[name])]
    found = {name: read(name, text) for name, text in typed.items() if name not in named}
    sizes = {} if dim is None else {"dim": checks.count("dim", dim, at_most=MAX_DIM)}
    sizes |= {name: len(numbers) for name, numbers in found.items() if numbers.ndim}
    if len(set(sizes.values())) > 1:
        shown = ", ".join(f"{flag(name)} gives {size:,}" for name, size in sizes.items())
        raise InputError(f"The dimensions disagree: {shown}. Make them equal.")
    # As in Python, a curvature that is one number means one dimension.
    scalar = "hessian" in found or "feature_cov" in found
    dim = next(iter(sizes.values()), 1 if scalar else default_dim)
    for name in named:
        with about(name):
            found[name] = data.spectrum(typed[name], dim)
    return {k: v if v.ndim else np.full(dim, v) for k, v in found.items()}, dim
