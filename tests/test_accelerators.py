"""What can be checked of GPUs and TPUs without one, on the programs that are exported for them."""

import re
from functools import partial

import chex
import jax
import jax.export
import jax.numpy as jnp
import pytest

import jaxstaghunt as jsh
from jaxstaghunt import mappo
from jaxstaghunt._core import tuning
from jaxstaghunt.env import blank_state
from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.mappo.cells import linear_recurrence
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.observations import ENCODERS
from jaxstaghunt.runs import loop
from jaxstaghunt.training.learner import make_experiment
from jaxstaghunt.training.updates import begin, learn
from tests.manual import ROOT
from tests.rules.examples import Wage
from tests.scenes import KEY
from tests.toys import BRIEF, FULL, FULL_GAME, FULL_IQN, SMALL, with_players

COMPILERS_OWN_CALLS = {"Sharding"}


def exported(function, *arguments, platforms=("cuda", "tpu")):
    """JAX refuses to export a host callback."""
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments).mlir_module()


def assert_stays_on_the_device_in_32_bits(program):
    assert not re.search(r"stablehlo\.(infeed|outfeed|send|recv)", program)
    assert set(re.findall(r"custom_call @([\w.]+)", program)) <= COMPILERS_OWN_CALLS
    # Scalars are let off: jax 0.12 lowers its own loop counters to 64 bits.
    assert not re.search(r"(->|:) tensor<(\d+x)+(f64|ui64|i64)>\s*loc", program)


def step_of(env, **options):
    batch = jsh.VectorEnv(env, 64)
    states = jax.eval_shape(jax.vmap(lambda _: blank_state(env)), jnp.arange(64))
    return exported(batch.step, KEY, states, jnp.zeros((64, env.num_agents), jnp.int32), **options)


@pytest.mark.parametrize("observation", ENCODERS)
def test_a_step_stays_on_the_device_and_sorts_nothing(observation):
    program = step_of(jsh.make(observation=observation))
    assert_stays_on_the_device_in_32_bits(program)
    assert "stablehlo.sort" not in program


def test_the_program_of_a_step_does_not_grow_with_the_agents():
    few, many = (step_of(jsh.make(num_agents=count)).count("stablehlo.") for count in (4, 32))
    assert many < 1.1 * few


def test_an_update_stays_on_the_device_and_its_buffers_are_donated():
    experiment = make_experiment(MAPPO, jsh.make(), {"num_devices": 1})
    shapes = jax.eval_shape(
        lambda: jax.tree.map(lambda leaf: leaf[None], (experiment, begin(experiment, KEY)))
    )
    assert_stays_on_the_device_in_32_bits(exported(loop.advance_all, *shapes))
    trainings = loop.advance_all.trace(*shapes).args_info[0][1]
    assert all(leaf.donated for leaf in jax.tree.leaves(trainings))


def test_only_a_cpu_gets_the_scatter_that_stops_fusion():
    cpu, gpu = (
        exported(tuning.materialised, jnp.ones(3), 0, platforms=[platform]) for platform in ("cpu", "cuda")
    )
    assert ("stablehlo.scatter" in cpu, "stablehlo.scatter" in gpu) == (True, False)


def assert_both_forms_agree(monkeypatch, work, atol=0):
    usual, asked = work(), []
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda cpu, default: asked.append(1) or default())
    with jax.default_matmul_precision("highest"):  # A CPU has no other, but JAX then traces everything anew.
        chex.assert_trees_all_close(work(), usual, rtol=0, atol=atol)
    assert asked


@pytest.mark.parametrize(
    "params", [{"vision_radius": 1}, {"num_agents": 6, "observation": "tokens"}], ids=["few", "many"]
)
def test_the_form_for_accelerators_plays_the_same_game(monkeypatch, params):
    env = jsh.make(
        height=5,
        width=6,
        max_turns=15,
        random_max_turns=True,
        agent_health=1,
        respawn_lag=2,
        resource_density=0.6,
        **params,
    )
    batch = jsh.VectorEnv(env, 20)
    start, keys = batch.reset(KEY)[0], jax.random.split(KEY, 40)  # Later resets take both forms.

    def turn(states, key):
        return batch.step(key, states, jax.random.choice(key, jnp.array([1, 5, 7, 8]), (20, env.num_agents)))

    def play():
        timesteps = jax.device_get(jax.lax.scan(turn, start, keys)[1])
        assert min(timesteps.events.removed.sum(), timesteps.events.hares.sum()) > 5
        return timesteps

    assert_both_forms_agree(monkeypatch, play)


def test_the_form_for_accelerators_learns_the_same(monkeypatch):
    def train():
        run = mappo.train(jsh.make("StagHunt-Pair-v0", **SMALL), **BRIEF)
        return run.policy.weights, [row["mean_return"] for row in run.metrics]

    assert_both_forms_agree(monkeypatch, train, atol=1e-5)


def test_the_form_for_accelerators_stores_the_same_outputs_of_a_scan(monkeypatch):
    def step(total, number):
        block = number * jnp.arange(6).reshape(2, 3)
        outputs = {"floats": (total / 3, block / 7), "whole": (block, 2**30 + number), "flags": block > 4}
        return total + number, outputs | {"bytes": block.astype(jnp.uint8), "empty": block[:0], "none": None}

    def scanned():
        result = jax.jit(lambda numbers: tuning.packed_scan(step, 0, numbers))(jnp.arange(5))
        chex.assert_trees_all_equal_shapes_and_dtypes(
            result, jax.eval_shape(lambda: jax.lax.scan(step, 0, jnp.arange(5)))
        )
        return result

    assert_both_forms_agree(monkeypatch, scanned)


def test_the_form_for_accelerators_gives_the_same_memories(monkeypatch):
    kept, added = jax.random.uniform(KEY, (2, 11, 2, 3))

    def recalled():
        return jax.jit(partial(linear_recurrence, added[0]))(kept.at[4].set(0), added)

    assert_both_forms_agree(monkeypatch, recalled, atol=1e-6)


def test_one_module_asks_for_the_platform():
    asking = [
        path.name for path in (ROOT / "jaxstaghunt").rglob("*.py") if "platform_dependent" in path.read_text()
    ]
    assert asking == ["tuning.py"]


def test_unneeded_work_is_skipped_under_nested_vmaps():
    def work(flag):
        return tuning.cond_any(flag, lambda: jnp.int32(1), jnp.int32(0))

    nested = jax.vmap(jax.vmap(work))
    assert nested(jnp.zeros((2, 3), bool)).sum() == 0
    assert nested(jnp.zeros((2, 3), bool).at[1, 2].set(True)).sum() == 6


def test_a_cpu_stops_a_loop_when_no_member_needs_it():
    def rounds(need):
        return tuning.while_needed(lambda done: done < need, lambda _, done: done + 1, 0 * need, 5)

    assert jax.vmap(jax.vmap(rounds))(jnp.array([[0, 1], [3, 2]])).tolist() == [[3, 3], [3, 3]]
    assert (rounds(jnp.int32(0)), rounds(jnp.int32(9))) == (0, 5)


@pytest.mark.parametrize(("learner", "options"), [(MAPPO, FULL), (IQN, FULL_IQN)], ids=["mappo", "iqn"])
def test_a_rollout_whose_ends_are_known_needs_no_branch_and_learns_the_same(learner, options):
    options = options | {"tasks": options["tasks"] | {"max_turns": {"choice": [4, 5, 7]}}}
    experiment = make_experiment(learner, jsh.make("StagHunt-Pair-v0", **FULL_GAME), with_players(options))
    assert experiment.ends_are_known
    known, general = (learn(each, KEY) for each in (experiment, experiment.replace(ends_are_known=False)))
    chex.assert_trees_all_close(known, general, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({"max_turns": 3}, {}),
        ({"random_max_turns": True}, {}),
        ({"rules": [Wage()]}, {}),
        ({}, {"tasks": {"max_turns": {"schedule": [50, 3]}}}),
    ],
)
def test_ends_are_not_known_where_an_episode_may_be_shorter_than_a_rollout(params, options):
    assert not make_experiment(MAPPO, jsh.make(**params), BRIEF | options).ends_are_known
