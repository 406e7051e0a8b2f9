"""What an algorithm must supply, and an experiment: an algorithm with all its settings."""

import abc
import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Dice, Seed, as_key
from jaxstaghunt._core.modes import Version
from jaxstaghunt._core.options import (
    Choice,
    ChoiceOrOwn,
    checked,
    is_traced,
    option,
    options_of,
    take,
    with_leaves,
)
from jaxstaghunt.env import Env, as_it_is_now, blank_state
from jaxstaghunt.game.idle import refuse_idle
from jaxstaghunt.game.state import State
from jaxstaghunt.training.groups import group_ids
from jaxstaghunt.training.indexing import with_axis
from jaxstaghunt.training.rewards import version_of_reward
from jaxstaghunt.training.setup import Setup, check_devices, make_setup

Metrics = dict[str, Any]  # Arrays, and tallies whose means are reported.
IN_TRAINING = " in training"  # It ends the name of a version that play does not depend on.

PRESET = option(
    None,
    Choice("quick", "large", "paper"),
    "other defaults: for a small CPU, for an accelerator, or as published",
)


class Experiment(struct.PyTreeNode):
    """Experiments that differ only in their leaves share a compiled program."""

    learner: "Learner" = struct.field(pytree_node=False)
    env: Env
    setup: Setup
    config: Any
    # Of a user's reward, network or learner.
    versions: dict[str, Version] = struct.field(default_factory=dict)

    @property
    def groups(self) -> np.ndarray:
        """Each agent's group."""
        return group_ids(self.setup.parameter_sharing, self.env.game.agent_config.kinds)


@dataclasses.dataclass(frozen=True)
class Learner(abc.ABC):
    """An algorithm, as pure functions. Four of them earn it run folders, resuming, sweeps and analyses.

    Names in a checkpoint come from the fields of what `begin` returns, so a field must keep its name.
    """

    name: ClassVar[str]
    config_type: ClassVar[type]  # A pytree, whose fields are declared with `option` and `swept`.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    # The options to lower if the state of the episodes is too large, and if an update's working memory is.
    sized_by: ClassVar[tuple[str, str]] = "num_envs", "num_envs"
    can_shard: ClassVar[bool] = True  # If not, it trains on one device.

    @abc.abstractmethod
    def initial_weights(self, experiment: Experiment, key: PRNGKeyArray) -> Any:
        """One group's, as a named tuple. Its field `actor` is all that play needs."""

    @abc.abstractmethod
    def begin(self, experiment: Experiment, weights: Any, seed: Seed) -> tuple[Any, Any]:
        """The state of the learners, which has the field `weights`, and that of the episodes.

        Every device gets the first whole. The second has a leading axis of environments, and is sharded.
        """

    @abc.abstractmethod
    def advance(
        self, experiment: Experiment, dice: Dice, progress: Float[Array, ""], learners: Any, episodes: Any
    ) -> tuple[Any, Any, Metrics]:
        """One update, on one device's episodes. `progress` is the share of the updates that is done."""

    @abc.abstractmethod
    def log_policy(
        self, env: Env, config: Any, groups: np.ndarray, actors: Any, state: State, memory: Any
    ) -> tuple[Float[Array, "N 9"], Any]:
        """Each action's log-probability, and the next memory. `actors` has a leading axis of groups."""

    def blank_memory(self, env: Env, config: Any) -> Any:
        return None

    def settled(self, env: Env, config: Any) -> Any:
        """`config` with the defaults that depend on the game."""
        return config

    def idle_options(self, config: Any) -> dict[str, str]:
        """The options that others make pointless, each with the cause."""
        return {}

    def check(self, experiment: Experiment) -> None:
        """Refuse what cannot be trained. A policy is loaded without this."""
        check_devices(experiment.setup)

    def results_in_training(self, experiment: Experiment, key: PRNGKeyArray, actor: Any, state: State) -> Any:
        """Traced to tell what a user's object in the config adds to play: its first weights and gradients."""
        log_policy = partial(_log_policy, self, experiment.env, experiment.config)
        gradient = jax.grad(lambda actor: log_policy(actor, state)[0].sum())(actor)
        return self.initial_weights(experiment, key), gradient

    def working_bytes(self, experiment: Experiment, learners: Any, episodes: Any) -> int:
        """Memory that an update needs beside its state, over all devices. It is given shapes alone."""
        return 0

    @property
    def options(self) -> dict[str, dataclasses.Field]:
        return options_of(Setup) | options_of(self.config_type)


def experiment_of(learner: Learner, env: Env, values: Mapping[str, Any]) -> Experiment:
    """An option that is not in `values` takes its default."""
    env, values = as_it_is_now(env), checked(learner.options, values)
    config = learner.settled(env, learner.config_type(**take(values, options_of(learner.config_type))))
    experiment = Experiment(
        learner, env, make_setup(env, take(values, options_of(Setup))), with_leaves(config)
    )
    versions = version_of_reward(experiment.setup.reward, env) | _versions_of_config(experiment)
    return experiment.replace(versions=versions)


def make_experiment(learner: Learner, env: Env, options: Mapping[str, Any]) -> Experiment:
    """From a user's options, for training. One that has no effect is refused, and a preset's is dropped."""
    given = checked({**learner.options, "preset": PRESET}, options)
    if (name := given.pop("preset", None)) and name not in learner.presets:
        raise ValueError(f"preset is {name}, which the learner {learner.name} does not have")
    preset, fields = learner.presets.get(name, {}), options_of(learner.config_type)
    idle = learner.idle_options(learner.config_type(**take({**preset, **given}, fields)))
    for name in take(idle, given):
        if not is_traced(given[name]) and given[name] != fields[name].default:
            raise ValueError(f"{name} has no effect with {idle[name]}")
    if not learner.can_shard and jax.device_count() > 1 and given.get("num_devices") is None:
        given["num_devices"] = 1
    refuse_idle([env.game], given.get("tasks") or ())
    experiment = experiment_of(learner, env, take(preset, preset.keys() - idle.keys()) | given)
    learner.check(experiment)
    return experiment


def version_in_play(name: str, learner: Learner, env: Env, config: Any, actors: Any) -> Version:
    """Of how one set of such actors chooses its actions in this game."""
    actor = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape[1:]), leaf.dtype), actors)
    state = tracing.shapes_of(blank_state, env)
    return tracing.version(name, partial(_log_policy, learner), env, config, actor, state)


def _versions_of_config(experiment: Experiment) -> dict[str, Version]:
    """Of a user's network or learner: what it computes in play, and what more in training."""
    learner, env, config = experiment.learner, experiment.env, experiment.config
    may_be_own = (
        at for at, field in options_of(config).items() if isinstance(field.metadata["check"], ChoiceOrOwn)
    )
    if not (name := " and ".join(at for at in may_be_own if tracing.is_users(getattr(config, at)))):
        return {}
    actor, state = tracing.shapes_of(_actor_and_state, experiment, tracing.SEED)
    examples = experiment, tracing.SEED, actor, state
    return {
        name: version_in_play(name, learner, env, config, actor),
        name + IN_TRAINING: tracing.version(name, _results_in_training, *examples, keeps_unused=True),
    }


def _actor_and_state(experiment: Experiment, seed: Seed) -> tuple[Any, State]:
    weights = experiment.learner.initial_weights(experiment, as_key(seed))
    return with_axis(weights.actor), blank_state(experiment.env)


def _results_in_training(experiment: Experiment, seed: Seed, actor: Any, state: State) -> Any:
    return experiment.learner.results_in_training(experiment, as_key(seed), actor, state)


def _log_policy(
    learner: Learner, env: Env, config: Any, actor: Any, state: State
) -> tuple[Float[Array, "N 9"], Any]:
    groups = np.zeros(env.num_agents, int)
    return learner.log_policy(env, config, groups, actor, state, learner.blank_memory(env, config))
