"""What any learner's training comes to: its actors, the encoder that they saw through, and its partners."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core.dice import Dice, as_key, dice_of, uniform
from jaxstaghunt._core.indexing import take
from jaxstaghunt._core.tracing import Version, jit, marking_nan
from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.acting.interface import (
    FORBIDDEN,
    Actions,
    LogPolicy,
    Memory,
    Policy,
    likeliest,
    without_partners,
)
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.pools import UNDRAWN
from jaxstaghunt.channels import Channels
from jaxstaghunt.env import Env, blank_state, with_encoder
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import shortcuts
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.shortcuts import bypassed_method
from jaxstaghunt.training.groups import group_ids, in_other_roster, stand_ins
from jaxstaghunt.training.learner import IN_TRAINING, Config, Experiment, Learner, PolicyMemory
from jaxstaghunt.training.networks import encoder_of
from jaxstaghunt.training.setup import Partners, seats_without_learner


def sample_and_keys(
    dice: Dice, log_policy: LogPolicy, partners: Lineup, marks_nan: bool = True
) -> tuple[Actions, list[PRNGKeyArray]]:
    """Sample the learners' actions, by the Gumbel-max trick, and draw a key for each partner."""
    rolls, *seeds = dice.roll(log_policy.size, *[2] * len(partners.policies))
    chances = jnp.maximum(uniform(rolls), jnp.finfo(jnp.float32).tiny)
    noise = materialised(-jnp.log(-jnp.log(chances)), rolls[0]).reshape(log_policy.shape)
    actions = jnp.argmax(log_policy + noise, axis=-1).astype(jnp.int32)
    return marking_nan(actions, log_policy) if marks_nan else actions, list(map(as_key, seeds))


class TrainedPolicy(struct.PyTreeNode):
    """Each learner samples its action from its own observations alone. Partners keep their seats."""

    learner: Learner = struct.field(pytree_node=False)
    parameter_sharing: str = struct.field(pytree_node=False)
    kinds: tuple[str, ...] = struct.field(pytree_node=False)
    encoder: Encoder = struct.field(pytree_node=False)
    input_shapes: tuple = struct.field(pytree_node=False)
    freezes: bool = struct.field(pytree_node=False)  # Whether the game that it learnt in did.
    config: Config
    weights: PyTree  # With a leading axis of groups. Only `actor` is read.
    partners: Partners
    versions: list[Version]  # Of a user's encoder, network or learner, as the weights were trained with them.
    keeps_encoder: bool = struct.field(pytree_node=False, default=False)
    is_greedy: bool = struct.field(pytree_node=False, default=False)  # Its learners, and not its partners.
    channels: Channels = struct.field(pytree_node=False, default=())  # Those of the game that it learnt in.

    @property
    def fits_any_roster(self) -> bool:
        return _neighbours(self.config) is not None

    def initial_memory(self, env: Env) -> PolicyMemory:
        actor = self.learner.blank_memory(self._seeing(env), self.config)
        return PolicyMemory(actor, Lineup.by_seat(env, self.partners).initial_memory(env))

    @jit
    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PolicyMemory
    ) -> tuple[Actions, PolicyMemory]:
        (log_policy, actor), lineup = (
            self._log_policy(env, state, memory.actor),
            Lineup.by_seat(env, self.partners),
        )
        sampled, keys = sample_and_keys(dice_of(key), log_policy, lineup)
        sampled = channels.actions_in_game(env, self.channels, sampled)
        actions, partners = lineup.choose(keys, env, state, memory.partners, sampled)
        return actions, PolicyMemory(actor, partners)

    @jit
    def log_probabilities(
        self, env: Env, state: State, memory: PolicyMemory
    ) -> tuple[LogPolicy, PolicyMemory]:
        """Return the log-probabilities of what `act` would choose, and the memory that it would leave."""
        (log_policy, actor), lineup = (
            self._log_policy(env, state, memory.actor),
            Lineup.by_seat(env, self.partners),
        )
        log_policy = channels.table_in_game(env, self.channels, log_policy, FORBIDDEN)
        log_policy, partners = lineup.log_probabilities(env, state, memory.partners, log_policy)
        return log_policy, PolicyMemory(actor, partners)

    def __call__(self, key: PRNGKeyArray, env: Env, state: State) -> Actions:
        """Return the actions, if the policy needs no memory."""
        memory = self.initial_memory(env)
        if jax.tree.leaves(memory):
            raise TypeError("this policy has a memory: start it with initial_memory, and call act")
        return self.act(key, env, state, memory)[0]

    def without_partners(self) -> "TrainedPolicy":
        """Put learners in every seat. A group of partners alone has learnt nothing, so another stands in."""
        if not self.partners:
            return self
        return self.replace(
            weights=jax.tree.map(lambda leaf: leaf[self.stand_ins], self.weights), partners={}
        )

    def can_read(self, env: Env) -> bool:
        """Tell whether the game's own encoder may serve: its inputs must have the same layout."""
        return (
            isinstance(env.encoder, type(self.encoder))
            and not (
                getattr(self.config, "net_shortcuts", False) and _changes_view(env.encoder, self.encoder)
            )
            and input_shapes(env, self.config) == self.input_shapes
        )

    def seeing_through(self, env: Env, encoder: Encoder) -> "TrainedPolicy":
        """Return the policy with an encoder that it keeps, whatever the game's is."""
        if not self.can_read(with_encoder(channels.as_known(env, self.channels), encoder)):
            raise ValueError(self._misfit(env))
        return self.replace(encoder=encoder, keeps_encoder=True)

    @property
    def stand_ins(self) -> np.ndarray:
        """For each group, the one whose weights play for it: itself, unless it never learnt."""
        return stand_ins(self.parameter_sharing, self.kinds, seats_without_learner(self.partners))

    def _seeing(self, env: Env) -> Env:
        env = channels.as_known(env, self.channels)
        if self.keeps_encoder or not self.can_read(env):
            return with_encoder(env, self.seeing_through(env, self.encoder).encoder)
        return env

    def _misfit(self, env: Env) -> str:
        """Say why its networks cannot read this game, and what to do."""
        message = "these settings change the layout of the observation that it was trained on"
        if env.game.freezes != self.freezes:
            trained = "freeze" if self.freezes else "remove"
            return (
                f"{message}: a game that freezes shows who is frozen, and it learnt with "
                f"punishment={trained}; give that, or train a player on this game"
            )
        is_roster = env.game.agent_config.kinds != self.kinds and not self.fits_any_roster
        return message + "; only a run with net_neighbours fits any roster" * is_roster

    def _log_policy(self, env: Env, state: State, memory: Memory) -> tuple[LogPolicy, Memory]:
        env, kinds = self._seeing(env), env.game.agent_config.kinds
        groups, actors = group_ids(self.parameter_sharing, kinds), self.weights.actor
        if kinds != self.kinds:  # A group that partners held may now have seats that no partner holds.
            actors = take(actors, self.stand_ins)
        if self.fits_any_roster:
            rows, groups = np.unique(
                in_other_roster(self.parameter_sharing, self.kinds, kinds), return_inverse=True
            )
            actors = take(actors, rows)
        elif groups.max() > group_ids(self.parameter_sharing, self.kinds).max():
            raise ValueError(f"the policy has weights for the kinds {list(self.kinds)}, not {list(kinds)}")
        log_policy, memory = self.learner.act(env, self.config, groups, actors, state, memory)
        return likeliest(log_policy) if self.is_greedy else log_policy, memory


def trained_policy(experiment: Experiment, weights: PyTree) -> TrainedPolicy:
    env, setup, config = experiment.env, experiment.setup, experiment.config
    trained_on = setup.parameter_sharing, env.game.agent_config.kinds, env.encoder, input_shapes(env, config)
    weights = jax.tree.map(jnp.asarray, weights)
    own = experiment.versions | {name: each for name, each in env.versions.items() if name == "observation"}
    versions = [each for name, each in own.items() if name != "reward" and not name.endswith(IN_TRAINING)]
    policy = TrainedPolicy(
        experiment.learner, *trained_on, env.game.freezes, config, weights, setup.partners, versions
    )
    return policy.replace(channels=env.channels)


def input_shapes(env: Env, config: Config) -> tuple:
    """Return the shapes of what the encoder gives one agent's network."""
    inputs = _inputs.eval_shape(with_encoder(env, encoder_of(env, config)), _neighbours(config))
    return tuple(part.shape[1:] for part in jax.tree.leaves(inputs))


def _changes_view(encoder: Encoder, trained_with: Encoder) -> bool:
    """Tell whether the encoder is a subclass whose change a network that takes shortcuts would miss."""
    return type(encoder) is not type(trained_with) and bypassed_method(encoder) is not None


def _neighbours(config: Config) -> int | None:
    return getattr(config, "net_neighbours", None)


@partial(jit, static_argnames="count")
def _inputs(env: Env, count: int | None) -> tuple:
    percept = env.encoder.perceive(env.game, blank_state(env), False)
    return shortcuts.features(env.encoder, env.game, percept, count), env.encoder.planes(env.game, percept)


class Population(struct.PyTreeNode):
    """Trained agents in a game that has fewer seats than they are. Each episode draws who plays.

    Every member chooses for all agents. The first turn, which has a key, deals them to the seats.
    """

    members: TrainedPolicy  # Each plays every seat. Their weights are stacked.

    def initial_memory(self, env: Env) -> tuple[Int[Array, "N"], Memory]:
        return jnp.full(env.num_agents, UNDRAWN, jnp.int32), self._map(lambda each: each.initial_memory(env))

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: tuple) -> tuple[Actions, tuple]:
        (holders, memories), (draw_key, key) = memory, jax.random.split(key)
        actions, memories = self._map(lambda each, own: each.act(key, env, state, own), memories)
        order = jax.random.permutation(draw_key, len(actions)).astype(jnp.int32)
        holders = jnp.where(holders == UNDRAWN, jnp.resize(order, (env.num_agents,)), holders)
        return actions[holders, jnp.arange(env.num_agents)], (holders, memories)

    def _map(self, function: Callable, *arguments: PyTree) -> PyTree:
        def of_member(weights: PyTree, *arguments: PyTree) -> PyTree:
            return function(self.members.replace(weights=weights), *arguments)

        return jax.vmap(of_member)(self.members.weights, *arguments)


def in_any_seat(env: Env, policy: Policy) -> Policy:
    """Drop a policy's training partners, and give each of its agents that has learnt a chance to play."""
    if not isinstance(policy, TrainedPolicy) or policy.parameter_sharing != "none":
        return without_partners(policy)
    rows = np.unique(policy.stand_ins)
    if len(rows) == 1 or len(policy.kinds) <= env.num_agents:
        return policy.without_partners()
    weights = jax.tree.map(lambda leaf: leaf[rows, None], policy.weights)
    return Population(policy.replace(parameter_sharing="all", weights=weights, partners={}))
