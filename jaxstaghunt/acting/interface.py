"""The policy interface, and how a user's function or object becomes a policy that `jit` can take."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol, TypeAlias, runtime_checkable

import jax
import jax.numpy as jnp
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt import channels
from jaxstaghunt._core import tracing
from jaxstaghunt._core.dice import Seed, as_key, dice_of
from jaxstaghunt._core.options import complaint
from jaxstaghunt._core.tracing import Version
from jaxstaghunt._core.trees import classes_in
from jaxstaghunt.env import Env, as_integers, blank_state, check_state, with_channels, with_encoder
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.rule import Rule, Rules, read_rules

FORBIDDEN = -1e9  # A logit whose probability is exactly 0, yet whose entropy term is not NaN.

Actions = Int[Array, "N"]
LogPolicy = Float[Array, "*batch N A"]  # The log-probability of each agent's actions.
Memory: TypeAlias = PyTree


@runtime_checkable
class Policy(Protocol):
    """The protocol of a policy, which chooses every agent's action in one state. Both methods are jittable.

    A policy without a memory may instead be a plain function `(key, env, state) -> actions`.
    """

    def initial_memory(self, env: Env) -> Memory:
        """Create the memory with which the policy starts each episode.

        Args:
            env: The environment.

        Returns:
            Any pytree of numeric arrays, or None.
        """

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        """Choose the actions of one turn.

        Args:
            key: A JAX random key.
            env: The environment.
            state: One state of the game.
            memory: What `initial_memory` or the last `act` returned.

        Returns:
            Integer actions `[N]`, and the memory for the next turn.
        """


PolicyLike = Policy | Callable[[PRNGKeyArray, Env, State], Actions]
"""A policy that needs no memory can be a plain function. Names are looked up in `runs/players.py`."""


class Adapted(struct.PyTreeNode):
    """A function, or an object that is no pytree, wrapped so that it can be an argument of `jit`."""

    start: Callable[[Env], Memory] | None
    choose: Callable

    def initial_memory(self, env: Env) -> Memory:
        return None if self.start is None else self.start(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        if self.start is None:
            return self.choose(key, env, state), None
        return self.choose(key, env, state, memory)


class FromObservations(struct.PyTreeNode):
    """A policy that acts on the agents' observations alone."""

    choose: Callable
    start: Memory | Callable[[Env], Memory]
    encoder: Encoder | None = struct.field(pytree_node=False)
    rules: Rules | None = None

    def initial_memory(self, env: Env) -> Memory:
        return jax.tree.map(jnp.asarray, self.start(env) if callable(self.start) else self.start)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        own, state = as_seen_by(env, self.encoder, self.rules), check_state(env.game, state)
        result = self.choose(key, channels.observation(own, state), channels.action_mask(own, state), memory)
        if not isinstance(result, tuple) or len(result) != 2:
            raise TypeError("act must return (actions, memory), even if the memory is None")
        return channels.actions_in_game(env, own.channels, as_actions(env, result[0])), result[1]


def as_seen_by(env: Env, encoder: Encoder | None, rules: Rules | None) -> Env:
    """Return the game as it is to a user's agent, which knows the `rules` that it names.

    If it names none, one with an encoder of its own knows none, and any other knows those of the game.
    """
    if encoder is None and rules is None:
        return env
    known = with_channels(dataclasses.replace(env, rules=rules or ())).channels
    return channels.as_known(with_encoder(env, encoder or env.encoder), known)


class UsersPolicy(struct.PyTreeNode):
    """A user's policy, with the classes of its nodes as part of the tree's structure.

    JAX 0.10 ignores a dataclass's class as it compares structures. Without these, `jit` would now and
    again run the program of another player with fields like this one's.
    """

    policy: Policy
    classes: tuple[type, ...] = struct.field(pytree_node=False)
    version: Version | None = None  # A partner in training has one.

    def initial_memory(self, env: Env) -> Memory:
        return self.policy.initial_memory(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        if self.version is None:
            return self.policy.act(key, env, state, memory)
        return tracing.with_nan_marked(self.policy.act, key, env, state, memory)

    def log_probabilities(self, env: Env, state: State, memory: Memory) -> tuple[LogPolicy, Memory]:
        return log_probabilities_of(self.policy, env, state, memory)


class Greedy(struct.PyTreeNode):
    """A policy that always takes another's likeliest action."""

    policy: Policy

    def initial_memory(self, env: Env) -> Memory:
        return self.policy.initial_memory(env)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        log_policy, memory = self.log_probabilities(env, state, memory)
        return tracing.marking_nan(jnp.argmax(log_policy, axis=-1).astype(jnp.int32), log_policy), memory

    def log_probabilities(self, env: Env, state: State, memory: Memory) -> tuple[LogPolicy, Memory]:
        log_policy, memory = log_probabilities_of(self.policy, env, state, memory)
        return likeliest(log_policy), memory


def likeliest(log_policy: LogPolicy) -> LogPolicy:
    """Give all the probability to the likeliest action, or to the first of several. NaN stays NaN."""
    is_best = jnp.argmax(log_policy, axis=-1, keepdims=True) == jnp.arange(log_policy.shape[-1])
    return jnp.where(jnp.isnan(log_policy), log_policy, jnp.where(is_best, 0, FORBIDDEN))


def from_observations(
    act: Callable,
    initial_memory: Memory = None,
    *,
    encoder: Encoder | None = None,
    rules: Sequence[Rule] | None = None,
) -> Policy:
    """Make a policy of a JAX function that sees only the agents' observations.

    Args:
        act: A jittable function `(key, observation, action_mask, memory) -> (actions, memory)`. The
            observations, masks and actions have a leading axis of agents.
        initial_memory: The memory at the start of an episode: a pytree, or a function from the environment to
            one.
        encoder: The encoder of its observations. By default it is the game's.
        rules: The added rules that it was made for. It is told what they tell, and makes their choices. By
            default there are none if it has an `encoder`, and otherwise they are the game's.

    Returns:
        A `policies.Policy`.
    """
    if not callable(act):
        raise TypeError(complaint("act", "a function of key, observation, action_mask and memory", act))
    if not isinstance(encoder, Encoder | None):
        raise TypeError(complaint("encoder", "an Encoder, such as env.encoder", encoder))
    return FromObservations(as_pytree(act), as_pytree(initial_memory), encoder, known_rules(rules))


def known_rules(rules: Sequence[Rule] | None) -> Rules | None:
    return None if rules is None else read_rules(rules)


def as_policy(policy: PolicyLike) -> Policy:
    """Return a `Policy` that is a pytree, so that new weights need no new compilation."""
    adapted = _adapted(policy)
    is_ours = type(adapted).__module__.startswith("jaxstaghunt.")
    if is_ours and not isinstance(adapted, Adapted | FromObservations):
        return adapted
    return as_users(adapted)


def as_users(policy: Policy) -> UsersPolicy:
    """Mark a pytree as one that holds a user's code."""
    return UsersPolicy(policy, classes_in(jax.tree.structure(policy)))


def without_partners(policy: Policy) -> Policy:
    """Let a trained policy play every seat itself. Any other policy has no partners to leave behind."""
    return policy.without_partners() if hasattr(policy, "without_partners") else policy


def log_probabilities_of(policy: Policy, env: Env, state: State, memory: Memory) -> tuple[LogPolicy, Memory]:
    if not hasattr(policy, "log_probabilities"):
        raise TypeError("a policy that holds a seat has no method log_probabilities: it only acts")
    table, memory = policy.log_probabilities(env, state, memory)
    is_of_moves = table.shape[-1] == len(Action)  # It knows no rule, and so chooses 0.
    return channels.table_in_game(env, (), table, FORBIDDEN) if is_of_moves else table, memory


def as_actions(env: Env, chosen: Array) -> Actions:
    """Refuse a policy's result unless it is one integer for each agent."""
    return as_integers("a policy's actions", chosen, (env.num_agents,))


def _adapted(policy: object) -> Policy:
    if isinstance(policy, Policy):
        is_pytree = not jax.tree_util.all_leaves([policy])
        return policy if is_pytree else Adapted(Partial(policy.initial_memory), Partial(policy.act))
    if not callable(policy):
        allowed = "a player's name, a function, or an object with initial_memory and act"
        raise TypeError(complaint("a policy", allowed, policy))
    return Adapted(None, as_pytree(policy))


def as_pytree(value: PyTree) -> PyTree:
    """Wrap a plain function, so that it can be a part of an argument of `jit`."""
    return Partial(value) if callable(value) and jax.tree_util.all_leaves([value]) else value


# `jit` knows a function by its identity, and would miss a change in what it reads. So a user's policy is
# traced at each public call. Play runs that trace, and training notes its version. See `_core/tracing.py`.


class _TracedPolicy(struct.PyTreeNode):
    """A user's policy as it was traced for one game. Nothing static is left of it but what it computes."""

    leaves: list[Array]
    start: tracing.Traced
    choose: tracing.Traced

    def initial_memory(self, env: Env) -> Memory:
        # A loop needs the dtypes that `act` leaves: a sum may start as 0 and go on as a float.
        memory, kept = self.start(self.leaves, env), self.choose.results[1]
        return jax.tree.map(lambda leaf, like: jax.lax.convert_element_type(leaf, like.dtype), memory, kept)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
        return self.choose(self.leaves, dice_of(key).seed, env, state, memory)


def traced_for(policy: Policy, env: Env, example: State | None = None) -> Policy:
    """Replace each user's policy in `policy` by its trace, for this game and for states like `example`."""

    def traced(own: UsersPolicy) -> _TracedPolicy:
        state = tracing.shapes_of(blank_state, env) if example is None else example
        start = tracing.traced(_first_memory, own.policy, env)
        choose = tracing.traced(_choice, own.policy, tracing.SEED, env, state, start.results)
        before, after = _memory_layout(start.results), _memory_layout(choose.results[1])
        if before != after:
            raise TypeError(f"act must keep its memory as initial_memory made it, {before}, not {after}")
        if jax.tree.map(jnp.result_type, start.results) != jax.tree.map(jnp.result_type, choose.results[1]):
            choose = tracing.traced(_choice, own.policy, tracing.SEED, env, state, choose.results[1])
        return _TracedPolicy(jax.tree.leaves(own.policy), start, choose)

    return _map_users(traced, policy)


def with_versions(name: str, policy: Policy, env: Env) -> Policy:
    """Give each user's policy in `policy` the version of what it now computes in this game."""

    def versioned(own: UsersPolicy) -> UsersPolicy:
        state = tracing.shapes_of(blank_state, env)
        memory = tracing.shapes_of(_first_memory, own.policy, env)
        examples = own.policy, tracing.SEED, env, state, memory
        return own.replace(version=tracing.version(name, _first_memory_and_choice, *examples))

    return _map_users(versioned, policy)


def _map_users(function: Callable[[UsersPolicy], Policy], node: PyTree) -> PyTree:
    def is_users(node: object) -> bool:
        return isinstance(node, UsersPolicy)

    if not any(map(is_users, jax.tree.leaves(node, is_leaf=is_users))):
        return node
    if is_users(node):
        return function(node)
    if hasattr(node, "map_members"):  # A pool, whose leaves are those of several members.
        return node.map_members(partial(_map_users, function))
    return jax.tree.map(partial(_map_users, function), node, is_leaf=lambda part: part is not node)


def _first_memory(policy: Policy, env: Env) -> Memory:
    return policy.initial_memory(env)


def _choice(policy: Policy, seed: Seed, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
    actions, memory = policy.act(as_key(seed), env, state, memory)
    return as_actions(env, actions), memory


def _first_memory_and_choice(policy: Policy, seed: Seed, env: Env, state: State, memory: Memory) -> tuple:
    return _first_memory(policy, env), _choice(policy, seed, env, state, memory)


def _memory_layout(memory: Memory) -> PyTree[str]:
    return jax.tree.map(lambda leaf: f"an array {list(leaf.shape)}", memory)
