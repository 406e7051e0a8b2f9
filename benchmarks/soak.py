"""Play many steps across varied games, and count the turns that break an invariant."""

import argparse
import sys
import warnings
from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

import jaxstaghunt as jsh
from benchmarks import machine
from benchmarks.invariants import invariants
from jaxstaghunt.rules import Gifts, Reputation, Rounds, Talk

VARIANTS, ENVS, TURNS = 16, 32, 250  # Of swept values; for each variant; in each compiled call.
ODDS = np.array([1, 1, 3, 1, 1, 1, 1, 1, 5, 3, 1])  # Of the actions -1 to 9: violent, and sometimes unknown.
TIMERS = (
    "heal_delay", "health_regeneration_rate", "stag_regeneration_cooldown", "hare_regeneration_cooldown",
    "site_cooldown", "attack_cooldown", "beam_cooldown", "reward_sharing_radius",
)  # fmt: skip
STRUCTURES: list[dict[str, Any]] = [
    {},
    {"id": "StagHunt-Pair-v0", "height": 5, "width": 7, "random_max_turns": True},
    {"id": "StagHunt-Teams-IndObs-v0", "accurate_reward_allocation": True, "simplified_movement": False},
    {"map": ["P1a.W.", ".2PW.P", "aa..1P"], "num_agents": 4, "random_agent_spawning": False},
    {"map": ["P1a.W.", ".2PW.P", "aa..1P"], "num_agents": 3, "resource_respawn": "elsewhere"},
    {
        "height": 7,
        "width": 6,
        "num_agents": 5,
        "num_agents_to_spawn": 3,
        "area_attack": False,
        "resource_respawn": "off",
    },
    {
        "height": 8,
        "width": 8,
        "area_attack": False,
        "single_tile_attack": False,
        "beam_length": 4,
        "beam_radius": 1,
    },
    {
        "height": 4,
        "width": 9,
        "num_agents": 2,
        "resource_respawn": "in_place",
        "disabled_actions": ["BACKWARD"],
    },
    {"height": 6, "width": 6, "num_agents": 8, "accurate_reward_allocation": True, "random_max_turns": True},
    {"id": "StagHunt-Arena-v0"},
    {"height": 3, "width": 4, "num_agents": 1},
    {"id": "StagHunt-Groups-v0", "height": 8, "width": 9},
    {"height": 6, "width": 7, "num_agents": 6, "num_agents_to_spawn": 5, "punishment": "freeze"},
    {"height": 7, "width": 7, "num_agents": 4, "punish_victims": "first", "resource_patches": 3},
    {
        "height": 6,
        "width": 8,
        "accurate_reward_allocation": True,
        "rules": [jsh.rules.WanderingPrey(0.9, 0.5)],
    },
    {"height": 6, "width": 6, "num_agents": 3, "rules": [Talk(radius=2, mute=(1,)), Gifts(2.5)]},
    {
        "height": 6,
        "width": 7,
        "num_agents": 5,
        "num_agents_to_spawn": 4,
        "rules": [Reputation(0.2), Rounds(turns=7, size=3, by_choice=True), Gifts(), Talk(words=1)],
    },
    {
        "map": ["P1a.W.", ".2PW.P", "aa..1P"],
        "num_agents": 4,
        "random_agent_spawning": False,
        "punishment": "freeze",
        "rules": [Gifts(), Rounds(turns=5, network=((0, 1), (1, 2), (2, 3))), Reputation()],
    },
]


def variant(env: jsh.Env, rng: np.random.Generator) -> jsh.Env:
    traits = "can_hunt", "can_receive_shared_reward", "exclusive_reward"
    return env.replace(
        agent_config=[
            {"kind": kind, **dict(zip(traits, rng.random(3) < (0.8, 0.8, 0.2), strict=True))}
            for kind in env.game.agent_config.kinds
        ],
        max_turns=rng.integers(1, 120),
        **{
            name: rng.choice([0, 1, *rng.random(4)])
            for name in ("wall_density", "resource_density", "stag_probability")
        },
        **{
            name: rng.uniform(-10, 100)
            for name in ("stag_reward", "hare_reward", "attack_cost", "punish_cost")
        },
        **{
            name: rng.integers(1, 5) for name in ("stag_health", "hare_health", "agent_health", "respawn_lag")
        },
        **{name: rng.integers(0, 5) for name in TIMERS},
        **{name: rng.uniform(0, 6) for name in ("patch_radius", "patch_distance")},
        freeze_duration=rng.integers(1, 9),
    )


def play(env: jsh.Env, key: PRNGKeyArray) -> tuple[dict[str, Array], dict[str, Array]]:
    """How many turns broke each invariant, and how much happened."""
    batch, (reset_key, play_key) = jsh.VectorEnv(env, ENVS), jax.random.split(key)

    def turn(before: jsh.State, keys: PRNGKeyArray) -> tuple[jsh.State, tuple]:
        actions = jax.random.choice(keys[0], np.repeat(np.arange(-1, 10), ODDS), (ENVS, env.num_agents))
        choices = jax.random.randint(keys[2], actions.shape, 0, env.num_actions // len(jsh.Action))
        states, timesteps = batch.step(keys[1], before, actions + len(jsh.Action) * choices)
        events = timesteps.events
        holds = jax.vmap(invariants, (None, 0, 0, 0))(env, before, timesteps.last_state, events)
        happened = {
            "episodes": timesteps.truncated,
            "new rounds": timesteps.last_state.round > before.round,
            "stags": events.stags,
            "hares": events.hares,
            "removals": events.removed,
            "turns frozen": timesteps.last_state.frozen > 0,
        }
        return states, jax.tree.map(jnp.sum, (jax.tree.map(jnp.logical_not, holds), happened))

    return jax.tree.map(
        jnp.sum, jax.lax.scan(turn, batch.reset(reset_key)[0], jax.random.split(play_key, (TURNS, 3)))[1]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=1e8)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", ".* has no effect")  # Every variant sets every swept value.
    rng, play_all = np.random.default_rng(arguments.seed), jax.jit(jax.vmap(play))
    calls = int(-(-arguments.steps // (len(STRUCTURES) * VARIANTS * ENVS * TURNS)))
    broken, happened = Counter[str](), Counter[str]()
    for structure in STRUCTURES:
        print(f"playing {structure}", file=sys.stderr)
        env = jsh.make(**structure)
        for _ in range(calls):
            envs = jax.tree.map(
                lambda *leaves: np.stack(leaves), *(variant(env, rng) for _ in range(VARIANTS))
            )
            results = play_all(envs, jax.random.split(jax.random.key(rng.integers(2**31)), VARIANTS))
            for total, counts in zip((broken, happened), results, strict=True):
                total.update({name: int(count.sum()) for name, count in counts.items()})
            happened.update(steps=VARIANTS * ENVS * TURNS, configurations=VARIANTS)
    print(machine.describe(), ", ".join(f"{count:,} {name}" for name, count in happened.items()), sep="\n")
    print(*(f"{count:,} turns broke: {name}" for name, count in broken.items()), sep="\n")
    sys.exit(1 if broken.total() else 0)


if __name__ == "__main__":
    main()
