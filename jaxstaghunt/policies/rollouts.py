"""Play whole episodes."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.options import Integer
from jaxstaghunt.policies.interface import Policy

EPISODES = Integer(2, 10_000_000)
DEFAULT_EPISODES = 1024


class Outcome(NamedTuple):
    """What an episode came to."""

    mean_return: Float[Array, "*batch"]  # Averaged over the agents that spawned.
    stags: Float[Array, "*batch"]  # Taken by all of them together.
    hares: Float[Array, "*batch"]


def outcome(last_state: State, returns: Float[Array, "*batch N"]) -> Outcome:
    return Outcome(
        mean_return=returns.sum(-1) / last_state.spawned.sum(-1),
        stags=last_state.stags.sum(-1, dtype=jnp.float32),
        hares=last_state.hares.sum(-1, dtype=jnp.float32),
    )


def play_episode(env: Env, policy: Policy, key: PRNGKeyArray) -> Outcome:
    """Play one episode to its end, however long that is."""
    reset_key, play_key = jax.random.split(key)

    def turn(carry: tuple[State, Array, Any]) -> tuple[State, Array, Any]:
        state, returns, memory = carry
        policy_key, step_key = jax.random.split(jax.random.fold_in(play_key, state.turn))
        actions, memory = policy.act(policy_key, env, state, memory)
        state, timestep = env.step(step_key, state, actions)
        return state, returns + timestep.reward, memory

    state, timestep = env.reset(reset_key)
    start = state, timestep.reward, policy.initial_memory(env)
    return outcome(*jax.lax.while_loop(lambda carry: ~carry[0].is_over, turn, start)[:2])


@partial(jax.jit, static_argnames="count")
def play_episodes(env: Env, policy: Policy, key: PRNGKeyArray, count: int) -> Outcome:
    """In batches, so that memory does not grow with their number."""
    keys = jax.random.split(key, count)
    return jax.lax.map(partial(play_episode, env, policy), keys, batch_size=min(count, DEFAULT_EPISODES))
