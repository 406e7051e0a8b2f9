"""Play the current policy, and turn what happened into lessons."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.mappo.advantages import generalised_advantages
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.networks import View, World, view_of, world_of
from jaxstaghunt.mappo.policy import TrainedPolicy, log_policies, values
from jaxstaghunt.policies.rollouts import Outcome, outcome
from jaxstaghunt.vector import VectorEnv


class Games(NamedTuple):
    """The episodes in progress."""

    states: State
    returns: Float[Array, "E N"]


class Choices(NamedTuple):
    """What each agent saw and did."""

    view: View
    action: Int[Array, "*batch n"]
    log_probability: Float[Array, "*batch n"]
    active: Bool[Array, "*batch n"]  # Its action counted, so the actor learns from it.
    spawned: Bool[Array, "*batch n"]  # It is in the episode, though perhaps removed: the critic learns.


class Rollout(NamedTuple):
    """`T` turns of `E` environments."""

    choices: Choices
    world: World
    reward: Float[Array, "T E N"]  # Like the values, in units of the game's largest prize.
    value: Float[Array, "T E N"]
    value_at_end: Float[Array, "T E N"]  # Meaningful where the episode ended, like `outcome`.
    ended: Bool[Array, "T E"]
    outcome: Outcome


def collect(env: Env, policy: TrainedPolicy, key: PRNGKeyArray, games: Games) -> tuple[Games, Rollout]:
    keys = jax.random.split(key, (policy.config.rollout_length, 2))
    return jax.lax.scan(partial(_play_turn, env, policy), games, keys)


def _play_turn(env: Env, policy: TrainedPolicy, games: Games, keys: PRNGKeyArray) -> tuple[Games, Rollout]:
    view, world = _look(env, policy.config, games.states)
    log_policy = log_policies(env, policy, view)
    actions = jax.random.categorical(keys[0], log_policy)
    states, timesteps = VectorEnv(env, policy.config.num_envs).step(keys[1], games.states, actions)
    returns, ended = games.returns + timesteps.reward, timesteps.truncated
    turn = Rollout(
        choices=Choices(
            view, actions, chosen(log_policy, actions), games.states.active, games.states.spawned
        ),
        world=world,
        reward=timesteps.reward / env.game.prize,
        value=values(env, policy, view, world),
        value_at_end=_value_at_end(env, policy, timesteps.last_state),
        ended=ended,
        outcome=outcome(timesteps.last_state, returns),
    )
    return Games(states, jnp.where(ended[:, None], 0, returns)), turn


def chosen(log_policy: Float[Array, "*batch 9"], action: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    return jnp.sum(log_policy, axis=-1, where=action[..., None] == jnp.arange(log_policy.shape[-1]))


def _look(env: Env, config: Config, states: State) -> tuple[View, World]:
    return jax.vmap(lambda state: (view_of(env, config, state), world_of(env, state)))(states)


def value_of(env: Env, policy: TrainedPolicy, states: State) -> Float[Array, "E N"]:
    return values(env, policy, *_look(env, policy.config, states))


def _value_at_end(env: Env, policy: TrainedPolicy, last_states: State) -> Float[Array, "E N"]:
    """Time running out is not the game's end, so its true last state is valued, not the next reset."""
    nothing = jnp.zeros_like(last_states.last_reward)
    if not policy.config.bootstrap_truncation:
        return nothing
    return jax.lax.cond(
        last_states.is_over.any(), lambda: value_of(env, policy, last_states), lambda: nothing
    )


def advantages_of(config: Config, rollout: Rollout, last_value: Float[Array, "E N"]) -> Float[Array, "T E N"]:
    """The turns of a removed agent stay in its sequence, so its earlier actions answer for them."""
    following = jnp.concatenate([rollout.value[1:], last_value[None]])
    next_values = jnp.where(rollout.ended[..., None], rollout.value_at_end, following)
    of_agent = partial(generalised_advantages, discount=config.discount, gae_lambda=config.gae_lambda)
    of_env = jax.vmap(of_agent, in_axes=(1, 1, 1, None), out_axes=1)
    return jax.vmap(of_env, in_axes=1, out_axes=1)(rollout.reward, rollout.value, next_values, rollout.ended)
