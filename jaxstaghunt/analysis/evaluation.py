"""How a policy plays: overall, agent by agent, and for each roster that spawned."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaxstaghunt.analysis import metrics
from jaxstaghunt.analysis.ledgers import keep_ledgers
from jaxstaghunt.analysis.players import Player, policy_of
from jaxstaghunt.analysis.statistics import Row, means
from jaxstaghunt.env import Env
from jaxstaghunt.policies import random_policy
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, episode_keys, play_episodes


def evaluate(
    env: Env, policy: Player = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> Row:
    """Play `episodes` episodes, and report each metric's mean, with the tables `agents` and `rosters`.

    Each has a 95 % interval, `<name>_interval`. It covers the luck of these episodes, not that of training.
    """
    keys = episode_keys(seed, EPISODES("episodes", episodes))
    outcome, spawned, ledger = jax.device_get(keep_ledgers(env, policy_of(env, policy), keys))
    overall = metrics.of_episodes(ledger, spawned) | outcome._asdict()
    each, kinds = metrics.of_agents(ledger, spawned), env.game.agent_config.kinds
    rosters = _rosters(kinds, spawned)

    def summary(samples: Mapping[str, Any], punished: Any, counts: np.ndarray) -> Row:
        chosen = means({name: values[counts] for name, values in samples.items()})
        punished = punished[counts].mean(axis=0).tolist() if counts.any() else None
        return {"episodes": int(counts.sum()), **chosen, "punished": punished}

    def of_agent(agent: int) -> Row:
        own = {name: values[:, agent] for name, values in each.items()}
        labels = {"agent": agent, "kind": kinds[agent]}
        return labels | summary(own, ledger.punished[:, agent], spawned[:, agent])

    return summary(overall, ledger.punished, np.ones(len(spawned), bool)) | {
        "agents": [of_agent(agent) for agent in range(env.num_agents)],
        "rosters": [{"roster": name} | summary(overall, ledger.punished, counts) for name, counts in rosters],
    }


def score(env: Env, policy: Player, *, seed: int) -> Row:
    """The first three metrics of `evaluate`, which cost less to compile than the rest."""
    outcome = play_episodes(env, policy_of(env, policy), episode_keys(seed, DEFAULT_EPISODES))
    return {"episodes": DEFAULT_EPISODES, **means(outcome._asdict())}


def _rosters(kinds: Sequence[str], spawned: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """The name of each mix of kinds that spawned, such as A-B, and the episodes in which it did."""
    names = sorted(set(kinds))
    sizes = spawned.astype(int) @ np.equal.outer(kinds, names)
    mixes = np.unique(sizes, axis=0)[::-1]
    return [("-".join(np.repeat(names, mix)), np.all(sizes == mix, axis=1)) for mix in mixes]
