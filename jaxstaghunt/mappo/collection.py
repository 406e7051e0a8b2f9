"""Play the current policy, and record what happened."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxstaghunt.env import Env
from jaxstaghunt.game.dice import Dice, Seed
from jaxstaghunt.game.reset import new_episode
from jaxstaghunt.game.state import State
from jaxstaghunt.game.tuning import unless_needless
from jaxstaghunt.game.turn import play_turn
from jaxstaghunt.mappo import sharding
from jaxstaghunt.mappo.inputs import View, World, view_of, world_of
from jaxstaghunt.mappo.networks import Memory, blank_memory
from jaxstaghunt.mappo.policy import PolicyMemory, TrainedPolicy, appraise, decide
from jaxstaghunt.mappo.rewards import Turn, learning_reward
from jaxstaghunt.mappo.tasks import Task, draw_task, largest_prize, with_task
from jaxstaghunt.policies.rollouts import Outcome, outcome
from jaxstaghunt.vector import restart_ended

TASK, RESET, ACTIONS, TURN = PURPOSES = range(4)  # Each environment has a stream of dice for each.


class Episode(NamedTuple):
    """An episode in progress, or a batch of them."""

    state: State
    task: Task
    returns: Float[Array, "*batch N"]
    memory: PolicyMemory
    critic_memory: Memory


class Choices(NamedTuple):
    """What each agent saw, did and expected."""

    view: View
    action: Int[Array, "*batch n"]
    log_probability: Float[Array, "*batch n"]
    value: Float[Array, "*batch n"]
    active: Bool[Array, "*batch n"]  # A learner whose action counted: the actor learns from it.
    spawned: Bool[Array, "*batch n"]  # A learner in the episode, though perhaps removed: the critic learns.


class Rollout(NamedTuple):
    """`T` turns of `E` environments."""

    choices: Choices
    world: World
    reward: Float[Array, "T E N"]  # Like the values, in units of the largest prize.
    value_after: Float[
        Array, "T E N"
    ]  # Of the state before any reset; set only where it is bootstrapped from.
    ended: Bool[Array, "T E"]
    outcome: Outcome  # Meaningful where the episode ended.


def start_episode(env: Env, policy: TrainedPolicy, seed: Seed, progress: Array, number: Array) -> Episode:
    """In the environment with that number in the whole batch."""
    task = draw_task(policy.config.tasks, _dice(seed, number, TASK), number, progress)
    env = with_task(env, task)
    state = new_episode(env.game, _dice(seed, number, RESET))
    memories = policy.initial_memory(env), blank_memory(policy.config, env.num_agents)
    return Episode(state, task, state.last_reward, *memories)


def collect(
    env: Env, policy: TrainedPolicy, seeds: UInt32[Array, "T 2"], progress: Array, episodes: Episode
) -> tuple[Episode, Rollout]:
    """Play a turn for each seed."""
    numbers = sharding.numbers(policy.config, len(episodes.returns))

    def step(episodes: Episode, moment: tuple[Seed, Array]) -> tuple[Episode, Rollout]:
        seed, is_last = moment
        played, turn = jax.vmap(partial(_play_turn, env, policy, seed))(numbers, episodes)
        is_cut = is_last | (turn.ended.any() & policy.config.bootstrap_truncation)
        value_after = unless_needless(is_cut, partial(values_of, env, policy, played), turn.value_after)
        turn = turn._replace(value_after=value_after)
        start = partial(start_episode, env, policy, seed, progress)
        return restart_ended(lambda index: start(numbers[index]), played, turn.ended), turn

    return jax.lax.scan(step, episodes, (seeds, jnp.arange(len(seeds)) == len(seeds) - 1))


def values_of(env: Env, policy: TrainedPolicy, episodes: Episode) -> Float[Array, "E N"]:
    def value(episode: Episode) -> Array:
        own = with_task(env, episode.task)
        return appraise(own, policy, *_look(own, policy, episode), episode.critic_memory)[1]

    return jax.vmap(value)(episodes)


def chosen(log_policy: Float[Array, "*batch 9"], action: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    return jnp.sum(log_policy, axis=-1, where=action[..., None] == jnp.arange(log_policy.shape[-1]))


def _play_turn(
    env: Env, policy: TrainedPolicy, seed: Seed, number: Array, episode: Episode
) -> tuple[Episode, Rollout]:
    """One turn in one environment."""
    config, before = policy.config, episode.state
    unit, env = largest_prize(env, config.tasks), with_task(env, episode.task)
    view, world = _look(env, policy, episode)
    actions, memory, log_policy = decide(
        env, policy, _dice(seed, number, ACTIONS), before, view, episode.memory
    )
    critic_memory, value = appraise(env, policy, view, world, episode.critic_memory)
    state, events = play_turn(env.game, _dice(seed, number, TURN), before, actions)
    returns = episode.returns + state.last_reward
    learns = ~np.isin(np.arange(env.num_agents), list(config.partners))
    turn = Rollout(
        choices=Choices(
            view, actions, chosen(log_policy, actions), value, before.active & learns, before.spawned & learns
        ),
        world=world,
        reward=learning_reward(config.reward, Turn(env, state, events, state.last_reward, returns)) / unit,
        value_after=jnp.zeros_like(value),
        ended=state.is_over,
        outcome=outcome(state, returns),
    )
    return Episode(state, episode.task, returns, memory, critic_memory), turn


def _look(env: Env, policy: TrainedPolicy, episode: Episode) -> tuple[View, World]:
    return view_of(env, policy.config, episode.state), world_of(
        env, policy.config, episode.state, episode.task
    )


def _dice(seed: Seed, number: Array, purpose: int) -> Dice:
    return Dice(seed, (len(PURPOSES) * number + purpose).astype(jnp.uint32))
