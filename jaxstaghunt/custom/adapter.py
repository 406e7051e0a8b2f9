"""A user's `Learner` behind the protocol that runs, sweeps and analyses use."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt._core.dice import Dice, Seed, as_key
from jaxstaghunt._core.options import Boolean, ChoiceOrOwn, option
from jaxstaghunt.custom.learner import Batch, Learner
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.scripted import FORBIDDEN
from jaxstaghunt.training import learner as protocol
from jaxstaghunt.training.episodes import Episode, learners_in, play_turn, start_episode
from jaxstaghunt.training.indexing import take
from jaxstaghunt.training.learner import Experiment, Metrics
from jaxstaghunt.training.metrics import metrics_of, standing_of
from jaxstaghunt.training.tasks import with_task
from jaxstaghunt.training.views import encoder_of
from jaxstaghunt.vector import restart_ended

OWN_LEARNER = "a custom.Learner", lambda own: isinstance(own, Learner)
COPIES = 3  # Of a rollout's observations: before and after each turn, and what the update makes of them.


class Config(struct.PyTreeNode):
    learner: Any = option(None, ChoiceOrOwn((), *OWN_LEARNER), "your own algorithm")
    net_shortcuts: bool = option(
        None, Boolean(), "leave out any keys that a subclass adds to a built-in encoder"
    )


class Weights(NamedTuple):
    actor: Any


class Learners(NamedTuple):
    weights: Weights


class Custom(protocol.Learner):
    name, config_type, can_shard = "custom", Config, False

    def initial_weights(self, experiment: Experiment, key: PRNGKeyArray) -> Weights:
        return Weights(
            experiment.config.learner.initial_weights(
                key, _observation_size(experiment.env, experiment.config)
            )
        )

    def begin(self, experiment: Experiment, weights: Any, seed: Seed) -> tuple[Learners, Episode]:
        start = partial(start_episode, experiment, seed, jnp.float32(0))
        return Learners(weights), jax.vmap(start)(jnp.arange(experiment.setup.num_envs))

    def log_policy(
        self, env: Env, config: Config, groups: np.ndarray, actors: Any, state: State, memory: None
    ) -> tuple[Float[Array, "N 9"], None]:
        logits = jax.vmap(config.learner.logits)(take(actors, groups), _observed(env, config, state))
        if logits.shape[1:] != (len(Action),):
            raise ValueError(f"logits must give {len(Action)} numbers, not the shape {logits.shape[1:]}")
        return jax.nn.log_softmax(
            jnp.where(env.action_mask(state), logits.astype(jnp.float32), FORBIDDEN)
        ), None

    def advance(
        self, experiment: Experiment, dice: Dice, progress: Array, learners: Learners, episodes: Episode
    ) -> tuple[Learners, Episode, Metrics]:
        setup, groups, actors = experiment.setup, experiment.groups, learners.weights.actor
        numbers, (turn_seeds, update_seed) = (
            jnp.arange(setup.num_envs),
            dice.roll(2 * setup.rollout_length, 2),
        )

        def turn(episodes: Episode, seed: Seed) -> tuple[Episode, tuple]:
            played, batch = jax.vmap(partial(self._play, experiment, actors, seed))(numbers, episodes)
            start = partial(start_episode, experiment, seed, progress)
            return restart_ended(start, played, played.state.is_over), (batch, standing_of(played))

        def update(batch: Batch, key: PRNGKeyArray, weights: Any, is_member: Array) -> Any:
            counts = batch.counts & is_member
            updated = experiment.config.learner.update(key, weights, batch._replace(counts=counts))
            return jax.tree.map(
                lambda old, new: jnp.where(counts.any(), new if _is_key(old) else new.astype(old.dtype), old),
                weights,
                updated,
            )

        episodes, (batch, standings) = jax.lax.scan(turn, episodes, turn_seeds.reshape(-1, 2))
        members = groups == np.unique(groups)[:, None]
        actors = jax.vmap(partial(update, batch))(
            jax.random.split(as_key(update_seed), len(members)), actors, members
        )
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(actors) if not _is_key(leaf)]
        is_finite = jnp.array(finite, bool).all()
        return Learners(Weights(actors)), episodes, metrics_of(experiment, standings, {}, is_finite)

    def _play(
        self, experiment: Experiment, actors: Any, seed: Seed, number: Array, episode: Episode
    ) -> tuple[Episode, Batch]:
        env, state = with_task(experiment.env, episode.task), episode.state
        log_policy, _ = self.log_policy(env, experiment.config, experiment.groups, actors, state, None)
        played, action, reward = play_turn(experiment, seed, number, episode, log_policy, bootstraps=False)
        return played, Batch(
            observation=_observed(env, experiment.config, state),
            action_mask=env.action_mask(state),
            action=action,
            reward=reward,
            next_observation=_observed(env, experiment.config, played.state),
            ended=jnp.full(env.num_agents, played.state.is_over),
            counts=state.can_act & learners_in(experiment, played),
        )

    def results_in_training(self, experiment: Experiment, key: PRNGKeyArray, actor: Any, state: State) -> Any:
        """Each field of the batch is drawn by itself, so that it matters which of them `update` reads."""
        env, setup, own = experiment.env, experiment.setup, experiment.config.learner
        size, keys = (
            _observation_size(env, experiment.config),
            iter(jax.random.split(key, len(Batch._fields))),
        )

        def drawn(dtype: Any, *shape: int) -> Array:
            shape = setup.rollout_length, setup.num_envs, env.num_agents, *shape
            return jax.random.bits(next(keys), shape).astype(dtype)

        batch = Batch(
            observation=drawn(jnp.float32, size),
            action_mask=drawn(bool, len(Action)),
            action=drawn(jnp.int32),
            reward=drawn(jnp.float32),
            next_observation=drawn(jnp.float32, size),
            ended=drawn(bool),
            counts=drawn(bool),
        )
        return own.initial_weights(key, size), own.update(
            key, jax.tree.map(lambda leaf: leaf[0], actor), batch
        )

    def settled(self, env: Env, config: Config) -> Config:
        if config.learner is None:
            raise TypeError("learner must be given: an object of a subclass of custom.Learner")
        if config.net_shortcuts is not None:
            return config
        sizes = {_observation_size(env, config.replace(net_shortcuts=each)) for each in (False, True)}
        return config.replace(net_shortcuts=len(sizes) == 1)

    def check(self, experiment: Experiment) -> None:
        if experiment.setup.device_count > 1:
            raise ValueError(
                "num_devices must be 1 for a learner of your own, whose update sees the whole batch"
            )

    def working_bytes(self, experiment: Experiment, learners: Any, episodes: Any) -> int:
        samples = experiment.setup.steps_per_update * experiment.env.num_agents
        return COPIES * samples * _observation_size(experiment.env, experiment.config) * 4


CUSTOM = Custom()


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _observed(env: Env, config: Config, state: State) -> Float[Array, "N D"]:
    return encoder_of(env, config).flatten(env.game, env.observe(state))


def _observation_size(env: Env, config: Config) -> int:
    return jax.eval_shape(lambda env: _observed(env, config, blank_state(env)), env).shape[1]
