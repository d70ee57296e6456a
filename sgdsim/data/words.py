"""Cells that hold words, or that stand for a missing value."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_WORD = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""In lower case, the ways to write a missing value in any column."""
NO_NUMBER = NO_WORD | {"-nan", "none", "missing", ".", "-", "--", "\N{EN DASH}", "\N{EM DASH}"}
"""Those of a column of numbers. Among words, "none" is a fair category."""

# An amount with a unit or a currency, a date, or a time.
_QUANTITY = re.compile(
    r"[\W_]*(\d|inf(inity)?$)|.*\d[.,:/]\d|\w{0,2}[$€£¥] ?\d|(usd|eur|gbp|chf|rs\.?) ?\d"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d",
    re.I,
)
# Categories that are written with digits: 1st, 18-25, 65+, <=50K, (0, 10].
_BAND = re.compile(
    r"\d+(st|nd|rd|th)\b.*|[\d.]+k? ?(-|\N{EN DASH}|to) ?[\d.]+[ a-z]*|\d+k?\+|[<>]=? ?[\d.]+k?"
    r"|[\[(][-\d.]+, [-\d.]+[\])]",
    re.I,
)


def canonical(text: str) -> str:
    """One spelling for texts that differ only in their Unicode form, spaces or invisible signs."""
    if not text.isascii():
        visible = "".join(sign for sign in text if unicodedata.category(sign) != "Cf")
        text = unicodedata.normalize("NFC", visible)
    return " ".join(text.split())


def tidied(cells: Iterable[str]) -> NDArray[Any]:
    """A column of words in their canonical spelling, with "" for each that is missing."""
    cells = list(cells)
    spelt = {cell: canonical(cell) for cell in set(cells)}
    spelt |= {cell: "" for cell, word in spelt.items() if word.lower() in NO_WORD}
    return np.array([spelt[cell] for cell in cells], object)


def distinct(values: NDArray[Any]) -> list[Any]:
    """The sorted words or numbers of a column, without the missing ones."""
    if values.dtype == object:
        return sorted(set(values.tolist()) - {""})
    return np.unique(values[~np.isnan(values)]).tolist()


def absent(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Where words or numbers are missing."""
    return values == "" if values.dtype == object else np.isnan(values)


def folded(word: str) -> str:
    """What two spellings of a word share. Single letters may differ by case alone."""
    plain = unicodedata.normalize("NFKC", word).rstrip(".")
    return plain.casefold() if len(plain) > 1 else plain


def is_quantity(word: str) -> bool:
    """Whether a word has a size, which indicators would lose."""
    return bool(_QUANTITY.match(word)) and not _BAND.fullmatch(word)


def are_quantities(found: Collection[str]) -> bool:
    """Whether these distinct words are numbers in some dress, and no categories."""
    return 2 * sum(map(is_quantity, found)) >= len(found) > 0
