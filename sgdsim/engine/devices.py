"""The local devices of a job."""

import collections
import os
from collections.abc import Sequence
from typing import Any

import jax

from sgdsim import checks
from sgdsim.errors import InputError

KINDS = ("auto", "cpu", "gpu", "tpu")
MAX_DEVICES = 256

_EXTRAS = {"gpu": "cuda", "tpu": "tpu"}


def chosen(kind: str = "auto", count: int | None = None) -> tuple[Any, ...]:
    """This process's devices of a kind. There is no falling back on the CPU."""
    asked = f"device is {kind!r}"
    if checks.choice("device", kind, KINDS) == "auto" and os.environ.get("SLURM_GPUS_ON_NODE"):
        kind, asked = "gpu", "SLURM gave this job a GPU"
    try:
        found = jax.local_devices(backend=None if kind == "auto" else kind)
    except RuntimeError:
        remedy = f"install sgdsim[{_EXTRAS[kind]}], " if kind in _EXTRAS else ""
        raise InputError(
            f"{asked}, but JAX finds no such device. Check the node and JAX_PLATFORMS, {remedy}or "
            "pass --device cpu."
        ) from None
    if count is not None and checks.count("devices", count, at_most=MAX_DEVICES) > len(found):
        raise InputError(f"devices is {count}, but this process has only {described(found)}.")
    return tuple(found[:count])


def described(devices: Sequence[Any]) -> str:
    """Such as "2 x NVIDIA H100 (cuda:0, cuda:1)"."""
    kinds = collections.Counter(device.device_kind for device in devices)
    names = ", ".join(f"{device.platform}:{device.id}" for device in devices)
    return f"{', '.join(f'{count} x {kind}' for kind, count in kinds.items())} ({names})"
