"""Kernels, traced and compiled once for each structure of program."""

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from sgdsim.engine.kernel import Kernel, Span, Tile
from sgdsim.engine.plan import Plan
from sgdsim.engine.program import Outline
from sgdsim.engine.xla import compiler_options
from sgdsim.pytree import Tree

AXIS = "chains"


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


def traced(signature: Signature, plan: Plan, readings: int, mesh: Any = None) -> tuple[Any, Any]:
    """`Kernel.begin` and `Kernel.advance`, ready to lower. They take the program's leaves.

    With a ``mesh``, a tile has ``plan.width`` chains on each of its devices.
    """
    outline = outline_of(signature)
    program, given = signature.shapes()
    numbers, structure = jax.tree.flatten(program)

    def begin(numbers: list[jax.Array], key: jax.Array, first: jax.Array, given: Tree) -> Any:
        if mesh is not None:
            first += plan.width * jax.lax.axis_index(AXIS).astype(first.dtype)
        kernel = Kernel(outline, plan, jax.tree.unflatten(structure, numbers), key)
        return kernel.begin(first, given)

    def advance(numbers: list[jax.Array], key: jax.Array, *rest: Any) -> Any:
        return Kernel(outline, plan, jax.tree.unflatten(structure, numbers), key).advance(*rest)

    width = plan.width * (1 if mesh is None else mesh.size)
    functions = (begin, advance) if mesh is None else _spread(begin, advance, outline, given, mesh)
    key, span = np.zeros(2, np.uint32), Span(np.zeros(readings + 1, np.int64), np.True_)
    given = jax.tree.map(lambda a: jax.ShapeDtypeStruct((*a.shape, width), a.dtype), given)
    first = jax.jit(functions[0]).trace(numbers, key, np.uint32(0), given)
    tile = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), first.out_info)
    return first, jax.jit(functions[1], donate_argnums=2).trace(numbers, key, tile, span)


def on_each(arrays: Tree, devices: tuple[Any, ...]) -> Tree:
    """A copy of the arrays on every device."""
    mesh = _mesh(devices)
    if devices[0].platform == "cpu":
        arrays = jax.tree.map(_on_large_pages, arrays)
    return jax.device_put(arrays, NamedSharding(mesh, PartitionSpec()) if mesh else devices[0])


@functools.lru_cache(maxsize=128)
def compiled(
    signature: Signature, plan: Plan, readings: int, devices: tuple[Any, ...]
) -> tuple[Any, ...]:
    """`traced`, compiled for some local devices."""
    with jax.default_device(devices[0]):
        lowered = [each.lower() for each in traced(signature, plan, readings, _mesh(devices))]
    options = [compiler_options(devices[0].platform, function.as_text()) for function in lowered]
    pool = ThreadPoolExecutor()
    try:
        return tuple(pool.map(lambda function, chosen: function.compile(chosen), lowered, options))
    finally:
        pool.shutdown(wait=False)  # Ctrl-C need not wait for the compiler


def _on_large_pages(array: Any) -> Any:
    """A copy of a large table that XLA can use in place, since it begins on a cache line.

    NumPy asks for large pages, and XLA does not. With them a random row comes a third sooner.
    """
    if array.nbytes < 2**22:
        return array
    room = np.empty(array.nbytes + 64, np.uint8)
    aligned = np.ndarray(array.shape, array.dtype, room, -room.ctypes.data % 64)
    aligned[...] = array
    return aligned


def _mesh(devices: tuple[Any, ...]) -> Mesh | None:
    return Mesh(np.array(devices), (AXIS,), (AxisType.Auto,)) if len(devices) > 1 else None


def _spread(begin: Any, advance: Any, outline: Outline, given: Tree, mesh: Any) -> tuple[Any, Any]:
    """The kernels with each device on its own chains. No device ever waits for another's data."""
    whole = PartitionSpec()

    def last(shapes: Tree, more: int = 0) -> Tree:
        return jax.tree.map(lambda a: PartitionSpec(*[None] * (a.ndim + more), AXIS), shapes)

    state = jax.tree.map(lambda own, s: s if own else whole, outline.varies, last(outline.state))
    tile = Tile(PartitionSpec(AXIS), state, last(outline.totals))  # type: ignore[arg-type]
    spread = functools.partial(jax.shard_map, mesh=mesh, check_vma=False)
    return (
        spread(begin, in_specs=(whole, whole, whole, last(given)), out_specs=tile),
        spread(
            advance,
            in_specs=(whole, whole, tile, whole),
            out_specs=(tile, last(outline.reading, 1)),
        ),
    )
