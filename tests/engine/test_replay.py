"""Each operation that the fused kernel replays, against JAX's own result."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from sgdsim import tracing
from sgdsim.engine.kernels.base import Unsuitable

FLOATS = [0.0, -0.0, 1e-20, -3e-9, 0.1, 0.5, -0.5, 0.93, 1 - 2**-24, 1, -1, 1.5, 2, -2.5, 3, 7, 49]
FLOATS += [-30.25, 80, 1e10, -1e19, np.inf, -np.inf, np.nan]
WHOLE = [0, 1, -1, 2, -7, 7, 31, 32, 33, 63, 64, 1000, 2**31 - 1, -(2**31), -(2**63), 2**63 - 1]
TABLE = np.cos(np.arange(300.0)).reshape(100, 3)


@pytest.fixture
def replayed(drjit):
    """``function`` on each row of the arguments, in one kernel, as a list of arrays."""
    from sgdsim.engine.kernels.fused import arrays, launching, replay

    def run(function, *arguments, limit=10**5):
        def own(rows):
            columns = rows.reshape(len(rows), -1).T
            numbers = (engine.kind(rows.dtype)(column.copy()) for column in columns)
            return arrays.entries(numbers, rows.shape[1:])

        with tracing.precise(), launching.settings():
            traced = jax.make_jaxpr(function)(*(rows[0] for rows in arguments))
            tables = {
                key: replay.kind_of(drjit.llvm, table.dtype)(table.copy())
                for key, table in replay.large_constants(traced).items()
            }
            engine = replay.Replay(drjit.llvm, limit, tables)
            found = [engine.entries(a) for a in engine.run(traced, list(map(own, arguments)))]
            drjit.eval([[*array.flat] for array in found])
        count = len(arguments[0])
        return [
            np.array([np.broadcast_to(x.numpy(), count) for x in a.flat]).T.reshape(count, *a.shape)
            for a in found
        ]

    return run


@pytest.fixture
def check(replayed):
    def check(function, *arguments, rounding=0.0, floor=0.0):
        with tracing.precise(), jax.numpy_dtype_promotion("standard"):
            wanted = jax.tree.leaves(jax.jit(jax.vmap(function))(*arguments))
            found = replayed(function, *arguments)
        for i, (ours, theirs) in enumerate(zip(found, map(np.asarray, wanted), strict=True)):
            if theirs.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rounding, floor, True, str(i), strict=True)
            else:
                np.testing.assert_array_equal(ours, theirs, str(i), strict=True)

    return check


def pairs(values, dtype):
    return np.array([*itertools.product(values, values)]).T.astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_one_float(check, dtype):
    names = "abs neg sign floor ceil round is_finite square sqrt rsqrt exp exp2 expm1 log log1p"
    names += " logistic tanh erf asin acos atan cbrt"

    def function(x):
        found = [getattr(lax, name)(x) for name in names.split()]
        found += [x.astype(kind) for kind in ("int32", "int64", "uint32", "uint64", bool)]
        return [*found, jnp.round(x), x**0, x**3, x**-2, 0 * x, x - x, x != x]

    check(function, np.array(FLOATS, dtype), rounding=100 * np.finfo(dtype).eps)
    waves = np.linspace(-40, 40, 99, dtype=dtype)
    check(lambda x: (lax.sin(x), lax.cos(x), lax.tan(x)), waves, rounding=100 * np.finfo(dtype).eps)
    inside = np.array([-1, -0.999999, -0.3, 0, 1e-9, 0.5, 0.99, 1], dtype)
    check(lax.erf_inv, inside, rounding=1e-5 if dtype == np.float32 else 1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_two_floats(check, dtype):
    names = ["add", "sub", "mul", "div", "max", "min", "pow", "eq", "ne", "lt", "le", "gt", "ge"]

    def function(a, b):
        found = [getattr(lax, name)(a, b) for name in names]
        return [*found, lax.clamp(a, b, a + 2), jnp.copysign(a, b)]

    tiny, eps = np.finfo(dtype).tiny, np.finfo(dtype).eps
    check(function, *pairs(FLOATS, dtype), rounding=1000 * eps, floor=tiny)
    moderate = [x for x in FLOATS if not (0 < abs(x) < 0.01 or 100 < abs(x) < np.inf)]
    check(lambda a, b: (lax.rem(a, b), a % 49), *pairs(moderate, dtype), rounding=eps)


def test_a_power_that_is_a_whole_number_is_exact(check):
    check(lax.pow, *pairs([0, 1, 2, 3, 4, 9, 10], np.float64))
    check(lambda k: jnp.ceil(8 * 2 ** (k / 4)), np.arange(100.0))
    check(lambda x: jnp.floor(x**0.5), np.arange(1.0, 300) ** 2)
    check(lambda x: jnp.floor(jnp.cbrt(x)), np.arange(1.0, 6) ** 3)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_functions_of_whole_numbers(check, dtype):
    names = "add sub mul div rem max min lt ge bitwise_and bitwise_or bitwise_xor shift_left"
    names += " shift_right_logical shift_right_arithmetic"

    def function(a, b):
        found = [getattr(lax, name)(a, b) for name in names.split()]
        found += [-a, ~a, lax.sign(a), lax.clz(a), lax.population_count(a), a // 7, a % 4, a >> 3]
        found.append(a * dtype(0x7D2511F5))
        return [*found, *(a.astype(kind) for kind in ("float32", "int32", "uint64", bool))]

    check(function, *pairs(WHOLE, dtype))


def test_functions_of_booleans(check):
    def function(a, b):
        return a & b, a | b, a ^ b, ~a, a == b, a != b, lax.max(a, b), lax.min(a, b), a.astype(int)

    check(function, *pairs([False, True], bool))


ARRAYS = {
    "products": lambda x, m, i: (x @ x, x @ m, m.T @ m, TABLE @ x, jnp.outer(x, x)),
    "shapes": lambda x, m, i: (
        *(m.reshape(2, 6).T, m.ravel(order="F"), x[None].squeeze(), m[::-1, 1::2]),
        *(jnp.tile(x, 2), lax.pad(m, 7.0, [(1, -1, 0), (-1, 2, 1)]), jnp.roll(x, 1)),
    ),
    "joins": lambda x, m, i: (jnp.append(x, m), jnp.split(m, 2, 1), jnp.stack([x, x], 1), *m),
    "reductions": lambda x, m, i: (
        *(m.sum(0), m.prod(), m.max(1), m.min(), (m > 0).all(0), (m > 1).any(), x[:0].sum()),
        *(m.argmax(1), m.argmin(), jnp.log(x).argmin(), m.cumsum(1), lax.cummax(x, reverse=True)),
    ),
    "picking": lambda x, m, i: (
        *(m[i], m[:, i], m[np.array([2, 0]), i], x[np.array([[0, 2], [1, 1]])], jnp.diag(m)),
        *(jnp.take(x, i), jnp.take(m, jnp.stack([i, 1]), 1), lax.dynamic_slice(m, (i, i), (2, 2))),
        jnp.take_along_axis(m, m.argmax(1)[:, None], 1),
        jax.vmap(lambda row, j: row[j])(m, i + jnp.arange(3)),
        jnp.searchsorted(np.linspace(-1, 1, 9), x),
    ),
    "tables": lambda x, m, i: (
        *(jnp.asarray(TABLE)[30 * i], jnp.asarray(TABLE, "float32")[jnp.stack([i, 50 * i]), 1]),
        *(
            jnp.take(TABLE, 40 * i, 0),
            (jnp.asarray(3 * TABLE).astype(int).astype(float))[i],
            lax.dynamic_slice(TABLE, (30 * i, i), (2, 2)),
        ),
    ),
    "updates": lambda x, m, i: (
        *(x.at[i].set(5), m.at[:, i].add(x), m.at[np.array([0, 0])].mul(2), x.at[i].max(0)),
        lax.dynamic_update_slice(m, x[None, :2], (i, i)),
        jax.grad(lambda v: v[jnp.stack([i, i, 0])].prod())(x),
        jax.vmap(lambda row, j: row.at[j].set(0))(m, i + jnp.arange(3)),
    ),
    "gradients": lambda x, m, i: jax.grad(
        jax.checkpoint(lambda v: jax.nn.softplus(v @ m).sum() + jax.nn.relu(v[0]) * v.prod())
    )(x),
    "composites": lambda x, m, i: (
        *(jnp.log2(abs(x)), jnp.polyval(m[0], x), jax.grad(lambda v: jnp.tanh(v).sum())(x)),
        *(jnp.interp(x, np.arange(3.0), m[:, 0]), jnp.linalg.norm(m), jax.nn.log_softmax(x)),
    ),
    "branches": lambda x, m, i: (
        lax.cond(x[0] > 0, lambda: (x * 2, 1.0, x), lambda: (-x, 2.0, x)),
        lax.switch(i, [lambda: x[0], lambda: 3.0, lambda: jnp.asarray(TABLE)[i, 0]]),
        lax.platform_dependent(tpu=lambda: x, default=lambda: 2 * x),
    ),
    "loops": lambda x, m, i: (
        lax.while_loop(lambda v: v @ v < 50, lambda v: 2 * v, x),
        lax.scan(lambda c, row: (c + row.sum(), c * row), 1.0, m, reverse=True),
        lax.fori_loop(0, 9, lambda k, c: (c[1], c[0], c[2] + x[k % 3], c[3]), (0.0, 1.0, 0.0, 5)),
        lax.fori_loop(0, 3, lambda k, c: lax.fori_loop(k, i, lambda j, d: d + j * x, c), x),
    ),
    "jax.random": lambda x, m, i: (
        random.normal(random.fold_in(random.key(3), i + 9), (2, 3)),
        jax.vmap(lambda key: random.randint(key, (2,), 0, 99))(random.split(random.key(i), 3)),
        random.uniform(random.split(random.PRNGKey(i))[1], dtype="float32"),
    ),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_functions_of_arrays(check, name):
    generator = np.random.default_rng(0)
    x, m = (generator.normal(size=(21, *shape)) for shape in [(3,), (3, 4)])
    check(ARRAYS[name], x, m, np.arange(21) % 11 - 5, rounding=1e-10, floor=1e-14)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (jnp.sort, "no operation 'sort'"),
        (lambda x: x.astype("bfloat16") + 1, "type bfloat16"),
        (lambda x: jax.debug.print("{}", x), "no operation 'debug_"),
        (lambda x: x[:, None] * np.ones(50), "over 100 operations"),
        (lambda x: jnp.broadcast_to(x, (10**9, 3)).sum(), "over 100 operations"),
    ],
)
def test_what_cannot_be_replayed_is_named(replayed, function, reason):
    with pytest.raises(Unsuitable, match=reason), jax.numpy_rank_promotion("allow"):
        replayed(function, np.ones((2, 3)), limit=100)


def test_an_operation_that_no_output_needs_is_no_obstacle(check):
    check(lambda x: (jnp.sort(x), x + 1)[1], np.eye(3))
