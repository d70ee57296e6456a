"""Idiomatic JAX: jit(vmap(scan)) with jax.random, jax.grad and optax, in float32."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.cases import answers, serve


def prepare(case, pflug_only=False):
    curvatures = jnp.asarray(case.curvatures)
    root, spread = jnp.sqrt(curvatures), jnp.asarray(case.start_spread)
    optimizer, lead = optax.sgd(case.step_size), max(case.burn_in, 1)

    def risk(theta):
        return jnp.sum(curvatures * theta**2) / 2

    def loss(theta, key):
        if case.problem == "quadratic":
            return risk(theta) + (root * jax.random.normal(key, (case.dim,))) @ theta
        normals = jax.random.normal(key, (case.dim + 1,))
        return ((root * normals[:-1]) @ theta - normals[-1]) ** 2 / 2

    def chain(key):
        start_key, key = jax.random.split(key)

        def step(carry, n):
            theta, state, previous, sums = carry
            gradient = jax.grad(loss)(theta, jax.random.fold_in(key, n))
            update, state = optimizer.update(gradient, state)
            theta, product = optax.apply_updates(theta, update), gradient @ previous
            terms = (product,) if pflug_only else (product, product**2, risk(theta))
            sums = tuple(s + (n >= lead) * t for s, t in zip(sums, terms, strict=True))
            return (theta, state, gradient, sums), None

        theta = spread * jax.random.normal(start_key, (case.dim,))
        carry = theta, optimizer.init(theta), 0 * theta, (0.0,) * (1 if pflug_only else 3)
        sums = jax.lax.scan(step, carry, jnp.arange(lead + case.steps))[0][3]
        return [total / case.steps for total in sums]

    chains = jax.jit(jax.vmap(chain))

    def run(seed):
        means = chains(jax.random.split(jax.random.key(seed), case.chains))
        return answers(*means * 3)[:1] if pflug_only else answers(*means)

    return run


if __name__ == "__main__":
    serve(prepare)
