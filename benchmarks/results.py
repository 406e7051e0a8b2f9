"""Small results of every learner and analysis, by which `release.py` tells that a change kept them all.

They use public names only, so they run on an earlier commit too.
"""

import dataclasses
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

import jaxstaghunt as jsh
from jaxstaghunt import analysis, custom, iqn, mappo, policies, rules

SMALL: dict[str, Any] = {"height": 6, "width": 7, "vision_radius": 1, "max_turns": 6, "resource_density": 0.5}
BRIEF: dict[str, Any] = {"num_envs": 8, "rollout_length": 8, "total_steps": 192}
POOL = {1: ["hare_hunter", "random", "self"]}
TASKS = {"stag_reward": {"uniform": [5, 50]}}
EPISODES = 16


@dataclasses.dataclass(frozen=True)
class Linear(custom.Learner):
    """A learner whose update reads every field of its batch."""

    def initial_weights(self, key: PRNGKeyArray, observation_size: int) -> Array:
        return 0.1 * jax.random.normal(key, (observation_size, 9))

    def logits(self, weights: Array, observation: Array) -> Array:
        return observation @ weights

    def update(self, key: PRNGKeyArray, weights: Array, batch: custom.Batch) -> Array:
        worth = batch.counts * (batch.reward + batch.ended + jax.random.uniform(key))
        taken = jax.nn.one_hot(batch.action, 9) * batch.action_mask * worth[..., None]
        return weights + 0.01 * jnp.einsum(
            "tend,tena->da", batch.next_observation - batch.observation / 2, taken
        )


def pair(**params: Any) -> jsh.Env:
    return jsh.make("StagHunt-Pair-v0", **SMALL | params)


def busy() -> jsh.Env:
    """Return a game with removals, a rule, episodes of many lengths, and an agent that does not spawn."""
    moving = [rules.WanderingPrey()]
    return jsh.make(**SMALL, agent_health=1, respawn_lag=2, random_max_turns=True, rules=moving)


def trained(train: Callable, game: Callable[[], jsh.Env], **options: Any) -> PyTree:
    run = train(game(), **BRIEF | options)
    rows = [{name: row[name] for name in row.keys() - {"seconds", "timestamp"}} for row in run.metrics]
    return rows, run.policy.weights.actor, policies.rollout(run.env, run.policy).states.last_action


def what_if() -> PyTree:
    env, change = pair(), {0: jsh.Action.PUNISH}
    return analysis.what_if(
        env, "noisy_stag_hunter", env.reset(jax.random.key(0))[0], change, episodes=EPISODES
    )


def through_gymnasium() -> PyTree:
    from jaxstaghunt.adapters.gymnasium import SeatEnv

    seat = SeatEnv("StagHunt-Pair-v0", partners=["random", "hare_hunter"], **SMALL)
    return seat.reset(seed=0)[0], [seat.step(action)[:4] for action in (1, 7, 5, 7, 1, 7)]


def analyses() -> dict[str, Callable[[], PyTree]]:
    def on_pair(function: Callable, *arguments: Any) -> Callable[[], PyTree]:
        return lambda: function(pair(), *arguments, episodes=EPISODES)

    table = policies.seated(["noisy_stag_hunter", "random"])
    return {
        "evaluate": on_pair(analysis.evaluate, table),
        "events": on_pair(analysis.events, table),
        "occupancy": on_pair(analysis.occupancy, "random"),
        "dilemma": on_pair(analysis.dilemma),
        "crossplay": on_pair(analysis.crossplay, {name: name for name in ("random", "noisy_stag_hunter")}),
        "probe": lambda: analysis.probe(
            jsh.make("StagHunt-Pair-v0"), "random", "first_attack", episodes=EPISODES
        ),
        "score": lambda: analysis.score("generalist-v0", "dilemma-v0", episodes=EPISODES),
        "what_if": what_if,
        "Gymnasium": through_gymnasium,
    }


CASES: dict[str, Callable[[], PyTree]] = {
    "MAPPO": partial(trained, mappo.train, pair),
    "MAPPO with memory, a pool, tasks and a rule": partial(
        trained,
        mappo.train,
        busy,
        preset="paper",
        max_sequence_length=4,
        epochs=2,
        partners=POOL,
        tasks=TASKS,
    ),
    "IQN with frames, a pool, a social reward and a rule": partial(
        trained,
        iqn.train,
        busy,
        num_frames=2,
        replay_capacity=256,
        batch_size=16,
        partners=POOL,
        reward="svo",
    ),
    "a learner of one's own, with a pool and a rule": partial(
        trained, custom.train, busy, learner=Linear(), partners=POOL
    ),
    **analyses(),
}


def numbers(case: str) -> dict[str, np.ndarray]:
    """Return all numbers in a case's result, each under its path."""
    with warnings.catch_warnings(action="ignore"):
        leaves = jax.tree.leaves_with_path(CASES[case]())
    return {
        jax.tree_util.keystr(path): np.asarray(leaf, float)
        for path, leaf in leaves
        if not isinstance(leaf, str)
    }


def largest_change(before: dict[str, np.ndarray], after: dict[str, np.ndarray]) -> float:
    """Return the largest gap, relative to numbers beyond 1. It is infinite if one has gone, or become NaN."""
    if any(name not in after or after[name].shape != old.shape for name, old in before.items()):
        return np.inf
    old, new = (np.concatenate([side[name].ravel() for name in before]) for side in (before, after))
    gaps = np.where(np.isnan(old) & np.isnan(new), 0, np.abs(new - old) / np.maximum(np.abs(old), 1))
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max())
