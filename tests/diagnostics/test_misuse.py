import jax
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


def test_apply_every_is_accumulation_too():
    with pytest.raises(InputError, match="Put the diagnostic inside"):
        diagnostics.distance(optax.chain(optax.sgd(0.1), optax.apply_every(16))).init(jnp.ones(2))


HEAVY = optax.sgd(0.1, 0.9)
NOT_AS_TOLD = {
    "adam": (optax.adam(0.1), "not the heavy ball"),
    "nesterov": (optax.sgd(0.1, 0.9, nesterov=True), "not the heavy ball"),
    "clipped": (optax.chain(optax.clip_by_global_norm(10.0), HEAVY), "not the heavy ball"),
    "decayed": (optax.chain(optax.add_decayed_weights(1e-5), HEAVY), "not the heavy ball"),
    "step_size": (optax.sgd(0.2, 0.9), "^step_size must be.*0.2"),
    "schedule": (optax.sgd(optax.linear_schedule(0.1, 0.01, 10, 10**5), 0.9), "^step_size.*0.01"),
    "momentum": (optax.sgd(0.1, 0.5), "^momentum must be.*0.5"),
    "plain": (optax.sgd(0.1), "^momentum must be"),
}


@pytest.mark.parametrize("rule", [diagnostics.yaida, diagnostics.sasa])
@pytest.mark.parametrize("case", NOT_AS_TOLD)
def test_the_relation_is_refused_where_it_is_false(rule, case):
    inner, message = NOT_AS_TOLD[case]
    with pytest.raises(InputError, match=message):
        jax.jit(rule(inner, 0.1, 0.9).init)(jnp.ones(2))


def test_a_traced_step_size_hides_neither_the_form_nor_the_momentum():
    def init(size, momentum, nesterov):
        return diagnostics.sasa(optax.sgd(size, 0.9, nesterov), size, momentum).init(jnp.ones(2))

    init = jax.jit(init, static_argnums=(1, 2))
    assert init(0.1, 0.9, False).clock == 0
    with pytest.raises(InputError, match="not the heavy ball"):
        init(0.1, 0.9, True)
    with pytest.raises(InputError, match=r"^momentum must be"):
        init(0.1, 0.5, False)


def test_the_trial_runs_inside_shard_map():
    def start(size, params):
        return diagnostics.status(diagnostics.sasa(optax.sgd(size, 0.9), size, 0.9).init(params))

    mesh, specs = jax.sharding.Mesh(jax.devices()[:1], "x"), (jax.P(), jax.P("x"))
    sharded = jax.shard_map(start, mesh=mesh, in_specs=specs, out_specs=jax.P())
    assert jax.jit(sharded)(0.1, jnp.ones(2)).scale == 1


@pytest.mark.parametrize(
    "inner",
    [
        optax.sgd(optax.linear_schedule(0.0, 0.1, 500), 0.9),
        optax.sgd(0.1, 0.9, accumulator_dtype=jnp.bfloat16),
        optax.inject_hyperparams(optax.sgd)(0.1, 0.9),
        optax.chain(optax.scale(-0.1), optax.trace(0.9)),
    ],
    ids=["warm-up", "bfloat16", "injected", "reordered"],
)
def test_the_heavy_ball_passes_however_it_is_written(inner):
    assert diagnostics.sasa(inner, 0.1, 0.9).init(jnp.ones(2)).clock == 0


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
