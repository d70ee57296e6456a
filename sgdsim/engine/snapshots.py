"""The format of one checkpoint: arrays by name in Orbax's format, and a manifest to check them."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jax
import numpy as np
from numpy.typing import NDArray

from sgdsim.engine import folders
from sgdsim.errors import InputError

FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]

_MANIFEST = "manifest.json"


class Damaged(Exception):
    """A checkpoint does not hold what was written."""


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    """Make the folder ``path``, whole or not at all."""
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    entries = {name: _entry(array) for name, array in plain.items()}
    # Orbax takes neither empty arrays nor text.
    stored = {
        _key(name): array if array.dtype.kind in "biufc" else _bytes(array)
        for name, array in plain.items()
        if array.size
    }
    manifest = {"format_version": FORMAT_VERSION, "count": len(entries), "arrays": entries}
    try:
        with folders.replacing(path) as partial:
            partial.mkdir()
            if stored:
                _orbax().save(partial.absolute() / "arrays", stored)
            (partial / _MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as the second
        raise InputError(
            f"Cannot write the checkpoint {path}: {_cause(error)}. What was saved before is "
            "intact. Make room there, and run the same command again."
        ) from None


def read(path: Path) -> Arrays:
    """What `write` was given, or else `Damaged`."""
    try:
        manifest = json.loads((path / _MANIFEST).read_text(encoding="utf-8"))
        if manifest["format_version"] <= FORMAT_VERSION:
            return _checked(path, manifest)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each layer under Orbax has its own
        raise Damaged(_cause(error)) from None
    raise InputError(
        f"{path} has format version {manifest['format_version']}, and this sgdsim reads up to "
        f"{FORMAT_VERSION}. Upgrade sgdsim."
    )


def _checked(path: Path, manifest: dict[str, Any]) -> Arrays:
    entries, arrays = manifest["arrays"], {}
    if len(entries) != manifest["count"]:
        raise ValueError("its manifest is incomplete")
    filled = any(all(entry["shape"]) for entry in entries.values())
    stored = _orbax().restore(path.absolute() / "arrays") if filled else {}
    for name, entry in entries.items():
        raw = np.asarray(stored[_key(name)] if all(entry["shape"]) else [], order="C")
        arrays[name] = _bytes(raw).view(entry["dtype"]).reshape(entry["shape"])
        if _entry(arrays[name]) != entry:
            raise ValueError(f"{name} fails its checksum")
    return arrays


def _entry(array: NDArray[Any]) -> dict[str, Any]:
    return {"dtype": str(array.dtype), "shape": [*array.shape], "crc32": zlib.crc32(_bytes(array))}


def _bytes(array: NDArray[Any]) -> Any:
    return array.reshape(-1).view(np.uint8)


def _key(name: str) -> str:
    """A name that no file system or key-value store takes for a path."""
    return quote(name, safe="").replace(".", "%2E")


def _cause(error: Exception) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return text.partition(" [")[0].partition("\n")[0]  # TensorStore appends its call stack


def _orbax() -> Any:
    """A checkpointer that waits for its files, and for no other process."""
    import orbax.checkpoint as ocp

    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(own, {own}, f"sgdsim-{own}")
    # Random digits do not compress.
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone, use_compression=False)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
