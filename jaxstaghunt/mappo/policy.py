"""Trained networks as a policy."""

import jax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo import kinds, networks
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.networks import View, Weights, World


class TrainedPolicy(struct.PyTreeNode):
    """Call it with `(key, env, state)` to sample actions. Each agent acts on its own observation alone."""

    config: Config
    weights: tuple[Weights, ...]  # One for each kind.

    @jax.jit
    def __call__(self, key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
        return jax.random.categorical(key, log_policies(env, self, networks.view_of(env, self.config, state)))


def log_policies(env: Env, policy: TrainedPolicy, view: View) -> Float[Array, "*batch N 9"]:
    axis = view.agent.ndim - 1
    groups = zip(policy.weights, kinds.split(env, view, axis), strict=True)
    return kinds.join(env, [networks.log_policy(env, policy.config, w.actor, v) for w, v in groups], axis)


def values(env: Env, policy: TrainedPolicy, view: View, world: World) -> Float[Array, "*batch N"]:
    axis = view.agent.ndim - 1
    groups = zip(policy.weights, kinds.split(env, view, axis), strict=True)
    return kinds.join(env, [networks.value(env, policy.config, w.critic, v, world) for w, v in groups], axis)


def untrained_policy(env: Env, config: Config, key: PRNGKeyArray) -> TrainedPolicy:
    def blank_inputs() -> tuple[View, World]:
        state, _ = env.reset(jax.random.key(0))
        return networks.view_of(env, config, state), networks.world_of(env, state)

    inputs = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(blank_inputs))
    keys = jax.random.split(key, len(kinds.members(env)))
    return TrainedPolicy(config, tuple(networks.initial_weights(env, config, key, *inputs) for key in keys))
