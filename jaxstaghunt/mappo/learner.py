"""MAPPO as a `Learner`. Start at `advance`."""

import warnings
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxstaghunt._core.dice import Dice, Seed
from jaxstaghunt.mappo import footprint, models, networks
from jaxstaghunt.mappo.batches import advantages_of, batch_of
from jaxstaghunt.mappo.config import PRESETS, Config, idle_options
from jaxstaghunt.mappo.minibatches import deal_sequences
from jaxstaghunt.mappo.rollout import collect, start
from jaxstaghunt.mappo.update import LearnerState, new_learner, update
from jaxstaghunt.training import network_options
from jaxstaghunt.training.episodes import Episode
from jaxstaghunt.training.learner import Experiment, Learner, Metrics
from jaxstaghunt.training.metrics import metrics_of
from jaxstaghunt.training.schedules import scheduled


class Mappo(Learner):
    name, config_type, presets = "mappo", Config, PRESETS

    initial_weights = staticmethod(models.initial_weights)
    log_policy = staticmethod(models.log_policy)
    blank_memory = staticmethod(networks.blank_memory)
    settled = staticmethod(network_options.settled)
    idle_options = staticmethod(idle_options)
    working_bytes = staticmethod(footprint.working_bytes)

    def begin(self, experiment: Experiment, weights: Any, seed: Seed) -> tuple[LearnerState, Episode]:
        numbers = jnp.arange(experiment.setup.num_envs)
        episodes = jax.vmap(partial(start, experiment, seed, jnp.float32(0)))(numbers)
        return jax.vmap(new_learner)(weights), episodes

    def advance(
        self, experiment: Experiment, dice: Dice, progress: Array, learners: LearnerState, episodes: Episode
    ) -> tuple[LearnerState, Episode, Metrics]:
        """Collect one rollout, and let each group learn from its part."""
        config, num_turns = experiment.config, experiment.setup.rollout_length
        turn_seeds, deal_seed = dice.roll(2 * num_turns, 2)
        played, rollout = collect(experiment, learners.weights, turn_seeds.reshape(-1, 2), progress, episodes)
        batch = batch_of(episodes, rollout, advantages_of(config, rollout))
        sequences = deal_sequences(config, deal_seed, num_turns, len(episodes.returns))
        now = experiment.replace(config=as_scheduled(config, progress))
        learners, tallies, is_finite = update(now, learners, batch, sequences)
        return learners, played, metrics_of(experiment, rollout.standing, tallies, is_finite)

    def check(self, experiment: Experiment) -> None:
        super().check(experiment)
        setup, config = experiment.setup, experiment.config
        length = config.sequence_length(setup.rollout_length)
        count = setup.steps_per_update // length // setup.device_count
        if 2 * length < min(config.max_sequence_length or 0, setup.rollout_length):
            message = f"sequences have only {length} turns, since their length must divide rollout_length"
            warnings.warn(message, stacklevel=2)
        if count % config.minibatches:
            what = "num_envs x rollout_length" + (f" / {length} turns a sequence" if length > 1 else "")
            what = "num_envs" if length == setup.rollout_length else what
            what += f" / {setup.device_count} devices" if setup.device_count > 1 else ""
            raise ValueError(f"minibatches is {config.minibatches}, which does not divide {what} = {count}")


MAPPO = Mappo()


def as_scheduled(config: Config, progress: Float[Array, ""]) -> Config:
    """With the learning rate and the entropy weight that hold this far into training."""
    rate = config.learning_rate_schedule, config.learning_rate, config.final_learning_rate
    entropy = config.entropy_weight_schedule, config.entropy_weight, config.final_entropy_weight
    return config.replace(
        learning_rate=scheduled(*rate, progress), entropy_weight=scheduled(*entropy, progress)
    )
