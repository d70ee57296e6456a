"""Kernels, traced and compiled once for each structure of program."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from sgdsim.engine.kernel import Kernel
from sgdsim.engine.plan import Plan, compiler_options
from sgdsim.engine.program import Outline
from sgdsim.pytree import Tree


class Signature(NamedTuple):
    """All that a kernel depends on: a program and a chain's input, without their numbers."""

    structure: Any
    leaves: tuple[jax.ShapeDtypeStruct, ...]
    dtype: np.dtype[Any]

    def shapes(self) -> tuple[Any, Tree]:
        """The program and the input, with shapes in place of arrays."""
        return self.structure.unflatten(self.leaves)


def signature_of(program: Any, given: Tree, dtype: Any) -> Signature:
    """``given`` has a row for each chain."""
    leaves, structure = jax.tree.flatten((program, jax.tree.map(lambda rows: rows[0], given)))
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return Signature(structure, shapes, np.dtype(dtype))


@functools.lru_cache(maxsize=128)
def outline_of(signature: Signature) -> Outline:
    """The shapes of the program's state and readings."""
    return Outline(*signature.shapes(), signature.dtype)


def traced(signature: Signature, plan: Plan, readings: int) -> tuple[Any, Any]:
    """`Kernel.begin` and `Kernel.advance`, ready to lower. They take the program's leaves."""
    outline = outline_of(signature)
    program, given = signature.shapes()
    numbers, structure = jax.tree.flatten(program)

    def begin(numbers: list[jax.Array], key: jax.Array, *rest: Any) -> Any:
        return Kernel(outline, plan, jax.tree.unflatten(structure, numbers), key).begin(*rest)

    def advance(numbers: list[jax.Array], key: jax.Array, *rest: Any) -> Any:
        return Kernel(outline, plan, jax.tree.unflatten(structure, numbers), key).advance(*rest)

    key, edges = np.zeros(2, np.uint32), np.zeros(readings + 1, np.int64)
    given = jax.tree.map(lambda a: jax.ShapeDtypeStruct((*a.shape, plan.width), a.dtype), given)
    first = jax.jit(begin).trace(numbers, key, np.uint32(0), given)
    tile = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), first.out_info)
    return first, jax.jit(advance, donate_argnums=2).trace(numbers, key, tile, edges)


@functools.lru_cache(maxsize=128)
def compiled(signature: Signature, plan: Plan, readings: int, device: Any) -> tuple[Any, ...]:
    """`traced`, compiled for a device."""
    lowered = [function.lower() for function in traced(signature, plan, readings)]
    options = [compiler_options(device.platform, function.as_text()) for function in lowered]
    pool = ThreadPoolExecutor()
    try:
        return tuple(pool.map(lambda function, chosen: function.compile(chosen), lowered, options))
    finally:
        pool.shutdown(wait=False)  # Ctrl-C need not wait for the compiler
