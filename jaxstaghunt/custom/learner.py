"""A user's learner behind the protocol that all learners follow."""

import itertools
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.dice import Seed, as_key
from jaxstaghunt._core.indexing import bytes_of, take
from jaxstaghunt._core.options import Boolean, ChoiceOrOwn, complaint, option, options_of
from jaxstaghunt.acting.interface import FORBIDDEN, LogPolicy, Memory
from jaxstaghunt.acting.turns import APART
from jaxstaghunt.custom.interface import Batch, Learner, Update
from jaxstaghunt.env import Env, blank_state, with_encoder
from jaxstaghunt.game.state import State
from jaxstaghunt.training import learner as protocol
from jaxstaghunt.training import sharding
from jaxstaghunt.training.learner import Actors, Episode, Experience, Experiment, Progress, Step, WeightsOnly
from jaxstaghunt.training.metrics import Metrics, SumCount, is_reserved
from jaxstaghunt.training.networks import NetworkOptions, encoder_of, input_vectors, with_network_defaults
from jaxstaghunt.training.tasks import with_task

OWN_LEARNER = "a custom.Learner", lambda own: isinstance(own, Learner)
COPIES = 3  # Of what a rollout sees: before and after each turn, and what the update makes of them.
OF_INPUTS = "net_turn_view", "net_identity", "net_neighbours"


def _as_for_networks(name: str) -> Any:
    field = options_of(NetworkOptions)[name]
    return option(field.default, field.metadata["check"], field.metadata["help"])


class Config(struct.PyTreeNode):
    learner: Learner = option(
        None,
        ChoiceOrOwn((), *OWN_LEARNER),
        "your algorithm, as an object of a subclass of custom.Learner; it must be given",
    )
    net_shortcuts: bool = option(
        None,
        Boolean(),
        "use a built-in encoder's own inputs, without any keys that a subclass adds",
        unset="whichever suits the encoder",
    )
    net_turn_view: bool = _as_for_networks("net_turn_view")
    net_identity: bool = _as_for_networks("net_identity")
    net_neighbours: int | None = _as_for_networks("net_neighbours")

    @property
    def of_networks(self) -> NetworkOptions:
        return NetworkOptions(**{name: getattr(self, name) for name in (*OF_INPUTS, "net_shortcuts")})


class Seen(NamedTuple):
    observation: Float[Array, "*batch N D"]
    global_state: Float[Array, "*batch G"] | None
    action_mask: Bool[Array, "*batch N A"]
    first: Bool[Array, "*batch"]
    memory: Memory


class Custom(protocol.Learner):
    name, config_type = "custom", Config

    def initial_weights(self, experiment: Experiment, key: PRNGKeyArray) -> Actors:
        seen = _blank_sight(experiment.env, experiment.config)
        sizes = (each.shape[-1] for each in (seen.observation, seen.global_state) if each is not None)
        return Actors(experiment.config.learner.initial_weights(key, *sizes))

    def blank_memory(self, env: Env, config: Config) -> Memory:
        def for_each_agent(leaf: ArrayLike) -> Array:
            return jnp.stack([jnp.asarray(leaf, jnp.result_type(leaf))] * env.num_agents)

        return jax.tree.map(for_each_agent, config.learner.initial_memory())

    def act(
        self, env: Env, config: Config, groups: np.ndarray, actors: PyTree, state: State, memory: Memory
    ) -> tuple[LogPolicy, Memory]:
        """Agents that all share their weights are one batch, so no weights are copied."""
        weights, axis = (take(actors, groups), 0) if groups.any() else (take(actors, 0), None)
        result = jax.vmap(config.learner.act, (axis, 0, 0))(weights, _observed(env, config, state), memory)
        if not isinstance(result, tuple) or len(result) != 2 or _layout(result[1]) != _layout(memory):
            raise TypeError("act must return (logits, memory), and keep the memory as initial_memory made it")
        logits, memory = result
        if logits.shape[1:] != (env.num_actions,):
            raise ValueError(f"logits must give {env.num_actions} numbers, not the shape {logits.shape[1:]}")
        logits = jnp.where(env.action_mask(state), logits.astype(jnp.float32), FORBIDDEN)
        return jax.nn.log_softmax(logits), memory

    def see(self, experiment: Experiment, episode: Episode) -> Seen:
        env = with_task(experiment.env, episode.task)
        return _sight(env, experiment.config, episode.state, episode.memory.actor)

    def bootstraps(self, config: Config) -> bool:
        return config.learner.bootstraps

    def update(
        self,
        experiment: Experiment,
        seed: Seed,
        progress: Progress,
        learners: WeightsOnly,
        experience: Experience,
    ) -> protocol.Update:
        batch, groups = _batch_of(experience.steps, progress), experiment.groups
        members = groups == np.unique(groups)[:, None]
        has_data = sharding.total(jnp.sum(batch.counts & members[:, None, None], axis=(1, 2, 3))) > 0

        def of_group(key: PRNGKeyArray, old: PyTree, is_member: Bool[Array, "N"], has_data: Array) -> Update:
            own = batch._replace(counts=batch.counts & is_member)
            new, metrics = _updated(experiment.config.learner, key, old, own)
            return Update(jax.tree.map(partial(_if_learnt, has_data), new, old), metrics)

        keys = jax.random.split(as_key(seed), len(members))
        actors, logged = jax.vmap(of_group)(keys, learners.weights.actor, members, has_data)
        leaves = [leaf for leaf in jax.tree.leaves(actors) if not _is_key(leaf)]
        metrics: Metrics = {
            name: SumCount(jnp.sum(values, where=has_data), has_data.sum()) for name, values in logged.items()
        }
        if experiment.setup.device_count > 1:
            checksum = jnp.array([jnp.abs(jnp.float32(leaf)).sum() for leaf in leaves], jnp.float32)
            metrics["fault"] = APART * sharding.differs(checksum).any()
        is_finite = jnp.array([jnp.isfinite(leaf).all() for leaf in leaves], bool).all()
        return protocol.Update(WeightsOnly(Actors(actors)), metrics, is_finite)

    def results_in_training(
        self, experiment: Experiment, key: PRNGKeyArray, actor: PyTree, state: State
    ) -> PyTree:
        """Run `update` on a batch whose fields are drawn apart, so that it matters which of them it reads."""
        setup, seen = experiment.setup, _blank_sight(experiment.env, experiment.config)
        keys = (jax.random.fold_in(key, number) for number in itertools.count())

        def drawn(leaf: Array) -> Array:
            shape = setup.rollout_length, setup.num_envs, *leaf.shape
            return jax.random.bits(next(keys), shape).astype(leaf.dtype)

        numbers, flags, actions = state.last_reward, state.spawned, state.last_action
        batch = Batch(
            observation=seen.observation,
            action_mask=seen.action_mask,
            action=actions,
            reward=numbers,
            next_observation=seen.observation,
            ended=flags,
            counts=flags,
            first=flags,
            log_probability=numbers,
            progress=jnp.float32(0),
            memory=seen.memory,
            global_state=seen.global_state,
            next_global_state=seen.global_state,
        )
        batch = jax.tree.map(drawn, batch)
        weights = jax.tree.map(lambda leaf: leaf[0], actor)
        learnt = _updated(
            experiment.config.learner, key, weights, batch._replace(progress=batch.progress[:, 0])
        )
        return self.initial_weights(experiment, key), learnt, jnp.array(self.bootstraps(experiment.config))

    def with_defaults(self, env: Env, config: Config) -> Config:
        if config.learner is None:
            raise TypeError("learner must be given: an object of a subclass of custom.Learner")
        if config.learner.prepared_inputs:
            return config.replace(net_shortcuts=with_network_defaults(env, config.of_networks).net_shortcuts)
        if config.net_shortcuts is not None:
            return config
        sights = (_blank_sight(env, config.replace(net_shortcuts=each)) for each in (False, True))
        return config.replace(net_shortcuts=len({each.observation.shape for each in sights}) == 1)

    def unused_options(self, config: Config) -> dict[str, str]:
        is_prepared = config.learner is None or config.learner.prepared_inputs
        return {} if is_prepared else dict.fromkeys(OF_INPUTS, "a learner that has no prepared_inputs")

    def can_shard(self, config: Config) -> bool:
        return config.learner is not None and config.learner.uses_every_device

    def check(self, experiment: Experiment) -> None:
        if experiment.setup.device_count > 1 and not self.can_shard(experiment.config):
            raise ValueError(
                "num_devices must be 1 for a learner of your own, whose update sees the whole batch, "
                "unless it has uses_every_device"
            )
        super().check(experiment)

    def working_bytes(
        self, experiment: Experiment, learners: WeightsOnly, episodes: Episode, replay: None
    ) -> int:
        return (
            COPIES
            * experiment.setup.steps_per_update
            * bytes_of(_blank_sight(experiment.env, experiment.config))
        )


CUSTOM = Custom()


def _batch_of(steps: Step, progress: Progress) -> Batch:
    seen, ended = steps.seen, steps.stats.ended

    def after_turn(before: Array, last: Array) -> Array:
        following = jnp.concatenate([before[1:], last[-1:]])
        return jnp.where(jnp.expand_dims(ended, range(2, last.ndim)), last, following)

    next_observation, next_global_state = jax.tree.map(after_turn, seen[:2], steps.seen_last[:2])
    return Batch(
        observation=seen.observation,
        action_mask=seen.action_mask,
        action=steps.action,
        reward=steps.reward,
        next_observation=next_observation,
        ended=jnp.broadcast_to(ended[..., None], steps.action.shape),
        counts=steps.active,
        first=jnp.broadcast_to(seen.first[..., None], steps.action.shape),
        log_probability=steps.log_probability,
        progress=jnp.full(len(ended), progress),
        memory=seen.memory,
        global_state=seen.global_state,
        next_global_state=next_global_state,
    )


def _updated(learner: Learner, key: PRNGKeyArray, weights: PyTree, batch: Batch) -> Update:
    """Call a user's `update`, and check any metrics that it gives."""
    if not isinstance(result := learner.update(key, weights, batch), Update):
        return Update(result, {})
    for name, value in result.metrics.items():
        if not isinstance(name, str) or not name.isidentifier() or is_reserved(name):
            raise ValueError(complaint("a metric's name", "a word that training does not log itself", name))
        if jnp.shape(value):
            raise ValueError(f"the metric {name} must be one number, not of the shape {jnp.shape(value)}")
    return Update(result.weights, jax.tree.map(jnp.float32, dict(result.metrics)))


def _if_learnt(has_data: Bool[Array, ""], new: Array, old: Array) -> Array:
    return jnp.where(has_data, new if _is_key(old) else new.astype(old.dtype), old)


def _is_key(leaf: Array) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _layout(memory: Memory) -> PyTree:
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{leaf.shape}", memory)


def _observed(env: Env, config: Config, state: State) -> Float[Array, "N D"]:
    if config.learner.prepared_inputs:
        return input_vectors(env, config.of_networks, state)
    return with_encoder(env, encoder_of(env, config)).flatten(env.observe(state))


def _sight(env: Env, config: Config, state: State, memory: Memory) -> Seen:
    overall = None
    if config.learner.sees_global_state:
        overall = channels.global_vector(with_encoder(env, encoder_of(env, config)), state)
    return Seen(_observed(env, config, state), overall, env.action_mask(state), state.turn == 0, memory)


def _blank_sight(env: Env, config: Config) -> Seen:
    """Return the shapes of what is seen of one state."""
    return jax.eval_shape(
        lambda env: _sight(env, config, blank_state(env), CUSTOM.blank_memory(env, config)), env
    )
