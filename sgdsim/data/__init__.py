"""Labelled data sets, and matrices from files, typed numbers and named spectra."""

from sgdsim.data.dataset import Data, load_data
from sgdsim.data.files import MAX_BYTES, read_matrix
from sgdsim.data.spectra import is_spectrum, spectrum
from sgdsim.data.typed import parse_matrix

__all__ = [
    "MAX_BYTES",
    "Data",
    "is_spectrum",
    "load_data",
    "parse_matrix",
    "read_matrix",
    "spectrum",
]
