"""A matrix or a vector as it is typed on one line."""

import difflib
import re
from pathlib import Path

import numpy as np

from sgdsim.checks import Floats
from sgdsim.data import files, spectra
from sgdsim.errors import InputError


def parse_matrix(text: str) -> Floats:
    """One number, a diagonal such as ``1,0.5``, rows such as ``1,0.3;0.3,0.5``, or a file's path.

    >>> parse_matrix("[[1, 0.3], [0.3, 0.5]]")
    array([[1. , 0.3],
           [0.3, 0.5]])
    """
    plain = re.sub(r"[\])]\s*,?\s*[\[(]|\n", ";", text.replace("\N{MINUS SIGN}", "-"))
    rows = [row.strip(" ,") for row in plain.strip("[]() ;").split(";")]
    try:
        numbers = [[float(cell) for cell in re.split(r"\s*,\s*|\s+", row)] for row in rows]
    except ValueError:
        return _from_file(text)
    if len(set(map(len, numbers))) > 1:
        lengths = ", ".join(str(len(row)) for row in numbers)
        raise InputError(f"the rows of {text!r} have {lengths} numbers. Give each as many.")
    return np.array(numbers).squeeze()


def _from_file(text: str) -> Floats:
    if re.search(r"[/\\]\D|\.[a-zA-Z]{2,}\w*$", text) or (
        0 < len(text) < 256 and Path(text).exists()
    ):
        return files.read_matrix(text)
    near = difflib.get_close_matches(text.lower(), spectra.EXAMPLES.split(", "), n=1)
    raise InputError(
        f"{text!r} is neither numbers such as 1,0.5, nor a file, nor for a matrix one of "
        f"{spectra.EXAMPLES}." + (f" Did you mean {near[0]}?" if near else "")
    )
