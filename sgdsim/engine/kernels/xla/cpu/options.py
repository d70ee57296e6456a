"""The compiler's settings for sgdsim's own functions on a CPU. They leave a user's JAX as it is."""

from typing import Any

from sgdsim.engine.kernels.xla.options import known

NO_LIBRARY = "sgdsim_no_library"
"""The mark of a program that multiplies matrices inside a fused loop, which can call nothing."""


def for_cpu(device: Any, text: str | None = None) -> dict[str, Any]:
    """The settings for a function. The widest vectors need its ``text``."""
    # A library pays for matrices alone.
    matrices = text is not None and "dot_general" in text and NO_LIBRARY not in text
    library = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT" if matrices else ""
    wanted = (
        ("xla_cpu_prefer_vector_width", 512),
        # A library call for each small sum costs more than the work; a fused loop can make none.
        ("xla_cpu_experimental_ynn_fusion_type", library),
        # Threads for a step's independent loops cost more than they save.
        ("xla_cpu_enable_concurrency_optimized_scheduler", False),
        # It turns a sum of over 32 terms into windows, for which the code is many times slower.
        ("xla_disable_hlo_passes", "tree_reduction_rewriter"),
    )
    options = dict(known(device, wanted))
    # Before jax 0.12, XLA computes a wrong arctangent on 512-bit vectors.
    if text is None or ".atan" in text:
        options.pop("xla_cpu_prefer_vector_width", None)
    return options
