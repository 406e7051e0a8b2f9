"""How well a policy plays."""

from typing import Any

import jax

from jaxstaghunt.analysis.statistics import mean_with_interval
from jaxstaghunt.env import Env
from jaxstaghunt.options import SEED
from jaxstaghunt.policies.interface import PolicyLike, as_policy, random_policy
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, play_episodes


def evaluate(
    env: Env, policy: PolicyLike = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> dict[str, Any]:
    """Play `episodes` episodes, and report `mean_return`, `stags` and `hares` for an episode.

    Each has a 95 % interval, `<name>_interval`. It covers the luck of these episodes, not that of training.
    """
    episodes, key = EPISODES("episodes", episodes), jax.random.key(SEED("seed", seed))
    report: dict[str, Any] = {"episodes": episodes}
    for name, samples in play_episodes(env, as_policy(policy), key, episodes)._asdict().items():
        report[name], report[f"{name}_interval"] = mean_with_interval(samples)
    return report
