"""Matrices and vectors from files, from typed numbers and from named spectra."""

from sgdsim.data.files import MAX_BYTES, read_matrix
from sgdsim.data.spectra import is_spectrum, spectrum
from sgdsim.data.typed import parse_matrix

__all__ = ["MAX_BYTES", "is_spectrum", "parse_matrix", "read_matrix", "spectrum"]
