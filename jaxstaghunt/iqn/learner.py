"""IQN as a `Learner`: it acts epsilon-greedily, fills a replay buffer, and takes gradient steps on that."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PyTree

from jaxstaghunt._core.dice import Dice, Seed, uniform
from jaxstaghunt._core.indexing import bytes_of, chosen, take, with_axis
from jaxstaghunt._core.tuning import packed_scan
from jaxstaghunt.acting.interface import FORBIDDEN, LogPolicy
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.iqn import losses, networks, replay
from jaxstaghunt.iqn.config import Config, unused_options
from jaxstaghunt.iqn.networks import (
    Frames,
    Observation,
    frame_of,
    network_inputs,
    q_values,
    quantiles,
    with_frames,
)
from jaxstaghunt.iqn.replay import Replay, Row, Samples, Transition
from jaxstaghunt.training import optimiser, sharding
from jaxstaghunt.training.groups import Blocks, map_to_agents
from jaxstaghunt.training.learner import (
    Actors,
    Collector,
    Episode,
    Experiment,
    Learner,
    Progress,
    Step,
    Update,
)
from jaxstaghunt.training.metrics import Metrics, SumCount, sum_count
from jaxstaghunt.training.networks import Inputs, with_network_defaults
from jaxstaghunt.training.optimiser import ADAM, Flat
from jaxstaghunt.training.tasks import Task, with_task

ACTIVATION_COPIES = 2  # That the compiler keeps, at most.


class LearnerState(NamedTuple):
    """A group's online network, its target network, and the optimiser's state."""

    weights: Actors
    target: PyTree
    adam: optax.OptState


class Iqn(Learner):
    name, config_type = "iqn", Config
    sized_by = "replay_capacity", "batch_size"

    initial_weights = staticmethod(networks.initial_weights)
    blank_memory = staticmethod(networks.blank_memory)
    unused_options = staticmethod(unused_options)

    def initial_state(self, weights: Actors) -> LearnerState:
        return LearnerState(weights, weights.actor, ADAM.init(weights.actor))

    def act(
        self,
        env: Env,
        config: Config,
        groups: np.ndarray,
        actors: PyTree,
        state: State,
        memory: Frames | None,
    ) -> tuple[LogPolicy, Frames | None]:
        blocks = Blocks(groups, state.capacity)
        observation, memory = with_frames(frame_of(env, config, state), state.turn, memory)
        policy = partial(
            _log_policies, env, config, blocks, take(actors, blocks.groups), config.final_epsilon
        )
        return policy(with_axis(observation), state.spawned[None], {})[0], memory

    def collector(self, experiment: Experiment, weights: Actors, progress: Progress) -> Collector:
        env, config, blocks = experiment.env, experiment.config, experiment.blocks
        actors, see = take(weights.actor, blocks.groups), jax.vmap(partial(row_of, experiment))
        policy = partial(_log_policies, env, config, blocks, actors, config.epsilon_at(progress))

        def act(episodes: Episode) -> tuple[LogPolicy, Episode, Row]:
            rows = see(episodes)
            observations, memory = jax.vmap(with_frames)(rows.frame, rows.turn, episodes.memory.actor)
            log_policy = policy(observations, episodes.state.spawned, episodes.task)
            return log_policy, episodes.with_actor_memory(memory), rows

        return Collector(act, see)

    def bootstraps(self, config: Config) -> bool:
        return config.bootstrap_truncation

    def empty_replay(self, experiment: Experiment, episode: Episode) -> Replay:
        length = experiment.config.replay_capacity // experiment.setup.num_envs
        return replay.empty(jax.eval_shape(row_of, experiment, episode), length)

    def add_to_replay(self, buffer: Replay, steps: Step) -> Replay:
        turns = steps.seen._replace(action=steps.action, reward=steps.reward, learns=steps.spawned)
        return jax.vmap(replay.added, (0, 1, 1))(buffer, turns, steps.seen_last)

    def update(
        self,
        experiment: Experiment,
        seed: Seed,
        progress: Progress,
        learners: LearnerState,
        experience: Replay,
    ) -> Update:
        """Take `gradient_steps` for every group. No group's data touches another's weights."""
        env, config, like = experiment.env, experiment.config.at(progress), learners.weights.actor

        def step(
            like: PyTree, flat: Flat, target: PyTree, samples: Samples, taus: Array
        ) -> tuple[tuple, dict]:
            online, _ = optimiser.unflattened(flat, like)
            # Copying before a step, and so before the first, serves weights that came from `init_from`.
            target = optax.tree.where(flat.adam.count % config.target_period == 0, online, target)
            batch = jax.vmap(partial(replay.transition, config, experience))(*samples[:3])
            loss = partial(batch_loss, env, config)
            gradient, sums = jax.grad(loss, has_aux=True)(online, target, batch, samples.counts, taus)
            gradient, count = sharding.total((optimiser.as_vector(gradient), sums["loss"].size))
            return (optimiser.step(config, flat, gradient / jnp.maximum(count, 1), count > 0), target), sums

        start = jax.vmap(optimiser.flattened)(like, learners.adam), learners.target
        draws = _draws(experiment, experience, seed)
        (flat, target), sums = packed_scan(lambda now, draw: jax.vmap(step)(like, *now, *draw), start, draws)
        online, adam = jax.vmap(optimiser.unflattened)(flat, like)
        metrics: Metrics = jax.tree.map(jnp.sum, sums) | {"epsilon": config.epsilon_at(progress)}
        is_finite = jnp.isfinite(jnp.sum(flat.params + flat.adam.nu))
        return Update(LearnerState(Actors(online), target, adam), metrics, is_finite)

    def with_defaults(self, env: Env, config: Config) -> Config:
        if config.is_recurrent:
            raise ValueError("net_architecture cannot be recurrent with iqn; num_frames gives it a memory")
        return with_network_defaults(env, config)

    def check(self, experiment: Experiment) -> None:
        super().check(experiment)
        setup, config = experiment.setup, experiment.config
        if config.batch_size % setup.device_count:
            raise ValueError(
                f"batch_size is {config.batch_size}, which does not divide among {setup.device_count} devices"
            )
        # Each turn of a rollout may end an episode, and so take two rows.
        least = setup.num_envs * (2 * setup.rollout_length + config.n_step + config.num_frames)
        if config.replay_capacity < least:
            raise ValueError(
                f"replay_capacity is {config.replay_capacity:,}, and must be at least "
                f"num_envs x (2 x rollout_length + n_step + num_frames) = {least:,}"
            )
        if config.replay_capacity * experiment.env.num_agents >= 2**31:
            raise ValueError("replay_capacity times the number of agents must be less than 2**31")

    def working_bytes(
        self, experiment: Experiment, learners: LearnerState, episodes: Episode, buffer: Replay
    ) -> int:
        """Count the activations of a batch and of values, and all dice. A rollout is less than the buffer."""
        config, num_groups = experiment.config, int(experiment.groups.max()) + 1

        def activations(experiment: Experiment, learners: LearnerState, buffer: Replay) -> PyTree:
            env, config, first = experiment.env, experiment.config, take(learners.target, 0)
            places = jnp.zeros(config.batch_size, jnp.int32)
            batch = jax.vmap(partial(replay.transition, config, buffer))(places, places, places)
            taus = jnp.zeros((config.batch_size, 2, config.num_quantiles))
            loss = partial(batch_loss, env, config, target=first, batch=batch, counts=places == 0, taus=taus)
            return jax.tree.leaves(jax.vjp(loss, first, has_aux=True)[1])

        of_batch = bytes_of(jax.eval_shape(activations, experiment, learners, buffer))
        of_dice = 4 * config.gradient_steps * config.batch_size * 2 * (2 + config.num_quantiles)
        # Working out values needs no gradient, but a hidden layer for each quantile.
        valued = max(num_groups * config.batch_size, experiment.setup.num_envs * experiment.env.num_agents)
        num_quantiles = config.value_quantiles or config.num_quantiles
        of_values = 4 * valued * num_quantiles * max(config.net_hidden_sizes[-1], experiment.env.num_actions)
        return ACTIVATION_COPIES * (num_groups * (of_batch + of_dice) + of_values)


IQN = Iqn()


@jax.jit
def row_of(experiment: Experiment, episode: Episode) -> Row:
    """Return an episode's row of the buffer, before anyone has acted."""
    state = episode.state
    frame = frame_of(with_task(experiment.env, episode.task), experiment.config, state)
    action, reward, learns = (jnp.zeros_like(state.spawned, dtype) for dtype in ("int32", "float32", "bool"))
    return Row(frame, action, reward, learns, state.turn, state.is_over, episode.task)


def _log_policies(
    env: Env,
    config: Config,
    blocks: Blocks,
    actors: PyTree,
    epsilon: Float[Array, ""],
    observations: Observation,
    spawned: Bool[Array, "E N"],
    tasks: Task,
) -> LogPolicy:
    """Act epsilon-greedily in `E` environments. `actors` has a row for each block."""

    def of_block(actor: PyTree, observation: Observation, task: Task) -> Array:
        inputs = network_inputs(with_task(env, task), config, observation)
        return q_values(env, config, actor, with_axis(inputs))[0]

    allowed = observations.action_mask
    unseated = jnp.zeros(allowed.shape, jnp.float32)
    values = map_to_agents(blocks, spawned, of_block, (actors, observations, tasks), unseated)
    chances = losses.epsilon_greedy(values, allowed, epsilon)
    return jnp.where(chances > 0, jnp.log(jnp.where(chances > 0, chances, 1)), FORBIDDEN)


def targets(
    env: Env, config: Config, online: PyTree, target: PyTree, batch: Transition, taus: Float[Array, "B Q"]
) -> Float[Array, "B Q"]:
    """Return the n-step return, plus the discounted quantiles of the best action that is allowed after it."""
    inputs = _inputs(env, config, batch.next_observation, batch.task)
    values = q_values(env, config, online if config.double_q else target, inputs)
    best = losses.greedy(values, batch.next_observation.action_mask)
    following = chosen(quantiles(env, config, target, inputs, taus[:, None])[:, 0], best)
    return batch.n_step_return[:, None] + batch.discount[:, None] * following


def batch_loss(
    env: Env, config: Config, online: PyTree, target: PyTree, batch: Transition, counts: Array, taus: Array
) -> tuple[Float[Array, ""], dict[str, SumCount]]:
    """Sum the loss of the transitions that count. `taus` is `[B, 2, Q]`: for it, and for its targets."""
    wanted = jax.lax.stop_gradient(targets(env, config, online, target, batch, taus[:, 1]))
    inputs = _inputs(env, config, batch.observation, batch.task)
    taken = chosen(quantiles(env, config, online, inputs, taus[:, :1])[:, 0], batch.action[:, None])
    of_one = partial(losses.quantile_huber_loss, threshold=config.huber_threshold)
    loss = sum_count(jax.vmap(of_one)(taken, taus[:, 0], wanted), counts)
    return loss.total, {"loss": loss, "q_value": sum_count(taken.mean(axis=1), counts)}


def _draws(experiment: Experiment, buffer: Replay, seed: Seed) -> tuple[Samples, Float[Array, "S G B 2 Q"]]:
    """Draw the samples and the taus of all steps. Each place in the whole batch has a stream of dice."""
    config, groups = experiment.config, experiment.groups
    streams = sharding.numbers(config.batch_size // experiment.setup.device_count).astype(jnp.uint32)
    shape = config.gradient_steps, int(groups.max()) + 1, 2, 1 + config.num_quantiles
    rolls = jax.vmap(lambda at: Dice(seed, at).roll(math.prod(shape))[0].reshape(shape), out_axes=2)(streams)
    return replay.sample(config, groups, buffer, rolls[..., 0]), uniform(rolls[..., 1:])


def _inputs(env: Env, config: Config, observations: Observation, tasks: Task) -> Inputs:
    # An encoder scales its features by the game's parameters, so each needs those of its own task.
    return jax.vmap(lambda one, task: network_inputs(with_task(env, task), config, one))(observations, tasks)
