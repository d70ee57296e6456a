"""Labelled rows and images, and matrices from files, typed numbers and named spectra."""

from sgdsim.data.cifar import Images, load_cifar10
from sgdsim.data.dataset import Data, load_data
from sgdsim.data.files import MAX_BYTES, read_matrix
from sgdsim.data.spectra import is_spectrum, spectrum
from sgdsim.data.typed import parse_matrix

__all__ = [
    "MAX_BYTES",
    "Data",
    "Images",
    "is_spectrum",
    "load_cifar10",
    "load_data",
    "parse_matrix",
    "read_matrix",
    "spectrum",
]
