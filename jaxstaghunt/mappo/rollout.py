"""Play the current policy, and record what happened."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, UInt32

from jaxstaghunt._core.dice import Seed
from jaxstaghunt._core.tuning import cond_any, packed_scan
from jaxstaghunt.mappo.inputs import CriticInputs, look
from jaxstaghunt.mappo.models import Observed, Weights, log_policies, values
from jaxstaghunt.training import sharding
from jaxstaghunt.training.episodes import Episode, learners_in, play_turn, start_episode
from jaxstaghunt.training.groups import Seating
from jaxstaghunt.training.indexing import chosen, take
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.metrics import Standing, standing_of
from jaxstaghunt.training.views import View
from jaxstaghunt.vector import restart_ended


class Choices(NamedTuple):
    """What each agent saw, did and expected."""

    view: View
    action: Int[Array, "*batch n"]
    log_probability: Float[Array, "*batch n"]
    value: Float[Array, "*batch n"]
    active: Bool[Array, "*batch n"]  # A learner whose action counted: the actor learns from it.
    spawned: Bool[Array, "*batch n"]  # A learner in the episode, though removed or frozen: the critic learns.


class Rollout(NamedTuple):
    """`T` turns of `E` environments."""

    choices: Choices
    shared: CriticInputs
    reward: Float[Array, "T E N"]  # Like the values, in units of the largest prize.
    value_after: Float[Array, "T E N"]  # Of the state before any reset; set where it is bootstrapped from.
    standing: Standing
    memories: Any = None  # The actors' and the critics' before each turn, if a sequence may start there.


def start(experiment: Experiment, seed: Seed, progress: Array, number: Array) -> Episode:
    """The critic's memory starts as blank as the actor's."""
    episode = start_episode(experiment, seed, progress, number)
    return episode._replace(critic_memory=episode.memory.actor)


def collect(
    experiment: Experiment, weights: Weights, seeds: UInt32[Array, "T 2"], progress: Array, episodes: Episode
) -> tuple[Episode, Rollout]:
    """Play a turn for each seed."""
    numbers, seating = (
        sharding.numbers(len(episodes.returns)),
        Seating(experiment.groups, episodes.state.capacity),
    )
    weights = take(weights, seating.groups)

    def step(episodes: Episode, moment: tuple[Seed, Array]) -> tuple[Episode, Rollout]:
        seed, is_last = moment
        played, turn = _play_turns(experiment, seating, weights, seed, numbers, episodes)
        ended = turn.standing.ended

        def bootstrap_and_restart() -> tuple[Episode, Array]:
            restarted = restart_ended(
                lambda at: start(experiment, seed, progress, numbers[at]), played, ended
            )
            return restarted, values(experiment, weights, observe(experiment, played), played.critic_memory)[
                1
            ]

        # One branch for both, since each makes a GPU wait for the host.
        episodes, after = cond_any(is_last | ended.any(), bootstrap_and_restart, (played, turn.value_after))
        return episodes, turn._replace(value_after=after)

    return packed_scan(step, episodes, (seeds, jnp.arange(len(seeds)) == len(seeds) - 1))


@jax.jit
def observe(experiment: Experiment, episodes: Episode) -> Observed:
    return Observed(
        episodes.state,
        *jax.vmap(partial(look, experiment))(episodes.state, episodes.task, episodes.reward_memory),
    )


def _play_turns(
    experiment: Experiment, seating: Seating, weights: Weights, seed: Seed, numbers: Array, episodes: Episode
) -> tuple[Episode, Rollout]:
    """One turn in each environment. `weights` has a row for each block of the seating."""
    env, config, observed = experiment.env, experiment.config, observe(experiment, episodes)
    actor_memory, log_policy = log_policies(
        env, config, seating, weights.actor, observed, episodes.memory.actor
    )
    critic_memory, value = values(experiment, weights, observed, episodes.critic_memory)
    play = partial(play_turn, experiment, seed, bootstraps=config.bootstrap_truncation)
    played, actions, reward = jax.vmap(play)(numbers, episodes, log_policy)
    learns = jax.vmap(partial(learners_in, experiment))(played)
    counts = episodes.state.can_act & learns, episodes.state.spawned & learns
    choices = Choices(observed.views, actions, chosen(log_policy, actions), value, *counts)
    memories = (episodes.memory.actor, episodes.critic_memory) if config.max_sequence_length else None
    turn = Rollout(choices, observed.shared, reward, jnp.zeros_like(value), standing_of(played), memories)
    memory = played.memory._replace(actor=actor_memory)
    return played._replace(memory=memory, critic_memory=critic_memory), turn
