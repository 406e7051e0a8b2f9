"""Play epsilon-greedily, and record what happened."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

from jaxstaghunt._core.dice import Seed
from jaxstaghunt._core.tuning import cond_any, packed_scan
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.iqn.config import Config
from jaxstaghunt.iqn.inputs import Frames, Observation, frame_of, network_inputs, with_frames
from jaxstaghunt.iqn.losses import epsilon_greedy
from jaxstaghunt.iqn.networks import q_values
from jaxstaghunt.iqn.replay import Row
from jaxstaghunt.policies.scripted import FORBIDDEN
from jaxstaghunt.training import sharding
from jaxstaghunt.training.episodes import Episode, learners_in, play_turn, start_episode
from jaxstaghunt.training.groups import Seating, map_to_agents
from jaxstaghunt.training.indexing import take, with_axis
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.metrics import Standing, standing_of
from jaxstaghunt.training.tasks import Task, with_task
from jaxstaghunt.vector import restart_ended


class Rollout(NamedTuple):
    """`T` turns of `E` environments."""

    turns: Row
    last_views: Row  # They hold something only where the turn ended an episode.
    standing: Standing


def epsilon_at(config: Config, progress: Float[Array, ""]) -> Float[Array, ""]:
    share = jnp.minimum(progress / config.exploration_fraction, 1)
    return (1 - share) * config.initial_epsilon + share * config.final_epsilon


def collect(
    experiment: Experiment, actors: Any, seeds: UInt32[Array, "T 2"], progress: Array, episodes: Episode
) -> tuple[Episode, Rollout]:
    """Play a turn for each seed."""
    env, config, numbers = experiment.env, experiment.config, sharding.numbers(len(episodes.returns))
    seating, view = Seating(experiment.groups, episodes.state.capacity), jax.vmap(partial(row_of, experiment))
    policies = partial(_log_policies, env, config, seating, take(actors, seating.groups))

    def step(episodes: Episode, seed: Seed) -> tuple[Episode, Rollout]:
        rows, spawned = view(episodes), episodes.state.spawned
        observations, memory = jax.vmap(with_frames)(rows.frame, rows.turn, episodes.memory.actor)
        log_policy = policies(observations, spawned, episodes.task, epsilon_at(config, progress))
        play = partial(play_turn, experiment, seed, bootstraps=config.bootstrap_truncation)
        played, action, reward = jax.vmap(play)(numbers, episodes, log_policy)
        played = played._replace(memory=played.memory._replace(actor=memory))
        learns, ended = spawned & jax.vmap(partial(learners_in, experiment))(played), played.state.is_over

        def view_and_restart() -> tuple[Episode, Row]:
            start = partial(start_episode, experiment, seed, progress)
            return restart_ended(lambda at: start(numbers[at]), played, ended), view(played)

        episodes, last_views = cond_any(ended.any(), view_and_restart, (played, rows))
        turns = rows._replace(action=action, reward=reward, learns=learns)
        return episodes, Rollout(turns, last_views, standing_of(played))

    return packed_scan(step, episodes, seeds)


@jax.jit
def row_of(experiment: Experiment, episode: Episode) -> Row:
    """Before anyone has acted."""
    state = episode.state
    frame = frame_of(with_task(experiment.env, episode.task), experiment.config, state)
    action, reward, learns = (jnp.zeros_like(state.spawned, dtype) for dtype in ("int32", "float32", "bool"))
    return Row(frame, action, reward, learns, state.turn, state.is_over, episode.task)


def log_policy(
    env: Env, config: Config, groups: np.ndarray, actors: Any, state: State, memory: Frames | None
) -> tuple[Float[Array, "N 9"], Frames | None]:
    """In one environment, outside training. `actors` has a row for each group."""
    seating = Seating(groups, state.capacity)
    observation, memory = with_frames(frame_of(env, config, state), state.turn, memory)
    observations, blocks = with_axis(observation), take(actors, seating.groups)
    table = _log_policies(
        env, config, seating, blocks, observations, state.spawned[None], {}, config.final_epsilon
    )
    return table[0], memory


def _log_policies(
    env: Env,
    config: Config,
    seating: Seating,
    actors: Any,
    observations: Observation,
    spawned: Bool[Array, "E N"],
    tasks: Task,
    epsilon: Float[Array, ""],
) -> Float[Array, "E N 9"]:
    """`actors` has a row for each block of the seating."""

    def of_block(actor: Any, observation: Observation, task: Task) -> Array:
        inputs = network_inputs(with_task(env, task), config, observation)
        return q_values(config, actor, with_axis(inputs))[0]

    allowed = observations.action_mask
    unseated = jnp.zeros(allowed.shape, jnp.float32)
    values = map_to_agents(seating, spawned, of_block, (actors, observations, tasks), unseated)
    chances = epsilon_greedy(values, allowed, epsilon)
    return jnp.where(chances > 0, jnp.log(jnp.where(chances > 0, chances, 1)), FORBIDDEN)
