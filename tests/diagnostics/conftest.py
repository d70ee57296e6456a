from typing import Any, NamedTuple

import jax
import optax
import pytest

from sgdsim.diagnostics import status


class Run(NamedTuple):
    params: Any
    state: Any
    gradients: Any
    history: Any  # The status after each step.


@pytest.fixture(scope="session")
def train():
    """Minimise curvature * |params|^2 / 2 with the given gradient noise, one row a step."""

    def run(optimizer, params, noise, state=None, curvature=1.0):
        def step(carry, draw):
            params, state = carry
            gradient = jax.tree.map(lambda p, x: curvature * p + x, params, draw)
            update, state = optimizer.update(gradient, state, params)
            return (optax.apply_updates(params, update), state), (gradient, status(state))

        state = optimizer.init(params) if state is None else state
        final, records = jax.lax.scan(step, (params, state), noise)
        return Run(*final, *records)

    return run
