"""Random configurations under random play. Each structure compiles once; Hypothesis varies the rest."""

import json

import chex
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxstaghunt as jsh
from jaxstaghunt.game.snapshots import from_arrays, to_arrays
from tests.game.plain_rules import PlainGame
from tests.scenes import RAW_KEY, blind, pick, stepped_play

pytestmark = pytest.mark.filterwarnings("ignore:.* has no effect")

TURNS = 40


def random_structure(seed):
    """Static parameters, on grids that are not square."""
    rng = np.random.default_rng(seed)
    num_agents, height = int(rng.integers(2, 7)), int(rng.integers(5, 9))
    switches = ("simplified_movement", "area_attack", "single_tile_attack", "random_agent_spawning")
    return {
        "height": height,
        "width": height + int(rng.integers(1, 4)),
        "num_agents": num_agents,
        "num_agents_to_spawn": int(rng.integers(2, num_agents + 1)),
        "resource_respawn": ["elsewhere", "in_place", "off"][seed % 3],
        "accurate_reward_allocation": seed % 2 == 1,
        **{name: bool(rng.integers(2)) for name in switches},
        **{name: int(rng.integers(1, 5)) for name in ("attack_range", "beam_length", "beam_radius")},
        "vision_radius": 1,
        "punishment": ["remove", "freeze"][seed // 3],
        "punish_shape": ["fan", "box"][seed % 2],
        "punish_victims": ["first", "all"][seed % 3 // 2],
        "attack_radius": seed % 3,
        "resource_patches": seed % 3,
    }


def without_chance(structure):
    """The plain rules draw nothing, so their agents and resources return to their own cells."""
    mode = "off" if structure.get("resource_respawn") == "off" else "in_place"
    return structure | {"random_agent_spawning": False, "resource_respawn": mode}


STRUCTURES = [without_chance(random_structure(seed)) for seed in range(6)]
WITH_CHANCE = [random_structure(seed) | {"random_agent_spawning": True} for seed in (0, 3)]
CORNERS = [
    {"height": 5, "width": 5, "num_agents": 1, "vision_radius": 6},
    {"map": ["P1a.W.", ".2PW.P", "aa..1P"], "num_agents": 4, "resource_respawn": "elsewhere"},
    {"height": 9, "width": 11, "num_agents": 40, "accurate_reward_allocation": True, "vision_radius": 1},
]
SEEDS = st.integers(0, 2**31 - 1)
VALUES = st.integers(-8, 400).map(lambda quarters: quarters / 4)
TIMERS = (
    "heal_delay",
    "stag_regeneration_cooldown",
    "hare_regeneration_cooldown",
    "site_cooldown",
    "attack_cooldown",
    "beam_cooldown",
    "reward_sharing_radius",
    "health_regeneration_rate",
)
SWEPT = st.fixed_dictionaries(
    {
        "wall_density": st.sampled_from([0.5, 0, 1]),
        "resource_density": st.sampled_from([0.4, 0.1, 1]),
        **dict.fromkeys(("stag_reward", "hare_reward", "attack_cost", "punish_cost"), VALUES),
        **dict.fromkeys(("stag_health", "hare_health", "agent_health", "respawn_lag"), st.integers(1, 3)),
        "freeze_duration": st.integers(1, 4),
        "patch_radius": st.sampled_from([2, 1, 9]),
        **dict.fromkeys(TIMERS, st.integers(0, 3)),
    }
)
MEMBER = st.fixed_dictionaries(
    dict.fromkeys(("can_hunt", "can_receive_shared_reward", "exclusive_reward"), st.booleans()),
    optional={"stag_reward": VALUES, "hare_reward": VALUES},
)


def play(structure, swept, seed):
    env = jsh.make(max_turns=TURNS, **structure, **swept)
    return env, *stepped_play(env, seed, TURNS)


@pytest.mark.parametrize("structure", STRUCTURES + WITH_CHANCE + CORNERS)
@settings(max_examples=12)
@given(swept=SWEPT, seed=SEEDS)
def test_nothing_overlaps_rewards_add_up_and_snapshots_lose_nothing(structure, swept, seed):
    env, states, timesteps = play(structure, swept, seed)
    grids, events = np.asarray(states.grid), timesteps.events
    for grid, positions, active in zip(grids, np.asarray(states.position), timesteps.active, strict=True):
        assert len(np.unique(positions[active], axis=0)) == active.sum()
        assert not grid[tuple(positions[active].T)].any()
    assert ((grids == 1) == (grids[0] == 1)).all()
    assert states.spawned.sum(axis=1).tolist() == [env.params["num_agents_to_spawn"]] * TURNS

    prizes = events.stags.sum() * swept["stag_reward"] + events.hares.sum() * swept["hare_reward"]
    assert timesteps.reward.sum() == pytest.approx(prizes - events.costs.sum(), rel=1e-4, abs=0.02)
    earned = events.shares.sum(axis=(0, 1)) - events.costs.sum(axis=0)
    assert timesteps.reward.sum(axis=0) == pytest.approx(earned, rel=1e-4, abs=0.02)
    assert not timesteps.reward[~states.spawned].any()

    chex.assert_trees_all_equal(from_arrays(to_arrays(states)), states, strict=True)
    totals, restored = set(), []
    for turn in range(0, TURNS, 4):
        snapshot = json.loads(json.dumps(env.to_dict(pick(states, turn))))
        restored.append(env.from_dict(snapshot))
        gone = [sand["waiting"] for sand in snapshot["sand"]]
        if env.params["resource_respawn"] == "off":
            gone = ["stag"] * states.stags[turn].sum() + ["hare"] * states.hares[turn].sum()
        totals.add(
            ((grids[turn] == 2).sum() + gone.count("stag"), (grids[turn] == 3).sum() + gone.count("hare"))
        )
    assert len(totals) == 1
    restored = jax.tree.map(lambda *leaves: np.array(leaves), *restored)
    chex.assert_trees_all_equal(restored, pick(states, slice(0, TURNS, 4)), strict=True)


@pytest.mark.parametrize("structure", [*STRUCTURES, {**CORNERS[2], "disabled_actions": ["BACKWARD"]}])
@settings(max_examples=12)
@given(swept=SWEPT, seed=SEEDS, data=st.data())
def test_the_game_agrees_with_the_plain_rules(structure, swept, seed, data):
    count, rng = structure["num_agents"], np.random.default_rng(seed)
    roster = data.draw(st.lists(MEMBER, min_size=count, max_size=count))
    env = jsh.make(max_turns=TURNS - 2, agent_config=roster, **without_chance(structure), **swept)
    state, _ = blind(env).reset(jax.random.key(seed))
    plain = PlainGame(env.params, env.to_dict(state))
    for _ in range(TURNS):
        actions, order = rng.choice([*range(9), 1, 7, 7, 7, 8], count), rng.permutation(count)
        state, timestep = blind(env).step(RAW_KEY, state, actions, order=order)
        assert timestep.reward.tolist() == pytest.approx(plain.play(actions, order), abs=1e-3)
        assert_same(env.to_dict(state), plain)


def assert_same(snapshot, plain):
    assert "".join(snapshot["grid"]) == "".join(plain.grid.values())
    assert {(w["row"], w["col"]): w["damage"] for w in snapshot["wounds"]} == {
        cell: wound["damage"] for cell, wound in plain.wounds.items()
    }
    assert {(sand["row"], sand["col"]) for sand in snapshot["sand"]} == set(plain.defeats)
    for action, cells in plain.beams.items():
        assert set(map(tuple, snapshot[f"{action.lower()}_beams"])) == cells
    for i, expected in plain.agents.items():
        agent = snapshot["agents"][i]
        assert (agent["row"], agent["col"]) == (expected["cell"] or (None, None))
        assert all(agent[key] == expected[key] for key in ("facing", "health", "stags", "hares"))
        assert agent.get("frozen", 0) == max(expected["thaws"] - plain.t, 0)
