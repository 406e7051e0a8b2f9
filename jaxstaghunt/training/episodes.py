"""An episode in training: it has a task, partners hold some seats, and the rest learn from some reward."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.dice import Dice, Seed
from jaxstaghunt._core.modes import jit, versions_in
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.env import first_state, transition
from jaxstaghunt.game.rewards import as_if_play_went_on
from jaxstaghunt.game.state import State
from jaxstaghunt.policies import faults
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.partners import learners_seats
from jaxstaghunt.training.policy import PolicyMemory, blank_memory, choose
from jaxstaghunt.training.rewards import Turn, initial_memory, learning_reward
from jaxstaghunt.training.tasks import Task, draw_task, largest_prize, with_task

TASK, RESET, ACTIONS, TURN = PURPOSES = range(4)  # Each environment has a stream of dice for each.


class Episode(NamedTuple):
    """An episode in progress, or a batch of them."""

    state: State
    task: Task
    returns: Float[Array, "*batch N"]
    returns_excess: Float[Array, "*batch N"]  # With `returns`, a `Sum`.
    memory: PolicyMemory
    critic_memory: Any = None
    reward_memory: Any = None
    fault: Int[Array, "*batch"] | None = None  # Of the last turn. It is None without code of a user's.


@jit
def start_episode(experiment: Experiment, seed: Seed, progress: Array, number: Array) -> Episode:
    """In the environment with that number in the whole batch."""
    task = draw_task(experiment.setup.tasks, _dice(seed, number, TASK), number, progress)
    env = with_task(experiment.env, task)
    state = first_state(env, _dice(seed, number, RESET))
    memory = blank_memory(
        env, experiment.learner.blank_memory(env, experiment.config), experiment.setup.partners
    )
    reward_memory = initial_memory(experiment.setup.reward, env)
    fault = jnp.zeros_like(state.turn) if versions_in(experiment) else None
    return Episode(state, task, state.last_reward, state.last_reward, memory, None, reward_memory, fault)


def play_turn(
    experiment: Experiment,
    seed: Seed,
    number: Array,
    episode: Episode,
    log_policy: Float[Array, "N 9"],
    *,
    bootstraps: bool,
) -> tuple[Episode, Int[Array, "N"], Float[Array, "N"]]:
    """The episode a turn later, the actions, and the reward to learn from, in units of the largest prize.

    The last turn pays its shares early. A learner that `bootstraps` past it would count them again in
    the value of what follows, so for it they stay pending.
    """
    setup, env, (actor, partners) = experiment.setup, with_task(experiment.env, episode.task), episode.memory
    dice, is_checked = _dice(seed, number, ACTIONS), episode.fault is not None
    actions, partners = choose(env, setup.partners, dice, episode.state, log_policy, partners, is_checked)
    step = transition(env, _dice(seed, number, TURN), episode.state, actions)
    state, events = step.after, step.events
    returns = Sum(episode.returns, episode.returns_excess).plus(state.last_reward)
    state = as_if_play_went_on(state, events) if bootstraps else state
    paid = returns.total - jnp.where(state.is_over, state.pending_reward, 0)
    turn = Turn(env, state, events, state.last_reward, paid)
    reward, kept = learning_reward(setup.reward, setup.reward_weights, turn, episode.reward_memory)
    fault = faults.found(step) if is_checked else None
    played = Episode(
        state, episode.task, *returns, PolicyMemory(actor, partners), episode.critic_memory, kept, fault
    )
    return played, actions, reward / largest_prize(experiment.env, setup.tasks)


def learners_in(experiment: Experiment, played: Episode) -> Bool[Array, "N"]:
    """The seats that no partner holds, in an episode that has had a turn."""
    return learners_seats(experiment.env, experiment.setup.partners, played.memory.partners)


def _dice(seed: Seed, number: Array, purpose: int) -> Dice:
    return Dice(seed, (len(PURPOSES) * number + purpose).astype(jnp.uint32))
