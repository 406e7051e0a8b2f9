"""What any learner's training comes to: its actors, the encoder that they saw through, and its partners."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env, as_integers, blank_state, with_encoder
from jaxstaghunt.game.dice import Dice, Rolls, as_key, dice_of, uniform
from jaxstaghunt.game.state import State
from jaxstaghunt.game.tuning import materialised
from jaxstaghunt.modes import jit
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies.interface import Policy, log_probabilities_of
from jaxstaghunt.training.groups import group_ids, stand_ins
from jaxstaghunt.training.learner import Experiment, Learner

Partners = Mapping[int, Policy]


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
    config: Any
    weights: Any  # With a leading axis of groups. Only `actor` is read.
    partners: Partners
    keeps_encoder: bool = struct.field(pytree_node=False, default=False)

    def initial_memory(self, env: Env) -> PolicyMemory:
        return blank_memory(env, self.learner, self.config, self.partners)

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
            theirs, partners[seat] = log_probabilities_of(partner, env, state, memory.partners[seat])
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
        rows = stand_ins(self.parameter_sharing, self.kinds, list(self.partners))
        return self.replace(weights=jax.tree.map(lambda leaf: leaf[rows], self.weights), partners={})

    def can_read(self, env: Env) -> bool:
        """Whether the game's own encoder may serve: it may differ only in what leaves the layout alone."""
        return isinstance(env.encoder, type(self.encoder)) and input_shapes(env) == self.input_shapes

    def seeing_through(self, env: Env, encoder: Encoder) -> "TrainedPolicy":
        """It then keeps that encoder, whatever the game's is."""
        if not self.can_read(with_encoder(env, encoder)):
            raise ValueError("these settings change the layout of the observation that it was trained on")
        return self.replace(encoder=encoder, keeps_encoder=True)

    def _log_policy(self, env: Env, state: State, memory: Any) -> tuple[Float[Array, "N 9"], Any]:
        if self.keeps_encoder or not self.can_read(env):
            env = with_encoder(env, self.seeing_through(env, self.encoder).encoder)
        kinds = env.game.agent_config.kinds
        groups = group_ids(self.parameter_sharing, kinds)
        if groups.max() > group_ids(self.parameter_sharing, self.kinds).max():
            raise ValueError(f"the policy has weights for the kinds {list(self.kinds)}, not {list(kinds)}")
        return self.learner.log_policy(env, self.config, groups, self.weights.actor, state, memory)


def trained_policy(experiment: Experiment, weights: Any) -> TrainedPolicy:
    env, setup = experiment.env, experiment.setup
    trained_on = setup.parameter_sharing, env.game.agent_config.kinds, env.encoder, input_shapes(env)
    weights = jax.tree.map(jnp.asarray, weights)
    return TrainedPolicy(experiment.learner, *trained_on, experiment.config, weights, setup.partners)


def input_shapes(env: Env) -> tuple:
    """Of what the encoder gives one agent's network."""
    return tuple(part.shape[1:] for part in jax.tree.leaves(jax.eval_shape(_inputs, env)))


def blank_memory(env: Env, learner: Learner, config: Any, partners: Partners) -> PolicyMemory:
    theirs = {seat: partner.initial_memory(env) for seat, partner in partners.items()}
    return PolicyMemory(learner.blank_memory(config, env.num_agents), jax.tree.map(jnp.asarray, theirs))


def choose(
    env: Env,
    partners: Partners,
    dice: Dice,
    state: State,
    log_policy: Float[Array, "N 9"],
    memories: dict[int, Any],
) -> tuple[Int[Array, "N"], dict[int, Any]]:
    """The learners sample and the partners act. Returns the actions, and the partners' next memories."""
    own_rolls, *partner_rolls = dice.roll(log_policy.size, *[2] * len(partners))
    actions, memories = _sample(own_rolls, log_policy), dict(memories)
    for seat, rolls in zip(sorted(partners), partner_rolls, strict=True):
        theirs, memories[seat] = partners[seat].act(as_key(rolls), env, state, memories[seat])
        actions = actions.at[seat].set(as_integers("a partner's actions", theirs, actions.shape)[seat])
    return actions, memories


@jit
def _inputs(env: Env) -> tuple:
    percept = env.encoder.perceive(env.game, blank_state(env), False)
    return env.encoder.features(env.game, percept), env.encoder.planes(env.game, percept)


def _sample(rolls: Rolls, log_policy: Float[Array, "N 9"]) -> Int[Array, "N"]:
    """The Gumbel-max trick, as in `jax.random.categorical`."""
    chances = jnp.maximum(uniform(rolls), jnp.finfo(jnp.float32).tiny)
    noise = materialised(-jnp.log(-jnp.log(chances)), rolls[0]).reshape(log_policy.shape)
    return jnp.argmax(log_policy + noise, axis=-1).astype(jnp.int32)
