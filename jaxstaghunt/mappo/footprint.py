"""How much memory an update needs, worked out from shapes alone."""

import os
from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.collection import collect
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.lessons import lessons_of
from jaxstaghunt.mappo.policy import TrainedPolicy
from jaxstaghunt.mappo.training import begin
from jaxstaghunt.mappo.update import actor_loss, critic_loss

FALLBACK_MEMORY = 8 * 10**9


def bytes_needed(env: Env, config: Config) -> int:
    """On each device, erring on the high side: the compiler keeps a few copies of most things."""
    learners, *shared_out = map(_size, jax.eval_shape(_contents, env, config.replace(num_devices=1)))
    episodes, rollout, activations = (size // config.device_count for size in shared_out)
    return 4 * learners + 4 * episodes + 3 * rollout + 2 * activations


def default_budget() -> int:
    """Half of what a device has."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit // 2
    has_sysconf = hasattr(os, "sysconf")
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if has_sysconf else FALLBACK_MEMORY
    return host // 2 // jax.local_device_count()


def _contents(env: Env, config: Config) -> tuple:
    training, seeds = begin(env, config, jax.random.key(0)), jnp.zeros((config.rollout_length, 2), jnp.uint32)
    weights = training.learners.weights
    _, rollout = collect(env, TrainedPolicy(config, weights), seeds, jnp.float32(0), training.episodes)
    sequences = lessons_of(config, training.episodes, rollout, rollout.reward)
    lessons, world = jax.tree.map(lambda leaf: leaf[:: config.minibatches], sequences)

    def loss(actor: Any, critic: Any) -> jax.Array:
        batch = env, config, lessons, world
        return actor_loss(actor, *batch)[0].total + critic_loss(critic, *batch)[0].total

    one_group = jax.tree.map(lambda leaf: leaf[0], weights)  # As if it held every agent.
    kept_for_gradients = jax.tree.leaves(jax.vjp(loss, one_group.actor, one_group.critic)[1])
    return training.learners, training.episodes, rollout, kept_for_gradients


def _size(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
