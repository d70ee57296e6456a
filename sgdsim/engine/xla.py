"""The compiler's settings for sgdsim's own kernels. They leave a user's JAX as it is."""

import functools
from typing import Any

import jax
import numpy as np

from sgdsim.engine.plan import default_device

NO_LIBRARY = "sgdsim_no_library"
"""The mark of a program that multiplies matrices inside a fused loop, which can call nothing."""


@functools.cache
def jit(function: Any, static_argnums: int | tuple[int, ...] = ()) -> Any:
    """`jax.jit` with the compiler options of sgdsim's kernels."""
    options = compiler_options(default_device().platform)
    return jax.jit(function, static_argnums=static_argnums, compiler_options=options or None)


def compiler_options(platform: str, program: str | None = None) -> dict[str, Any]:
    """The settings for a kernel. The widest vectors need the ``program``'s text."""
    if platform != "cpu":
        return {}
    # A library pays for matrices alone.
    matrices = program is not None and "dot_general" in program and NO_LIBRARY not in program
    options = dict(_cpu_options("LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT" if matrices else ""))
    # Before jax 0.12, XLA computes a wrong arctangent on 512-bit vectors.
    if program is None or ".atan" in program:
        options.pop("xla_cpu_prefer_vector_width", None)
    return options


@functools.cache
def _cpu_options(library: str) -> dict[str, Any]:
    """The settings that help on a CPU, less any that this version of XLA does not know."""
    wanted: dict[str, Any] = {
        "xla_cpu_prefer_vector_width": 512,
        # A library call for each small sum, or a thread for each loop, costs more than the work.
        "xla_cpu_experimental_ynn_fusion_type": library,
        "xla_cpu_enable_concurrency_optimized_scheduler": False,
        "xla_cpu_multi_thread_eigen": False,
        # It turns a sum of over 32 terms into windows, for which the code is many times slower.
        "xla_disable_hlo_passes": "tree_reduction_rewriter",
    }
    trivial = jax.jit(lambda x: x).lower(np.float32(0))

    def known(options: dict[str, Any]) -> bool:
        try:
            trivial.compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return wanted if known(wanted) else {k: v for k, v in wanted.items() if known({k: v})}
