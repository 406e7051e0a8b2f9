"""What an algorithm supplies and is given, and an experiment: an algorithm with all its settings."""

import abc
import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Seed, as_key
from jaxstaghunt._core.indexing import with_axis
from jaxstaghunt._core.options import (
    Choice,
    ChoiceOrOwn,
    checked,
    is_traced,
    option,
    options_of,
    subset,
    with_leaves,
)
from jaxstaghunt._core.tracing import Version
from jaxstaghunt.acting.interface import LogPolicy, Memory
from jaxstaghunt.acting.lineup import Memories
from jaxstaghunt.env import Env, blank_state, refresh_versions
from jaxstaghunt.game.build import refuse_unused
from jaxstaghunt.game.state import State
from jaxstaghunt.training.groups import Blocks, group_ids
from jaxstaghunt.training.metrics import EpisodeStats, Metrics
from jaxstaghunt.training.rewards import version_of_reward
from jaxstaghunt.training.setup import Setup, check_devices, make_setup
from jaxstaghunt.training.tasks import Task, with_task

IN_TRAINING = " in training"  # It ends the name of a version that play does not depend on.
OF_LEARNING = "reward", "advantage", "auxiliary"  # A policy plays without the user's objects for these.
EXTRAS = "extras"  # A part of the weights that only such an object needs.

PRESET = option(
    None,
    Choice("quick", "large", "paper"),
    "a set of other defaults: quick for a small CPU, large for an accelerator, paper as published",
)

Config = Any  # Each learner has a class of its own, whose fields are declared with `option` and `swept`.
Progress = Float[Array, ""]  # The share of the updates that is done.


class Experiment(struct.PyTreeNode):
    """A learner with its game and its settings. Experiments that differ only in leaves share a program."""

    learner: "Learner" = struct.field(pytree_node=False)
    env: Env
    setup: Setup
    config: Config
    progress_per_update: np.float32
    versions: dict[str, Version] = struct.field(
        default_factory=dict
    )  # Of a user's reward, network or learner.
    # Each episode's last turn is known from its start, and no episode is shorter than a rollout.
    ends_are_known: bool = struct.field(pytree_node=False, default=False)

    @property
    def groups(self) -> np.ndarray:
        """Each agent's group."""
        return group_ids(self.setup.parameter_sharing, self.env.game.agent_config.kinds)

    @property
    def blocks(self) -> Blocks:
        return Blocks(self.groups, self.env.game.num_agents_to_spawn)

    def of_any_length(self) -> "Experiment":
        """Forget `total_steps`, which no update reads, so that runs of all lengths share a program."""
        return self.replace(setup=self.setup.replace(total_steps=0))


class PolicyMemory(NamedTuple):
    actor: Memory
    partners: Memories


class Episode(NamedTuple):
    """An episode in training, or a batch of them."""

    state: State
    task: Task
    returns: Float[Array, "*batch N"]
    returns_excess: Float[Array, "*batch N"]  # With `returns`, a compensated `Sum`.
    memory: PolicyMemory
    critic_memory: Memory = None
    reward_memory: Memory = None
    fault: Int[Array, "*batch"] | None = None  # Of the last turn. It is None without code of a user's.

    def with_actor_memory(self, actor: Memory) -> "Episode":
        return self._replace(memory=self.memory._replace(actor=actor))


class Step(NamedTuple):
    """One turn of training. In a rollout, the leading axes are `T` turns and `E` environments."""

    seen: PyTree  # What the learner kept of the state before the turn.
    action: Int[Array, "*batch N"]
    log_probability: Float[Array, "*batch N"]
    reward: Float[Array, "*batch N"]  # The one to learn from, in units of the largest prize.
    active: Bool[Array, "*batch N"]  # A learner whose action counted.
    spawned: Bool[Array, "*batch N"]  # A learner in the episode, though perhaps removed or frozen.
    stats: EpisodeStats
    seen_last: PyTree = (
        None  # Of the state after the turn. It counts only where an episode or the rollout ends with it.
    )


class Experience(NamedTuple):
    """A rollout, as a learner is given it."""

    start: Episode  # As the episodes were before the first step.
    steps: Step
    carried: PyTree = None  # What the last update handed on for each environment.


class Collector(NamedTuple):
    """How a learner plays a batch of episodes with fixed weights."""

    act: Callable[
        [Episode], tuple[LogPolicy, Episode, PyTree]
    ]  # It also gives the next memories, and `seen`.
    see_last: Callable[[Episode], PyTree]


class Update(NamedTuple):
    learners: PyTree
    metrics: Metrics
    is_finite: Bool[Array, ""]
    carried: PyTree = None


class Actors(NamedTuple):
    """The weights of a learner that has only actors."""

    actor: PyTree


class WeightsOnly(NamedTuple):
    """The state of a learner that keeps nothing but its weights."""

    weights: PyTree


@dataclasses.dataclass(frozen=True)
class Learner(abc.ABC):
    """An algorithm, as pure functions: its first weights, `act` and `update`. The rest is optional.

    `training.updates` runs the loop, and `runs` adds folders, resuming and sweeps. The names in a checkpoint
    come from the fields of the weights and of the state, so a field must keep its name.
    """

    name: ClassVar[str]
    config_type: ClassVar[type]
    presets: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    # The options to lower if the state of the episodes is too large, and if an update's working memory is.
    sized_by: ClassVar[tuple[str, str]] = "num_envs", "num_envs"

    @abc.abstractmethod
    def initial_weights(self, experiment: Experiment, key: PRNGKeyArray) -> PyTree:
        """Return one group's weights, as a named tuple. Its field `actor` is all that play needs."""

    @abc.abstractmethod
    def act(
        self, env: Env, config: Config, groups: np.ndarray, actors: PyTree, state: State, memory: Memory
    ) -> tuple[LogPolicy, Memory]:
        """Return each action's log-probability, and the next memory. `actors` has a row for each group."""

    @abc.abstractmethod
    def update(
        self, experiment: Experiment, seed: Seed, progress: Progress, learners: PyTree, experience: PyTree
    ) -> Update:
        """Learn from this device's `Experience` or, if the learner keeps one, from its replay buffer."""

    # What a learner may keep.

    def initial_state(self, weights: PyTree) -> PyTree:
        """Return one group's state, such as its optimiser's, as a named tuple with the field `weights`."""
        return WeightsOnly(weights)

    def blank_memory(self, env: Env, config: Config) -> Memory:
        return None

    def blank_critic_memory(self, env: Env, config: Config) -> Memory:
        return None

    def first_carried(self, experiment: Experiment) -> PyTree:
        """Return what one environment carries from update to update, whatever becomes of its episodes."""
        return None

    def empty_replay(self, experiment: Experiment, episode: Episode) -> PyTree:
        """Return one environment's replay buffer, or None. Buffers are sharded like the episodes."""
        return None

    def add_to_replay(self, replay: PyTree, steps: Step) -> PyTree:
        return replay

    # How it collects experience.

    def see(self, experiment: Experiment, episode: Episode) -> PyTree:
        """Return what `update` needs of one state."""
        return None

    def collector(self, experiment: Experiment, weights: PyTree, progress: Progress) -> Collector:
        """Play by `act`, and keep what `see` gives. A learner may batch its networks in a way of its own."""

        def act(episode: Episode) -> tuple[LogPolicy, Episode, PyTree]:
            env, (memory, _) = with_task(experiment.env, episode.task), episode.memory
            config, groups = experiment.config, experiment.groups
            log_policy, memory = self.act(env, config, groups, weights.actor, episode.state, memory)
            return log_policy, episode.with_actor_memory(memory), self.see(experiment, episode)

        return Collector(jax.vmap(act), jax.vmap(partial(self.see, experiment)))

    def bootstraps(self, config: Config) -> bool:
        """Tell whether it values what would follow an episode's last turn."""
        return False

    # Its options.

    @property
    def options(self) -> dict[str, dataclasses.Field]:
        return options_of(Setup) | options_of(self.config_type)

    def with_defaults(self, env: Env, config: Config) -> Config:
        """Fill in the defaults that depend on the game."""
        return config

    def unused_options(self, config: Config) -> dict[str, str]:
        """Return the options that others make pointless, each with the cause."""
        return {}

    def can_shard(self, config: Config) -> bool:
        """Tell whether it trains on more than one device."""
        return True

    def versions_in_learning(self, experiment: Experiment) -> dict[str, Version]:
        """Return the versions of the user's objects for those of its options that are `OF_LEARNING`."""
        return {}

    def check(self, experiment: Experiment) -> None:
        """Refuse what cannot be trained. A policy is loaded without this."""
        check_devices(experiment.setup)

    def working_bytes(
        self, experiment: Experiment, learners: PyTree, episodes: Episode, replay: PyTree
    ) -> int:
        """Estimate from shapes the memory that an update needs beside its state, over all devices."""
        return 0

    def results_in_training(
        self, experiment: Experiment, key: PRNGKeyArray, actor: PyTree, state: State
    ) -> PyTree:
        """Return first weights and a gradient. Their trace tells what a user's network does beyond play."""
        log_policy = partial(_log_policy, self, experiment.env, experiment.config)
        gradient = jax.grad(lambda actor: log_policy(actor, state)[0].sum())(actor)
        return self.initial_weights(experiment, key), gradient


def experiment_of(learner: Learner, env: Env, values: Mapping[str, object]) -> Experiment:
    """Build an experiment from checked values. An option that is not among them takes its default."""
    env, values = refresh_versions(env), checked(learner.options, values)
    config = learner.with_defaults(
        env, learner.config_type(**subset(values, options_of(learner.config_type)))
    )
    setup = make_setup(env, subset(values, options_of(Setup)))
    experiment = Experiment(learner, env, setup, with_leaves(config), 1 / np.float32(setup.num_updates))
    versions = version_of_reward(setup.reward, env) | learner.versions_in_learning(experiment)
    versions |= _versions_of_config(experiment)
    return experiment.replace(versions=versions, ends_are_known=_ends_are_known(env, setup))


def _ends_are_known(env: Env, setup: Setup) -> bool:
    lengths = setup.tasks["max_turns"].values if "max_turns" in setup.tasks else env.game.max_turns
    may_change = env.game.random_max_turns or any(map(tracing.is_users, env.rules)) or is_traced(lengths)
    return not may_change and bool(np.asarray(lengths).min() >= setup.rollout_length)


def make_experiment(learner: Learner, env: Env, options: Mapping[str, object]) -> Experiment:
    """Build an experiment to train. A user's option that has no effect is refused, and a preset's dropped."""
    given = checked({**learner.options, "preset": PRESET}, options)
    if (name := given.pop("preset", None)) and name not in learner.presets:
        raise ValueError(f"preset is {name}, which the learner {learner.name} does not have")
    preset, fields = learner.presets.get(name, {}), options_of(learner.config_type)
    config = learner.config_type(**subset({**preset, **given}, fields))
    unused = learner.unused_options(config)
    for name in subset(unused, given):
        if not is_traced(given[name]) and given[name] != fields[name].default:
            raise ValueError(f"{name} has no effect with {unused[name]}")
    if not learner.can_shard(config) and jax.device_count() > 1 and given.get("num_devices") is None:
        given["num_devices"] = 1
    refuse_unused([env.game], given.get("tasks") or ())
    experiment = experiment_of(learner, env, subset(preset, preset.keys() - unused.keys()) | given)
    learner.check(experiment)
    return experiment


def version_in_play(name: str, learner: Learner, env: Env, config: Config, actors: PyTree) -> Version:
    """Return the version of how one set of such actors chooses its actions in this game."""
    env = dataclasses.replace(env, rules=())  # As a partner it is loaded without them, and must still match.
    actor = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape[1:]), leaf.dtype), actors)
    state = tracing.shapes_of(blank_state, env)
    return tracing.version(name, partial(_log_policy, learner), env, config, actor, state)


def _versions_of_config(experiment: Experiment) -> dict[str, Version]:
    """Return two versions of a user's network or learner: what it computes in play, and in training."""
    learner, env, config = experiment.learner, experiment.env, experiment.config
    fields = subset(options_of(config), options_of(config).keys() - OF_LEARNING)
    may_be_own = (at for at, field in fields.items() if isinstance(field.metadata["check"], ChoiceOrOwn))
    if not (name := " and ".join(at for at in may_be_own if tracing.is_users(getattr(config, at)))):
        return {}
    actor, state = tracing.shapes_of(_actor_and_state, experiment, tracing.SEED)
    examples = experiment, tracing.SEED, actor, state
    return {
        name: version_in_play(name, learner, env, config, actor),
        name + IN_TRAINING: tracing.version(name, _results_in_training, *examples, keeps_unused=True),
    }


def _actor_and_state(experiment: Experiment, seed: Seed) -> tuple[PyTree, State]:
    weights = experiment.learner.initial_weights(experiment, as_key(seed))
    return with_axis(weights.actor), blank_state(experiment.env)


def _results_in_training(experiment: Experiment, seed: Seed, actor: PyTree, state: State) -> PyTree:
    return experiment.learner.results_in_training(experiment, as_key(seed), actor, state)


def _log_policy(
    learner: Learner, env: Env, config: Config, actor: PyTree, state: State
) -> tuple[LogPolicy, Memory]:
    groups = np.zeros(env.num_agents, int)
    return learner.act(env, config, groups, actor, state, learner.blank_memory(env, config))
