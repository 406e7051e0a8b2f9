"""Every parameter of the game and option of an encoder has an effect. The trainer's are tested with it."""

import jax
import numpy as np
import pytest

import jaxstaghunt as jsh
from jaxstaghunt._core.options import options_of, subset
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.observations import ENCODERS
from tests.scenes import HEIGHT, KEY, WIDTH, blind, pick, stepped_play

# Crowded, with lasting wounds and frail agents, so that every rule comes into play. It is a scene's size.
BASE = {
    "id": "StagHunt-Pair-v0",
    "height": HEIGHT,
    "width": WIDTH,
    "num_agents": 3,
    "resource_density": 0.4,
    "heal_delay": 3,
    "agent_health": 2,
    "max_turns": 99,
}
NEEDS = {
    **{name: {"area_attack": False} for name in ("single_tile_attack", "attack_range", "attack_radius")},
    **{name: {"resource_patches": 4} for name in ("patch_radius", "patch_distance")},
    "freeze_duration": {"punishment": "freeze"},
}
RULES = {
    "height": 6, "width": 7, "map": ["P1P2P1.2."] * 7, "wall_density": 0.5, "resource_density": 0.2,
    "stag_probability": 0.9, "stag_reward": 7, "hare_reward": 7, "stag_health": 3, "hare_health": 2,
    "health_regeneration_rate": 0, "heal_delay": 1, "stag_regeneration_cooldown": 4,
    "hare_regeneration_cooldown": 4, "site_cooldown": 2, "resource_respawn": "off", "num_agents": 2,
    "num_agents_to_spawn": 2, "agent_config": [{}, {}, {"can_hunt": False}], "agent_health": 1,
    "respawn_lag": 2, "random_agent_spawning": False, "spawn_points": [[1, 1], [1, 2], [1, 3]],
    "simplified_movement": False, "disabled_actions": ["PUNISH"], "area_attack": False,
    "single_tile_attack": False, "attack_range": 1, "attack_cooldown": 0, "attack_cost": 1, "beam_length": 2,
    "beam_radius": 0, "beam_cooldown": 0, "punish_cost": 1, "reward_sharing_radius": 0,
    "accurate_reward_allocation": True, "max_turns": 30, "random_max_turns": True, "punishment": "freeze",
    "freeze_duration": 2, "attack_radius": 1, "punish_shape": "box", "punish_victims": "first",
    "resource_patches": 2, "patch_radius": 2, "patch_distance": 9,
}  # fmt: skip
TRAITS = {
    "can_hunt": False,
    "can_receive_shared_reward": False,
    "exclusive_reward": True,
    "stag_reward": 7,
    "hare_reward": 7,
}
VIEWS = {
    "vision_radius": 2, "embedding_size": 1, "use_wounded_stag": True, "rotate_view": True,
    "hidden_identity": ["kind"], "view_size": 5, "view": "minigrid", "see_through_walls": False,
    "num_tokens": 5, "show_health": False, "resource_names": ["wood", "stag"],
}  # fmt: skip


# These act as an episode starts, so no turn need be compiled for them.
AT_THE_START = {
    "height", "width", "map", "wall_density", "resource_density", "stag_probability", "num_agents",
    "num_agents_to_spawn", "random_agent_spawning", "spawn_points", "max_turns", "random_max_turns",
    "resource_patches", "patch_radius", "patch_distance",
}  # fmt: skip


def make(**params):
    return jsh.make(**BASE | params)


def start(**params):
    env = make(**params)
    return env.to_dict(blind(env).reset(KEY)[0])


def states_of(seed=0, **params):
    """Random play from the places of the base game's start, so that no other reset need be compiled."""
    env, first = make(**params), start()
    agents = [subset(agent, ("row", "col", "facing")) for agent in first["agents"]]
    return stepped_play(env, seed, 120, env.from_dict({"grid": first["grid"], "agents": agents}))[0]


def play(seed=0, **params):
    states = states_of(seed, **params)
    return states.grid, states.position, states.facing, states.last_reward, states.punish_beams


def differ(one, other):
    return not all(map(np.array_equal, jax.tree.leaves(one), jax.tree.leaves(other)))


@pytest.mark.filterwarnings("ignore:.* has no effect")
@pytest.mark.parametrize("name", options_of(Game))
def test_a_parameter_changes_the_play(name):
    base = NEEDS.get(name, {})
    changed = base | {name: RULES[name]}
    if name in AT_THE_START:
        assert start(**base) != start(**changed)
    else:
        # Some act only in rare turns, such as one with two agents in a beam.
        assert any(differ(play(seed, **base), play(seed, **changed)) for seed in range(20))


@pytest.mark.parametrize("name", sorted(options_of(RosterEntry).keys() - {"kind"}))
def test_a_trait_changes_the_play(name):
    assert differ(play(), play(agent_config=[{name: TRAITS[name]}] * 3))


@pytest.mark.parametrize(
    ("encoder", "name"), [(encoder, name) for encoder in ENCODERS for name in options_of(ENCODERS[encoder])]
)
def test_an_option_changes_what_is_seen(encoder, name):
    states, base = states_of(), {"view": "minigrid"} if name == "see_through_walls" else {}
    usual, changed = (
        jsh.make(**BASE, observation=encoder, **base, **change) for change in ({}, {name: VIEWS[name]})
    )
    assert any(
        differ(usual.observe(pick(states, turn)), changed.observe(pick(states, turn))) for turn in range(120)
    )
