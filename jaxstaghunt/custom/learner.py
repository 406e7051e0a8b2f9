"""A learner of the user's own: three functions to write, and how they meet the protocol of learners."""

import abc
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core.dice import Seed, as_key
from jaxstaghunt._core.indexing import take
from jaxstaghunt._core.options import Boolean, ChoiceOrOwn, option
from jaxstaghunt.acting.interface import FORBIDDEN, LogPolicy
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.training import learner as protocol
from jaxstaghunt.training.learner import (
    Actors,
    Episode,
    Experiment,
    Progress,
    Rollout,
    Step,
    Update,
    WeightsOnly,
)
from jaxstaghunt.training.networks import encoder_of
from jaxstaghunt.training.tasks import with_task


class Batch(NamedTuple):
    """`T` turns of `E` environments, as each of the `N` agents met them."""

    observation: Float[Array, "T E N D"]
    action_mask: Bool[Array, "T E N 9"]
    action: Int[Array, "T E N"]
    reward: Float[Array, "T E N"]  # In units of the game's largest value or cost.
    next_observation: Float[Array, "T E N D"]  # Before any reset.
    ended: Bool[Array, "T E N"]  # This turn was the episode's last.
    counts: Bool[Array, "T E N"]  # The agent has these weights, and its action counted.


class Learner(abc.ABC):
    """Three pure functions. It is static under `jit`, so make it a frozen dataclass of its settings.

    Each set of agents that share networks has its own `weights`: any pytree of finite arrays, which may
    hold an optimiser's state too.
    """

    @abc.abstractmethod
    def initial_weights(self, key: PRNGKeyArray, observation_size: int) -> PyTree:
        """Return the first weights of one set of agents."""

    @abc.abstractmethod
    def logits(self, weights: PyTree, observation: Float[Array, "D"]) -> Float[Array, "9"]:
        """Return logits for one agent's flat observation. It samples from those of its allowed actions."""

    @abc.abstractmethod
    def update(self, key: PRNGKeyArray, weights: PyTree, batch: Batch) -> PyTree:
        """Return the weights after learning from a rollout that they played."""


OWN_LEARNER = "a custom.Learner", lambda own: isinstance(own, Learner)
COPIES = 3  # Of a rollout's observations: before and after each turn, and what the update makes of them.


class Config(struct.PyTreeNode):
    learner: Learner = option(None, ChoiceOrOwn((), *OWN_LEARNER), "your own algorithm")
    net_shortcuts: bool = option(
        None, Boolean(), "leave out any keys that a subclass adds to a built-in encoder"
    )


class Custom(protocol.Learner):
    name, config_type, can_shard = "custom", Config, False

    def initial_weights(self, experiment: Experiment, key: PRNGKeyArray) -> Actors:
        size = _observation_size(experiment.env, experiment.config)
        return Actors(experiment.config.learner.initial_weights(key, size))

    def act(
        self, env: Env, config: Config, groups: np.ndarray, actors: PyTree, state: State, memory: None
    ) -> tuple[LogPolicy, None]:
        logits = jax.vmap(config.learner.logits)(take(actors, groups), _observed(env, config, state))
        if logits.shape[1:] != (len(Action),):
            raise ValueError(f"logits must give {len(Action)} numbers, not the shape {logits.shape[1:]}")
        logits = jnp.where(env.action_mask(state), logits.astype(jnp.float32), FORBIDDEN)
        return jax.nn.log_softmax(logits), None

    def see(self, experiment: Experiment, episode: Episode) -> tuple[Float[Array, "N D"], Bool[Array, "N 9"]]:
        env = with_task(experiment.env, episode.task)
        return _observed(env, experiment.config, episode.state), env.action_mask(episode.state)

    def update(
        self,
        experiment: Experiment,
        seed: Seed,
        progress: Progress,
        learners: WeightsOnly,
        experience: Rollout,
    ) -> Update:
        batch, groups = _batch_of(experience.steps), experiment.groups

        def of_group(key: PRNGKeyArray, weights: PyTree, is_member: Bool[Array, "N"]) -> PyTree:
            counts = batch.counts & is_member
            updated = experiment.config.learner.update(key, weights, batch._replace(counts=counts))
            return jax.tree.map(
                lambda old, new: jnp.where(counts.any(), new if _is_key(old) else new.astype(old.dtype), old),
                weights,
                updated,
            )

        members = groups == np.unique(groups)[:, None]
        actors = jax.vmap(of_group)(
            jax.random.split(as_key(seed), len(members)), learners.weights.actor, members
        )
        finite = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(actors) if not _is_key(leaf)]
        return Update(WeightsOnly(Actors(actors)), {}, jnp.array(finite, bool).all())

    def results_in_training(
        self, experiment: Experiment, key: PRNGKeyArray, actor: PyTree, state: State
    ) -> PyTree:
        """Run `update` on a batch whose fields are drawn apart, so that it matters which of them it reads."""
        env, setup, own = experiment.env, experiment.setup, experiment.config.learner
        size, keys = (
            _observation_size(env, experiment.config),
            iter(jax.random.split(key, len(Batch._fields))),
        )

        def drawn(dtype: DTypeLike, *shape: int) -> Array:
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
        weights = jax.tree.map(lambda leaf: leaf[0], actor)
        return own.initial_weights(key, size), own.update(key, weights, batch)

    def with_defaults(self, env: Env, config: Config) -> Config:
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

    def working_bytes(
        self, experiment: Experiment, learners: WeightsOnly, episodes: Episode, replay: None
    ) -> int:
        samples = experiment.setup.steps_per_update * experiment.env.num_agents
        return COPIES * samples * _observation_size(experiment.env, experiment.config) * 4


CUSTOM = Custom()


def _batch_of(steps: Step) -> Batch:
    (observation, action_mask), (last, _), ended = steps.seen, steps.seen_last, steps.stats.ended
    following = jnp.concatenate([observation[1:], last[-1:]])
    next_observation = jnp.where(ended[..., None, None], last, following)
    ended = jnp.broadcast_to(ended[..., None], steps.action.shape)
    return Batch(observation, action_mask, steps.action, steps.reward, next_observation, ended, steps.active)


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _observed(env: Env, config: Config, state: State) -> Float[Array, "N D"]:
    return encoder_of(env, config).flatten(env.game, env.observe(state))


def _observation_size(env: Env, config: Config) -> int:
    return jax.eval_shape(lambda env: _observed(env, config, blank_state(env)), env).shape[1]
