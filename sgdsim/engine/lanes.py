"""A vmap that keeps the chains on the last axis, where they fill the vector lanes.

``jax.vmap(..., in_axes=-1)`` moves that axis to the front at the first broadcast, and XLA then lays
out some arrays with the chains far apart, which halves the speed. So the function is traced for one
chain and replayed here: common operations directly, and all others by `jax.vmap`, one at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Literal

from sgdsim.engine import rows, sums
from sgdsim.pytree import Tree

ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("logistic", "tanh", "sin", "cos", "acos", "erf", "erfc"),
    *("floor", "ceil", "round", "is_finite"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "select_n"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic", "convert_element_type"),
}
# Operations that only call a nested program, with the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
# Up to these numbers of multiplications, a fused loop beats a call to a matrix library.
_SHARED_MATRIX = 64
_OWN_MATRIX = 2**16


class _Value(NamedTuple):
    array: Any
    varies: bool
    """Whether it has a last axis of chains."""


def over_chains(
    function: Callable[..., Tree], width: int, inputs: Tree = True, outputs: Tree = True
) -> Callable[..., Tree]:
    """``function`` for ``width`` chains at once.

    ``inputs`` and ``outputs`` are prefixes of the arguments and of the result, as in `jax.vmap`.
    They are true where the chains are on a last axis, and false where all chains share a value.
    """

    def mapped(*arguments: Tree) -> Tree:
        values, shapes = _map_trees(function, width, inputs, arguments)
        wanted = jax.tree.leaves(jax.tree.broadcast(outputs, shapes))
        arrays = [
            _wide(v, width) if wide else v.array for v, wide in zip(values, wanted, strict=True)
        ]
        return jax.tree.unflatten(jax.tree.structure(shapes), arrays)

    return mapped


def varying(function: Callable[..., Tree], inputs: Tree, *shapes: Tree) -> Tree:
    """Which outputs would differ between chains, given the shapes of one chain's arguments."""
    flags, found = jax.tree.broadcast(inputs, shapes), []

    def for_two(leaf: Any, varies: bool) -> Any:
        return jax.ShapeDtypeStruct((*leaf.shape, 2), leaf.dtype) if varies else leaf

    def trial(*arguments: Tree) -> None:
        values, outputs = _map_trees(function, 2, inputs, arguments)
        found.append(jax.tree.unflatten(jax.tree.structure(outputs), [v.varies for v in values]))

    jax.eval_shape(trial, *jax.tree.map(for_two, shapes, flags))
    return found[0]


def _map_trees(function: Callable[..., Tree], width: int, inputs: Tree, arguments: Tree) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    values = list(map(_Value, leaves, jax.tree.leaves(jax.tree.broadcast(inputs, arguments))))
    return _map(lambda *flat: function(*jax.tree.unflatten(structure, flat)), values, width)


def _map(function: Callable[..., Tree], inputs: Sequence[_Value], width: int) -> Any:
    single = [
        jax.ShapeDtypeStruct(v.array.shape[:-1], v.array.dtype) if v.varies else v.array
        for v in inputs
    ]
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*single)
    return _replay(program, inputs, width), shapes


def _replay(program: Any, inputs: Sequence[_Value], width: int) -> list[_Value]:
    body = getattr(program, "jaxpr", program)
    constants = [_Value(constant, False) for constant in getattr(program, "consts", ())]
    known = dict(zip([*body.constvars, *body.invars], [*constants, *inputs], strict=True))

    def read(atom: Any) -> _Value:
        return _Value(atom.val, False) if isinstance(atom, Literal) else known[atom]

    for equation in body.eqns:
        outputs = _apply(equation, [read(atom) for atom in equation.invars], width)
        known.update(zip(equation.outvars, outputs, strict=True))
    return [read(atom) for atom in body.outvars]


def _apply(equation: Any, inputs: list[_Value], width: int) -> list[_Value]:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return _replay(params[CALLS[name]], inputs, width)

    def bind(*arrays: Any) -> list[Any]:
        result = equation.primitive.bind(*arrays, **params)
        return list(result) if equation.primitive.multiple_results else [result]

    if not any(value.varies for value in inputs):
        return [_Value(array, False) for array in bind(*(value.array for value in inputs))]
    if name == "cond":
        return _branch(params["branches"], inputs[0], inputs[1:], width)
    if name == "dot_general" and _is_small(equation, inputs):
        return _map(lambda a, b: _multiply_and_sum(equation, a, b), inputs, width)[0]
    shape, first = (*equation.outvars[0].aval.shape, width), inputs[0].array
    if name in ELEMENTWISE:
        arrays = bind(*(_wide(value, width, shape) for value in inputs))
    elif name == "broadcast_in_dim":
        kept = (*params["broadcast_dimensions"], len(shape) - 1)
        arrays = [lax.broadcast_in_dim(first, shape, kept)]
    elif name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
        arrays = [lax.reshape(first, shape)]
    elif name == "transpose":
        arrays = [lax.transpose(first, (*params["permutation"], len(shape) - 1))]
    elif name == "dynamic_slice" and not any(value.varies for value in inputs[1:]):
        arrays = [lax.dynamic_slice(first, _starts(inputs[1:]), shape)]
    elif name == "dynamic_update_slice" and not any(value.varies for value in inputs[2:]):
        whole, part = (_wide(value, width) for value in inputs[:2])
        arrays = [lax.dynamic_update_slice(whole, part, _starts(inputs[2:]))]
    elif name == "reduce_sum":
        arrays = [sums.over(first, params["axes"])]
    elif name == "gather" and rows.applies(equation) and not inputs[0].varies:
        arrays = [rows.taken(first, inputs[1].array)]
    elif name in ("concatenate", "split"):
        arrays = bind(*(_wide(value, width) for value in inputs))
    else:
        axes = [-1 if value.varies else None for value in inputs]
        arrays = jax.vmap(bind, axes, -1)(*(value.array for value in inputs))
    return [_Value(array, True) for array in arrays]


def _starts(indices: list[_Value]) -> list[Any]:
    """Where a slice starts, with 0 for the axis of chains."""
    starts = [jnp.asarray(index.array) for index in indices]
    return [*starts, jnp.zeros_like(starts[0]) if starts else 0]


def _wide(value: _Value, width: int, shape: tuple[int, ...] | None = None) -> Any:
    """The array with an axis of chains, and broadcast to ``shape`` if that is given."""
    rank = jnp.ndim(value.array) - value.varies
    shape = shape or (*jnp.shape(value.array)[:rank], width)
    kept = (*range(rank), *[len(shape) - 1] * value.varies)
    return lax.broadcast_in_dim(value.array, shape, kept)


def _branch(branches: Any, index: _Value, inputs: list[_Value], width: int) -> list[_Value]:
    """A branch that all chains take together stays a branch. Otherwise all sides are run."""
    if index.varies:
        sides = [_replay(branch, inputs, width) for branch in branches]
        return [
            _map(lax.select_n, [index, *cases], width)[0][0] for cases in zip(*sides, strict=True)
        ]
    varies = [False] * len(branches[0].out_avals)

    def run(branch: Any) -> list[Any]:
        outputs = _replay(branch, inputs, width)
        varies[:] = [old or value.varies for old, value in zip(varies, outputs, strict=True)]
        return [
            _wide(v, width) if wide else v.array for v, wide in zip(outputs, varies, strict=True)
        ]

    for branch in branches:
        jax.eval_shape(lambda branch=branch: run(branch))
    arrays = lax.switch(index.array, [lambda branch=branch: run(branch) for branch in branches])
    return list(map(_Value, arrays, varies))


def _is_small(equation: Any, inputs: list[_Value]) -> bool:
    (summed, _), _ = equation.params["dimension_numbers"]
    outputs = math.prod(equation.outvars[0].aval.shape)
    work = outputs * math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
    return outputs == 1 or work <= (
        _OWN_MATRIX if all(v.varies for v in inputs) else _SHARED_MATRIX
    )


def _multiply_and_sum(equation: Any, left: Any, right: Any) -> Any:
    """``dot_general`` in the axes (shared, left's own, right's own, summed)."""
    summed, shared = equation.params["dimension_numbers"]
    output = equation.outvars[0].aval
    shape = (*output.shape, *(left.shape[axis] for axis in summed[0]))
    factors, offset = [], len(shared[0])
    for array, added, shares in zip((left, right), summed, shared, strict=True):
        own = [axis for axis in range(array.ndim) if axis not in (*added, *shares)]
        places = (
            *range(len(shares)),
            *range(offset, offset + len(own)),
            *range(output.ndim, len(shape)),
        )
        ordered = lax.transpose(array.astype(output.dtype), (*shares, *own, *added))
        factors.append(lax.broadcast_in_dim(ordered, shape, places))
        offset += len(own)
    return jnp.sum(factors[0] * factors[1], tuple(range(output.ndim, len(shape))), output.dtype)
