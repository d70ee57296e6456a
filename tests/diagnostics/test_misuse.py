import jax.numpy as jnp
import optax
import pytest

from sgdsim import InputError, diagnostics


def cuts_after(optimizer, params, steps):
    state = optimizer.init(params)
    for _ in range(steps):
        _, state = optimizer.update(params, state, params)
    return int(diagnostics.status(state).cuts)


@pytest.mark.parametrize("form", [lambda m: m, lambda m: optax.chain(m.gradient_transformation())])
def test_accumulation_belongs_outside(form):
    with pytest.raises(InputError, match="Put the diagnostic inside"):
        diagnostics.distance(form(optax.MultiSteps(optax.sgd(0.1), 4))).init(jnp.ones(2))


@pytest.mark.parametrize("rule", [diagnostics.yaida, diagnostics.sasa])
def test_a_momentum_that_the_rule_is_not_told_is_refused(rule):
    with pytest.raises(InputError, match="momentum"):
        rule(optax.sgd(0.1, 0.9), 0.1).init(jnp.ones(2))


@pytest.mark.parametrize(
    ("schedule", "tests"),
    [(lambda n: 2 * n, [1, 2, 4, 8]), (lambda n: 1.5 * n.astype(float) + 1, [1, 3, 6, 10])],
)
def test_a_loose_schedule_still_tests(schedule, tests):
    rule = diagnostics.Rule(
        start=lambda params: (),
        test=lambda memory, step: (step.scale, step.age > 0, memory),
        action=diagnostics.cut_by(0.5),
        schedule=schedule,
    )
    assert cuts_after(diagnostics.wrap(optax.sgd(0.1), rule), jnp.ones(1), 12) == len(tests)


def test_a_partition_may_have_an_unused_label():
    rules = {label: diagnostics.distance(optax.sgd(0.1)) for label in "ab"}
    assert cuts_after(optax.partition(rules, {"w": "a"}), {"w": jnp.ones(2)}, 3) == 0
