"""What any learner's training comes to: its actors, the encoder that they saw through, and its partners."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt._core.dice import Dice, Rolls, as_key, dice_of, uniform
from jaxstaghunt._core.jaxprs import marking_nan
from jaxstaghunt._core.modes import Version, jit
from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.env import Env, as_integers, blank_state, with_encoder
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import neighbours
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.shortcuts import skipped
from jaxstaghunt.policies.interface import log_probabilities_of
from jaxstaghunt.policies.pools import Pool
from jaxstaghunt.training.groups import group_ids, in_other_roster, stand_ins
from jaxstaghunt.training.indexing import take
from jaxstaghunt.training.learner import IN_TRAINING, Experiment, Learner
from jaxstaghunt.training.partners import Partners, learners_seats, seats_without_learner
from jaxstaghunt.training.views import encoder_of


class PolicyMemory(NamedTuple):
    actor: Any
    partners: dict[int, Any]


class TrainedPolicy(struct.PyTreeNode):
    """Each learner samples its action from its own observations alone. Partners keep their seats."""

    learner: Learner = struct.field(pytree_node=False)
    parameter_sharing: str = struct.field(pytree_node=False)
    kinds: tuple[str, ...] = struct.field(pytree_node=False)
    encoder: Encoder = struct.field(pytree_node=False)
    input_shapes: tuple = struct.field(pytree_node=False)
    freezes: bool = struct.field(pytree_node=False)  # Whether the game that it learnt in did.
    config: Any
    weights: Any  # With a leading axis of groups. Only `actor` is read.
    partners: Partners
    versions: list[Version]  # Of a user's encoder, network or learner, as the weights were trained with them.
    keeps_encoder: bool = struct.field(pytree_node=False, default=False)

    @property
    def fits_any_roster(self) -> bool:
        return _neighbours(self.config) is not None

    def initial_memory(self, env: Env) -> PolicyMemory:
        return blank_memory(env, self.learner.blank_memory(self._seeing(env), self.config), self.partners)

    @jit
    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PolicyMemory
    ) -> tuple[Int[Array, "N"], PolicyMemory]:
        log_policy, actor = self._log_policy(env, state, memory.actor)
        actions, partners = choose(env, self.partners, dice_of(key), state, log_policy, memory.partners)
        return actions, PolicyMemory(actor, partners)

    @jit
    def log_probabilities(
        self, env: Env, state: State, memory: PolicyMemory
    ) -> tuple[Float[Array, "N 9"], PolicyMemory]:
        """Of what `act` would choose, and the memory that it would leave."""
        (log_policy, actor), partners = self._log_policy(env, state, memory.actor), {}
        for seat, partner in self.partners.items():
            own = memory.partners[seat]
            if isinstance(partner, Pool):
                theirs, partners[seat] = partner.log_probabilities(env, state, own, log_policy)
            else:
                theirs, partners[seat] = log_probabilities_of(partner, env, state, own)
            log_policy = log_policy.at[seat].set(theirs[seat])
        return log_policy, PolicyMemory(actor, partners)

    def __call__(self, key: PRNGKeyArray, env: Env, state: State) -> Int[Array, "N"]:
        """The actions of a policy that needs no memory."""
        memory = self.initial_memory(env)
        if jax.tree.leaves(memory):
            raise TypeError("this policy has a memory: start it with initial_memory, and call act")
        return self.act(key, env, state, memory)[0]

    def without_partners(self) -> "TrainedPolicy":
        """Learners in every seat. A group of partners alone has learnt nothing, so another stands in."""
        if not self.partners:
            return self
        return self.replace(
            weights=jax.tree.map(lambda leaf: leaf[self.stand_ins], self.weights), partners={}
        )

    def can_read(self, env: Env) -> bool:
        """Whether the game's own encoder may serve: it may differ only in what leaves the layout alone."""
        return (
            isinstance(env.encoder, type(self.encoder))
            and not (
                getattr(self.config, "net_shortcuts", False) and _changes_view(env.encoder, self.encoder)
            )
            and input_shapes(env, self.config) == self.input_shapes
        )

    def seeing_through(self, env: Env, encoder: Encoder) -> "TrainedPolicy":
        """It then keeps that encoder, whatever the game's is."""
        if not self.can_read(with_encoder(env, encoder)):
            raise ValueError(self._misfit(env))
        return self.replace(encoder=encoder, keeps_encoder=True)

    @property
    def stand_ins(self) -> np.ndarray:
        """For each group, the one whose weights play for it: itself, unless it never learnt."""
        return stand_ins(self.parameter_sharing, self.kinds, seats_without_learner(self.partners))

    def _seeing(self, env: Env) -> Env:
        if self.keeps_encoder or not self.can_read(env):
            return with_encoder(env, self.seeing_through(env, self.encoder).encoder)
        return env

    def _misfit(self, env: Env) -> str:
        """Why its networks cannot read this game, and the way on."""
        message = "these settings change the layout of the observation that it was trained on"
        if env.game.freezes != self.freezes:
            trained = "freeze" if self.freezes else "remove"
            return (
                f"{message}: a game that freezes shows who is frozen, and it learnt with "
                f"punishment={trained}; give that, or train a player on this game"
            )
        is_roster = env.game.agent_config.kinds != self.kinds and not self.fits_any_roster
        return message + "; only a run with net_neighbours fits any roster" * is_roster

    def _log_policy(self, env: Env, state: State, memory: Any) -> tuple[Float[Array, "N 9"], Any]:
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
        return self.learner.log_policy(env, self.config, groups, actors, state, memory)


def trained_policy(experiment: Experiment, weights: Any) -> TrainedPolicy:
    env, setup, config = experiment.env, experiment.setup, experiment.config
    trained_on = setup.parameter_sharing, env.game.agent_config.kinds, env.encoder, input_shapes(env, config)
    weights = jax.tree.map(jnp.asarray, weights)
    own = experiment.versions | {name: each for name, each in env.versions.items() if name == "observation"}
    versions = [each for name, each in own.items() if name != "reward" and not name.endswith(IN_TRAINING)]
    return TrainedPolicy(
        experiment.learner, *trained_on, env.game.freezes, config, weights, setup.partners, versions
    )


def input_shapes(env: Env, config: Any) -> tuple:
    """Of what the encoder gives one agent's network."""
    inputs = _inputs.eval_shape(with_encoder(env, encoder_of(env, config)), _neighbours(config))
    return tuple(part.shape[1:] for part in jax.tree.leaves(inputs))


def blank_memory(env: Env, of_actor: Any, partners: Partners) -> PolicyMemory:
    theirs = {seat: partner.initial_memory(env) for seat, partner in partners.items()}
    return PolicyMemory(of_actor, jax.tree.map(jnp.asarray, theirs))


def choose(
    env: Env,
    partners: Partners,
    dice: Dice,
    state: State,
    log_policy: Float[Array, "N 9"],
    memories: dict[int, Any],
    marks_nan: bool = True,
) -> tuple[Int[Array, "N"], dict[int, Any]]:
    """The learners sample and the partners act. Returns the actions, and the partners' next memories."""
    own_rolls, *partner_rolls = dice.roll(log_policy.size, *[2] * len(partners))
    actions = sampled = _sample(own_rolls, log_policy)
    if marks_nan:
        actions = sampled = marking_nan(sampled, log_policy)
    memories = dict(memories)
    for seat, rolls in zip(sorted(partners), partner_rolls, strict=True):
        theirs, memories[seat] = partners[seat].act(as_key(rolls), env, state, memories[seat])
        actions = actions.at[seat].set(as_integers("a partner's actions", theirs, actions.shape)[seat])
    if len(seats_without_learner(partners)) < len(partners):
        actions = jnp.where(learners_seats(env, partners, memories), sampled, actions)
    return actions, memories


def _changes_view(encoder: Encoder, trained_with: Encoder) -> bool:
    """Whether it is a subclass whose change a network that takes shortcuts would not see."""
    return type(encoder) is not type(trained_with) and skipped(encoder) is not None


def _neighbours(config: Any) -> int | None:
    return getattr(config, "net_neighbours", None)


@partial(jit, static_argnames="count")
def _inputs(env: Env, count: int | None) -> tuple:
    percept = env.encoder.perceive(env.game, blank_state(env), False)
    return neighbours.features(env.encoder, env.game, percept, count), env.encoder.planes(env.game, percept)


def _sample(rolls: Rolls, log_policy: Float[Array, "N 9"]) -> Int[Array, "N"]:
    """The Gumbel-max trick, as in `jax.random.categorical`."""
    chances = jnp.maximum(uniform(rolls), jnp.finfo(jnp.float32).tiny)
    noise = materialised(-jnp.log(-jnp.log(chances)), rolls[0]).reshape(log_policy.shape)
    return jnp.argmax(log_policy + noise, axis=-1).astype(jnp.int32)
