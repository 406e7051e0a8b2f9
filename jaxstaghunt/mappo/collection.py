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
from jaxstaghunt.game.tuning import packed_scan, unless_needless
from jaxstaghunt.game.turn import play_turn
from jaxstaghunt.mappo import sharding
from jaxstaghunt.mappo.config import Config
from jaxstaghunt.mappo.indexing import take
from jaxstaghunt.mappo.inputs import View, World, view_of, world_of
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.mappo.networks import Memory, blank_memory
from jaxstaghunt.mappo.policy import PolicyMemory, TrainedPolicy, choose, log_policies, seating_in, values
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
    value_after: Float[Array, "T E N"]  # Of the state before any reset; set where it is bootstrapped from.
    ended: Bool[Array, "T E"]
    outcome: Outcome  # Meaningful where the episode ended.


@jax.jit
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
    config, numbers = policy.config, sharding.numbers(policy.config, len(episodes.returns))
    weights = take(policy.weights, seating_in(env, config, episodes.state).groups)

    def step(episodes: Episode, moment: tuple[Seed, Array]) -> tuple[Episode, Rollout]:
        seed, is_last = moment
        played, turn = _play_turns(env, config, weights, seed, numbers, episodes)

        def cut() -> tuple[Episode, Array]:
            start = partial(start_episode, env, policy, seed, progress)
            restarted = restart_ended(lambda index: start(numbers[index]), played, turn.ended)
            return restarted, values_of(env, config, weights, played)

        # One branch for both, since each makes a GPU wait for the host.
        episodes, value_after = unless_needless(is_last | turn.ended.any(), cut, (played, turn.value_after))
        return episodes, turn._replace(value_after=value_after)

    return packed_scan(step, episodes, (seeds, jnp.arange(len(seeds)) == len(seeds) - 1))


def values_of(env: Env, config: Config, weights: Weights, episodes: Episode) -> Float[Array, "E N"]:
    """Here and below, `weights` has a row for each block of the seating."""
    return values(env, config, weights, *_look(env, config, episodes), episodes.critic_memory)[1]


def chosen(log_policy: Float[Array, "*batch 9"], action: Int[Array, "*batch"]) -> Float[Array, "*batch"]:
    return jnp.sum(log_policy, axis=-1, where=action[..., None] == jnp.arange(log_policy.shape[-1]))


def _play_turns(
    env: Env, config: Config, weights: Weights, seed: Seed, numbers: Array, episodes: Episode
) -> tuple[Episode, Rollout]:
    """One turn in each environment."""
    before, views, worlds = _look(env, config, episodes)
    actor_memory, log_policy = log_policies(
        env, config, weights.actor, before, views, worlds, episodes.memory.actor
    )
    critic_memory, value = values(env, config, weights, before, views, worlds, episodes.critic_memory)
    played, actions, reward = jax.vmap(partial(_play_turn, env, config, seed))(numbers, episodes, log_policy)
    learns = ~np.isin(np.arange(env.num_agents), list(config.partners))[None]
    counts = before.active & learns, before.spawned & learns
    turn = Rollout(
        choices=Choices(views, actions, chosen(log_policy, actions), value, *counts),
        world=worlds,
        reward=reward / largest_prize(env, config.tasks),
        value_after=jnp.zeros_like(value),
        ended=played.state.is_over,
        outcome=outcome(played.state, played.returns),
    )
    memory = played.memory._replace(actor=actor_memory)
    return played._replace(memory=memory, critic_memory=critic_memory), turn


def _play_turn(
    env: Env, config: Config, seed: Seed, number: Array, episode: Episode, log_policy: Float[Array, "N 9"]
) -> tuple[Episode, Int[Array, "N"], Float[Array, "N"]]:
    """The episode a turn later, the actions, and the reward to learn from."""
    env, (actor, partners) = with_task(env, episode.task), episode.memory
    actions, partners = choose(env, config, _dice(seed, number, ACTIONS), episode.state, log_policy, partners)
    state, events = play_turn(env.game, _dice(seed, number, TURN), episode.state, actions)
    returns = episode.returns + state.last_reward
    reward = learning_reward(config.reward, Turn(env, state, events, state.last_reward, returns))
    played = episode._replace(state=state, returns=returns, memory=PolicyMemory(actor, partners))
    return played, actions, reward


@jax.jit
def _look(env: Env, config: Config, episodes: Episode) -> tuple[State, View, World]:
    def look(state: State, task: Task) -> tuple[State, View, World]:
        own = with_task(env, task)
        return state, view_of(own, config, state), world_of(own, config, state, task)

    return jax.vmap(look)(episodes.state, episodes.task)


def _dice(seed: Seed, number: Array, purpose: int) -> Dice:
    return Dice(seed, (len(PURPOSES) * number + purpose).astype(jnp.uint32))
