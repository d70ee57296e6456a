"""One file of CIFAR-10, in either layout, as pixels and labels."""

import io
import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdsim.errors import InputError

PIXELS = 3 * 32 * 32
CLASSES = 10
CIFAR_100 = "it is CIFAR-100. Give CIFAR-10, whose files are data_batch_1 onwards and test_batch."
Batch = tuple[NDArray[np.uint8], NDArray[np.int32]]

_ARRAY_NAMES = ("_reconstruct", "ndarray", "dtype")
_NOT_A_BATCH = "it is not a batch of CIFAR-10, with 'data' as rows of 3,072 bytes and 'labels'."


def read(content: bytes, binary: bool) -> Batch:
    """A row of red, green and blue planes for each image, and its label."""
    pixels, labels = _records(content) if binary else _unpickled(content)
    if not len(labels):
        raise InputError("it has no images. Copy it again.")
    if len(wrong := np.flatnonzero((labels < 0) | (labels >= CLASSES))):
        raise InputError(
            f"record {wrong[0] + 1:,} has the label {labels[wrong[0]]}, but the classes are 0 to "
            f"{CLASSES - 1}. Correct it, or copy the file again."
        )
    return pixels, labels.astype(np.int32)


def _records(content: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    whole, rest = divmod(len(content), 1 + PIXELS)
    if rest and len(content) % (2 + PIXELS) == 0:  # a coarse label and a fine one
        raise InputError(f"its records have {2 + PIXELS:,} bytes, so {CIFAR_100}")
    if rest:
        raise InputError(
            f"it is cut short in record {whole + 1:,}, which has {rest:,} of {1 + PIXELS:,} "
            "bytes. Copy it again."
        )
    records = np.frombuffer(content, np.uint8).reshape(whole, 1 + PIXELS)
    return records[:, 1:], records[:, 0]


class _Inert:
    """Stands in for NumPy's constructors, and only keeps what the pickle would hand them."""

    arguments: Any = None
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    """A pickle reaches code only through `find_class`, and this one imports nothing."""

    def find_class(self, module: str, name: str) -> type:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_NAMES:
            return _Inert
        raise InputError(
            f"it asks to run {f'{module}.{name}'[:80]!r}, which CIFAR-10's own files do not. "
            "Nothing was run. Use the published files."
        )


def _unpickled(content: bytes) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    stream = io.BytesIO(content)
    try:
        stored = _Unpickler(stream, encoding="bytes").load()
    except InputError:
        raise
    except Exception:  # pickle documents no bound on what a damaged stream raises
        raise InputError(
            f"it is cut short, damaged or not a pickle, by byte {stream.tell():,}. Copy it again."
        ) from None
    if not isinstance(stored, dict):
        raise InputError(f"{_NOT_A_BATCH} Use the published files.")
    fields = {_text(key): value for key, value in stored.items()}
    if "fine_labels" in fields:
        raise InputError(CIFAR_100)
    pixels, labels = _pixels(fields.get("data")), fields.get("labels")
    if pixels is None or not isinstance(labels, list) or set(map(type, labels)) - {int}:
        raise InputError(f"{_NOT_A_BATCH} Use the published files.")
    if len(labels) != len(pixels):
        raise InputError(
            f"it has {len(pixels):,} images but {len(labels):,} labels. Use the published files."
        )
    return pixels, np.array(labels, object)


def _pixels(array: Any) -> NDArray[np.uint8] | None:
    """The table of bytes that a pickled array describes, if it is one."""
    match array:
        case _Inert(
            state=(_, (int(rows), width), _Inert(arguments=(kind, *_)), by_column, bytes(raw))
        ):
            if _text(kind) == "u1" and width == PIXELS and len(raw) == rows * PIXELS:
                order: Any = "F" if by_column else "C"
                return np.frombuffer(raw, np.uint8).reshape(rows, PIXELS, order=order)
    return None


def _text(word: Any) -> Any:
    """Python 2's strings arrive as bytes."""
    return word.decode("latin-1") if isinstance(word, bytes) else word
