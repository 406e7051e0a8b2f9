"""How much memory an update needs, worked out from shapes alone."""

import contextlib
import os
import warnings
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.batches import batch_of
from jaxstaghunt.mappo.collection import collect
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.minibatches import block_of, deal_sequences
from jaxstaghunt.mappo.policy import TrainedPolicy
from jaxstaghunt.mappo.training import begin
from jaxstaghunt.mappo.update import actor_loss, critic_loss

FALLBACK_MEMORY = 8 * 10**9
OVERESTIMATE = 3  # `bytes_needed` is from 1 to 4 times what the compiled program asks for.
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def bytes_needed(env: Env, config: Config) -> int:
    """On each device, erring on the high side: the compiler keeps a few copies of most things."""
    learners, *shared_out = map(_size, jax.eval_shape(_contents, env, config.replace(num_devices=1)))
    episodes, rollout, activations = (size // config.device_count for size in shared_out)
    return 4 * learners + 4 * episodes + 3 * rollout + 2 * activations


def refuse_too_big(env: Env, config: Config, weights: Any) -> None:
    """Working out `bytes_needed` takes seconds, so a run that plainly fits is spared that."""
    memory, specs = device_memory(), jax.tree.leaves(env.observation_spec)
    widths = env.game.outside + sum(spec.size for spec in specs) * max(config.net_channels) // 8
    samples = config.steps_per_update * env.num_agents
    if 8 * _size(weights) + 32 * samples * (widths + sum(config.net_hidden_sizes)) < memory:
        return
    at_most = bytes_needed(env, config)
    is_networks = 12 * _size(weights) > at_most / 2
    name = "net_hidden_sizes" if is_networks else "num_envs" if config.num_envs > 1 else "rollout_length"
    advice = f"GB on a device that has {memory / 1e9:,.1f}; lower --{name.replace('_', '-')}"
    if at_most / OVERESTIMATE > memory:
        raise ValueError(
            f"{name} is too large: this run needs about {at_most / OVERESTIMATE / 1e9:,.1f} {advice}"
        )
    if at_most > memory:
        warnings.warn(f"this run may need up to {at_most / 1e9:,.1f} {advice} if it fails", stacklevel=2)


def device_memory() -> int:
    """CPU devices share what the machine has, or its container if that is less."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    has_sysconf = hasattr(os, "sysconf")
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if has_sysconf else FALLBACK_MEMORY
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
        host = min(host, int(CONTAINER_LIMIT.read_text()))
    return host // jax.local_device_count()


def _contents(env: Env, config: Config) -> tuple:
    training, seeds = begin(env, config, jax.random.key(0)), jnp.zeros((config.rollout_length, 2), jnp.uint32)
    weights = training.learners.weights
    _, rollout = collect(env, TrainedPolicy(config, weights), seeds, jnp.float32(0), training.episodes)
    steps, everyone = deal_sequences(config, seeds[0], config.num_envs)[0], jnp.arange(env.num_agents)
    block = block_of(
        batch_of(training.episodes, rollout, rollout.reward), steps, everyone, jnp.zeros(1, bool)
    )

    def loss(actor: Any, critic: Any) -> jax.Array:
        return (
            actor_loss(env, config, actor, block)[0].total + critic_loss(env, config, critic, block)[0].total
        )

    one_group = jax.tree.map(lambda leaf: leaf[0], weights)  # As if it held every agent.
    kept_for_gradients = jax.tree.leaves(jax.vjp(loss, one_group.actor, one_group.critic)[1])
    return training.learners, training.episodes, rollout, kept_for_gradients


def _size(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
