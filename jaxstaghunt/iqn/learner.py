"""IQN as a `Learner`. Start at `advance`."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxstaghunt._core.dice import Dice, Seed
from jaxstaghunt.env import Env
from jaxstaghunt.iqn import inputs, networks, replay, rollout
from jaxstaghunt.iqn.config import Config, idle_options
from jaxstaghunt.iqn.replay import Replay
from jaxstaghunt.iqn.update import LearnerState, batch_loss, new_learner, update
from jaxstaghunt.training import network_options
from jaxstaghunt.training.episodes import Episode, start_episode
from jaxstaghunt.training.indexing import bytes_of, take
from jaxstaghunt.training.learner import Experiment, Learner, Metrics
from jaxstaghunt.training.metrics import metrics_of
from jaxstaghunt.training.schedules import scheduled

ACTIVATION_COPIES = 2  # That the compiler keeps, at most.


class Experience(NamedTuple):
    """What belongs to each environment."""

    episode: Episode
    replay: Replay


class Iqn(Learner):
    name, config_type = "iqn", Config
    sized_by = "replay_capacity", "batch_size"

    initial_weights = staticmethod(networks.initial_weights)
    log_policy = staticmethod(rollout.log_policy)
    blank_memory = staticmethod(inputs.blank_memory)
    idle_options = staticmethod(idle_options)

    def begin(self, experiment: Experiment, weights: Any, seed: Seed) -> tuple[LearnerState, Experience]:
        def start(number: Array) -> Experience:
            episode = start_episode(experiment, seed, jnp.float32(0), number)
            like = jax.eval_shape(rollout.row_of, experiment, episode)
            return Experience(episode, replay.empty(like, experiment.config.replay_capacity // num_envs))

        num_envs = experiment.setup.num_envs
        return jax.vmap(new_learner)(weights), jax.vmap(start)(jnp.arange(num_envs))

    def advance(
        self,
        experiment: Experiment,
        dice: Dice,
        progress: Array,
        learners: LearnerState,
        episodes: Experience,
    ) -> tuple[LearnerState, Experience, Metrics]:
        """Add one rollout to the replay buffer, and let each group learn from its part of that."""
        config = experiment.config
        turn_seeds, update_seed = dice.roll(2 * experiment.setup.rollout_length, 2)
        played, (turns, last_views, standing) = rollout.collect(
            experiment, learners.weights.actor, turn_seeds.reshape(-1, 2), progress, episodes.episode
        )
        buffer = jax.vmap(replay.added, (0, 1, 1))(episodes.replay, turns, last_views)
        rate = config.learning_rate_schedule, config.learning_rate, config.final_learning_rate
        now = experiment.replace(config=config.replace(learning_rate=scheduled(*rate, progress)))
        learners, tallies, is_finite = update(now, learners, buffer, update_seed)
        metrics = metrics_of(experiment, standing, tallies, is_finite)
        metrics["epsilon"] = rollout.epsilon_at(config, progress)
        return learners, Experience(played, buffer), metrics

    def settled(self, env: Env, config: Config) -> Config:
        if config.is_recurrent:
            raise ValueError("net_architecture cannot be recurrent with iqn; num_frames gives it a memory")
        return network_options.settled(env, config)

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

    def working_bytes(self, experiment: Experiment, learners: LearnerState, episodes: Experience) -> int:
        """The activations of a batch and of values, and all dice. A rollout is smaller than the buffer."""
        config, num_groups = experiment.config, int(experiment.groups.max()) + 1

        def activations(experiment: Experiment, learners: LearnerState, buffer: Replay) -> Any:
            env, config, first = experiment.env, experiment.config, take(learners.target, 0)
            places = jnp.zeros(config.batch_size, jnp.int32)
            batch = jax.vmap(partial(replay.transition, config, buffer))(places, places, places)
            taus = jnp.zeros((config.batch_size, 2, config.num_quantiles))
            loss = partial(batch_loss, env, config, target=first, batch=batch, counts=places == 0, taus=taus)
            return jax.tree.leaves(jax.vjp(loss, first, has_aux=True)[1])

        of_batch = bytes_of(jax.eval_shape(activations, experiment, learners, episodes.replay))
        of_dice = 4 * config.gradient_steps * config.batch_size * 2 * (2 + config.num_quantiles)
        # Working out values needs no gradient, but a hidden layer for each quantile.
        valued = max(num_groups * config.batch_size, experiment.setup.num_envs * experiment.env.num_agents)
        of_values = (
            4 * valued * (config.value_quantiles or config.num_quantiles) * config.net_hidden_sizes[-1]
        )
        return ACTIVATION_COPIES * (num_groups * (of_batch + of_dice) + of_values)


IQN = Iqn()
