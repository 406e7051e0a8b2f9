"""`env.edit`, on hand-built scenes and on random states."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.invariants import invariants
from jaxstaghunt.game.edits import EDITABLE
from tests.scenes import ATTACK, NOOP, RAW_KEY, Scene, blind, freezing, pick, random_play

FIELDS = [name for name in EDITABLE if name != "memory"]
GAMES = [Scene(">", accurate_reward_allocation=True).env, freezing(">").env]
SEEDS = st.integers(0, 2**31 - 1)
edit = jax.jit(lambda env, state, fields: env.edit(state, **fields))
holds = jax.jit(invariants)


def edited(scene, **changes):
    """`changes` has, for each accessor, the entries to set."""
    fields = {name: np.array(getattr(scene.state, name)) for name in changes}
    for name, entries in changes.items():
        for index, value in entries.items():
            fields[name][index] = value
    scene.state = edit(scene.env, scene.state, fields)
    return scene


def test_what_is_new_on_a_cell_starts_afresh_and_the_rest_stays():
    wounds = [{"row": 0, "col": col, "damage": 1, "turns_ago": 2} for col in (1, 2)]
    sand = [{"row": 0, "col": col, "turns_ago": 1, "waiting": "hare"} for col in (3, 4)]
    scene = edited(
        Scene(">11...", extra={"wounds": wounds, "sand": sand}), grid={(0, 1): 3, (0, 3): 2, (0, 5): 1}
    )
    assert (scene.picture, scene.snapshot["sand"]) == (">211:W", sand[1:])
    assert scene.snapshot["wounds"] == [wounds[1] | {"attackers": []}]


def test_a_deeper_wound_is_a_new_hit_and_none_kills():
    scene = Scene(">1", stag_health=3, extra={"wounds": [{"row": 0, "col": 1, "damage": 1, "turns_ago": 5}]})
    (wound,) = edited(scene, damage={(0, 1): 7, (0, 0): 1}).snapshot["wounds"]
    assert (wound["damage"], wound["turns_ago"]) == (2, 0)


@pytest.mark.parametrize(
    ("positions", "picture"),
    [
        ({0: (0, 1), 1: (0, 0)}, "<>v.1"),  # A swap,
        ({0: (0, 1), 1: (0, 2), 2: (0, 3)}, ".><v1"),  # and a queue.
        ({0: (0, 1), 1: (0, 2), 2: (0, 4)}, "><v.1"),  # The stag stops all three.
        ({0: (0, 3), 1: (0, 3), 2: (0, 0)}, "><v.1"),  # Two want one cell.
        ({0: (0, -2), 1: (0, 9), 2: (1, 0)}, "><v.1"),
        ({0: (-1, -1), 1: (0, 0)}, "<.v.1"),
    ],
)
def test_agents_move_at_once_and_only_where_there_is_room(positions, picture):
    assert edited(Scene("><v.1"), position=positions).picture == picture


def test_prey_and_an_agent_can_swap_but_never_share_a_cell():
    assert edited(Scene(">1"), position={0: (0, 1)}, grid={(0, 0): 2, (0, 1): 0}).picture == "1>"
    assert edited(Scene(">."), grid={(0, 0): 2, (0, 1): 9}).picture == ">."


def test_at_0_health_an_agent_leaves_and_only_a_position_brings_it_back():
    scene = edited(Scene(">."), health={0: 0, 1: 3}, pending_reward={0: 2, 1: 2})
    assert (scene.picture, scene.state.pending_reward.tolist()) == ("..", [2, 0, 0])
    assert edited(scene.play(), health={0: 4}).picture == ".."
    edited(scene, position={0: (0, 1), 1: (0, 0)})
    assert (scene.picture, scene.state.health.tolist(), scene.state.turns_away[0]) == (".>", [5, 0, 0], 0)


def test_where_punishment_freezes_health_and_the_timer_go_together():
    scene = edited(freezing(">>>", agents=[{}, {}, {"frozen": 2}]), health={0: 0}, frozen={1: 7, 2: 0})
    assert (scene.state.frozen.tolist(), scene.state.health.tolist()) == ([3, 7, 0], [0, 0, 1])
    assert edited(scene, position={2: (-1, -1)}).picture == ">>>"
    with pytest.raises(ValueError, match="turns_away cannot be edited"):
        edited(scene, turns_away={0: 1})


def test_time_runs_only_forward_and_within_max_turns():
    assert edited(Scene(">").wait(2), turn={(): 1}).state.turn == 2
    assert edited(Scene(">"), length={(): 99}).state.length == 50
    assert edited(Scene(">"), length={(): 1}).play().timestep.truncated


def test_strict_raises_for_an_impossible_edit_also_under_jit_and_vmap():
    scene, message = Scene(">1"), r"impossible edit: position\[(1, )?0, 1\] cannot be 1, and would be 0"
    here, there = scene.state.position, scene.state.position.at[0, 1].set(1)

    def move(position):
        return scene.env.edit(scene.state, strict=True, position=position)

    with pytest.raises(ValueError, match=message):
        move(there)
    assert jax.jit(jax.vmap(move))(jnp.stack([here, here])).turn.tolist() == [0, 0]
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(jax.jit(jax.vmap(move))(jnp.stack([here, there])))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"positon": 0}, "unknown accessor to edit 'positon'; did you mean 'position'"),
        ({"words": 0}, "unknown accessor to edit 'words'"),
        ({"active": 0}, "active cannot be edited: edit position or health"),
        ({"health": 1}, r"health must have shape \(3,\), not \(\)"),
        ({"grid": np.zeros((9, 7), int)}, r"grid must have shape \(7, 9\), not \(9, 7\)"),
        ({"health": [0.5] * 3}, "health must be integers, not float32"),
        ({"interacted": [1] * 3}, "interacted must be booleans"),
        ({"facing": "north"}, "facing must be an array of shape"),
        ({"frozen": [3, 0, 0]}, "frozen cannot be edited.*punishment='freeze'"),
        ({"wounded_by": np.ones((7, 9, 3), bool)}, "only a game with accurate_reward_allocation keeps it"),
        ({"memory": {"Tax": 0}}, "no rule called Tax has a memory"),
    ],
)
def test_a_wrong_name_or_shape_is_refused_when_it_is_traced(fields, message):
    scene = Scene(">")
    with pytest.raises((ValueError, TypeError), match=message):
        jax.eval_shape(lambda state: scene.env.edit(state, **fields), scene.state)


def two_states(env, seed):
    env = env.replace(resource_density=0.3, heal_delay=3, stag_health=3, agent_health=2)
    states = [jax.device_get(random_play(env, jax.random.key(each), 40)[0]) for each in (seed, seed + 1)]
    return env, pick(states[0], seed % 20), pick(states[1], 20 + seed % 19)


def fields_of(state):
    return jax.device_get(_fields_of(state))


@jax.jit
def _fields_of(state):
    lacking = "frozen" if state.frozen_for is None else "turns_away"
    return {name: getattr(state, name) for name in FIELDS if name != lacking}


@pytest.mark.parametrize("env", GAMES, ids=["remove", "freeze"])
@settings(max_examples=40)
@given(seed=SEEDS)
def test_the_same_values_change_nothing_and_those_of_another_state_read_back(env, seed):
    env, state, other = two_states(env, seed)
    chex.assert_trees_all_equal(jax.device_get(edit(env, state, fields_of(state))), state, strict=True)
    chex.assert_trees_all_equal(fields_of(edit(env, state, fields_of(other))), fields_of(other))


@pytest.mark.parametrize("env", GAMES, ids=["remove", "freeze"])
@settings(max_examples=60)
@given(seed=SEEDS, share=st.sampled_from([0.1, 0.5]))
def test_any_edit_leaves_a_state_that_a_snapshot_takes_and_that_keeps_the_invariants(env, seed, share):
    (env, state, _), rng = two_states(env, seed), np.random.default_rng(seed)
    fields = {
        name: np.where(rng.random(old.shape) < share, rng.integers(-1, 6, old.shape).astype(old.dtype), old)
        for name, old in fields_of(state).items()
    }
    before = edit(env, state, fields | {"length": state.length})
    chex.assert_trees_all_equal(env.from_dict(env.to_dict(before)), before, strict=True)
    after, timestep = blind(env).step(
        RAW_KEY, before, rng.choice([NOOP, 1, ATTACK, 8], 3), rng.permutation(3)
    )
    assert [name for name, each in holds(env, before, after, timestep.events).items() if not each] == []
