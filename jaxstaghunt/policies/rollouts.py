"""Play whole episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import Policy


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

    def turn(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, returns = carry
        policy_key, step_key = jax.random.split(jax.random.fold_in(play_key, state.turn))
        state, timestep = env.step(step_key, state, policy(policy_key, env, state))
        return state, returns + timestep.reward

    state, timestep = env.reset(reset_key)
    return outcome(*jax.lax.while_loop(lambda carry: ~carry[0].is_over, turn, (state, timestep.reward)))
