"""How well a policy plays."""

from functools import partial
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from jaxstaghunt.analysis.statistics import mean_with_interval
from jaxstaghunt.env import Env
from jaxstaghunt.options import SEED, Integer
from jaxstaghunt.policies.interface import Policy, as_pytree, random_policy
from jaxstaghunt.policies.rollouts import Outcome, play_episode

EPISODES = Integer(2, 10_000_000)
DEFAULT_EPISODES = 1024


def evaluate(
    env: Env, policy: Policy = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> dict[str, Any]:
    """Play `episodes` episodes, and report `mean_return`, `stags` and `hares` for an episode.

    Each has a 95 % interval, `<name>_interval`. It covers the luck of these episodes, not that of training.
    """
    episodes = EPISODES("episodes", episodes)
    keys = jax.random.split(jax.random.key(SEED("seed", seed)), episodes)
    report: dict[str, Any] = {"episodes": episodes}
    for name, samples in _play(env, as_pytree(policy), keys)._asdict().items():
        report[name], report[f"{name}_interval"] = mean_with_interval(samples)
    return report


@jax.jit
def _play(env: Env, policy: Policy, keys: PRNGKeyArray) -> Outcome:
    """In batches, so that memory does not grow with the number of episodes."""
    return jax.lax.map(partial(play_episode, env, policy), keys, batch_size=min(len(keys), DEFAULT_EPISODES))
