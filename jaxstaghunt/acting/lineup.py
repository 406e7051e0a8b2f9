"""Who holds each seat: a policy, a pool of policies, or someone outside who hands in the action."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.dice import permutation
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt.acting.interface import Actions, LogPolicy, Memory, Policy, as_actions, log_probabilities_of
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State

OPEN = -1  # In place of a holder: the seat's action comes from a learner, a guest, or another program.
UNDRAWN = -1

Memories = dict[int, Memory]  # Under the numbers of a lineup's policies.


@with_usual_promotion
class Lineup(struct.PyTreeNode):
    """Numbered policies, and the number of the one that holds each seat.

    Every policy chooses for all agents, and a seat takes its holder's choice. A lineup with no open seat
    is itself a `Policy`. For `play`, the holders may differ from one episode to the next.
    """

    policies: dict[int, Policy]
    holders: Int[Array | np.ndarray, "*episodes N"]

    @classmethod
    def of(cls, policies: Sequence[Policy], holders: Int[Array | np.ndarray, "*episodes N"]) -> "Lineup":
        """Number the policies by their places."""
        return cls(dict(enumerate(policies)), holders)

    @classmethod
    def by_seat(cls, env: Env, policies: dict[int, Policy]) -> "Lineup":
        """Give each policy the seat of its number, and leave the other seats open."""
        seats = np.arange(env.num_agents, dtype=np.int32)
        return cls(policies, np.where(np.isin(seats, list(policies)), seats, OPEN))

    def initial_memory(self, env: Env) -> Memories:
        if (count := self.holders.shape[-1]) != env.num_agents:
            raise ValueError(f"the game has {env.num_agents} seats, but {count} are given a policy")
        memories = {number: policy.initial_memory(env) for number, policy in self.policies.items()}
        return jax.tree.map(jnp.asarray, memories)

    def choose(
        self, keys: Sequence[PRNGKeyArray], env: Env, state: State, memories: Memories, given: Actions
    ) -> tuple[Actions, Memories]:
        """Let each policy act on a key of its own. The open seats take the `given` actions."""
        actions, memories = given, dict(memories)
        for number, key in zip(sorted(self.policies), keys, strict=True):
            chosen, memories[number] = self.policies[number].act(key, env, state, memories[number])
            actions = jnp.where(self._held_by(number, memories), as_actions(env, chosen), actions)
        return actions, memories

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: Memories) -> tuple[Actions, Memories]:
        keys = list(jax.random.split(key, len(self.policies)))
        return self.choose(keys, env, state, memory, jnp.zeros(env.num_agents, jnp.int32))

    def log_probabilities(
        self, env: Env, state: State, memory: Memories, given: LogPolicy | None = None
    ) -> tuple[LogPolicy, Memories]:
        """Return the log-probabilities of what `choose` would do, and the memories that it would leave."""
        table, memory = given, dict(memory)
        for number, policy in self.policies.items():
            if isinstance(policy, Pool):
                own, memory[number] = policy.log_probabilities(env, state, memory[number], given)
            else:
                own, memory[number] = log_probabilities_of(policy, env, state, memory[number])
            table = own if table is None else jnp.where(self.holders[:, None] == number, own, table)
        return jnp.asarray(table), memory

    def open_seats(self, memories: Memories) -> Bool[Array, "N"]:
        """Mark the seats that no policy holds in an episode. Pools draw in its first turn."""
        is_open = jnp.ones(self.holders.shape, bool)
        for number in self.policies:
            is_open &= ~self._held_by(number, memories)
        return is_open

    def _held_by(self, number: int, memories: Memories) -> Bool[Array | np.ndarray, "N"]:
        if may_leave_open(policy := self.policies[number]):
            return (self.holders == number) & (memories[number].drawn < len(policy.members))
        return self.holders == number


class PoolMemory(NamedTuple):
    drawn: Int[Array, ""]  # A place among the members or, past those, one of the learner's.
    members: tuple[Memory, ...]  # For each set of members that are alike, their memories, stacked.


class Pool(struct.PyTreeNode):
    """A policy that is one of its members, drawn for each episode. The first turn draws, since it has a key.

    Members that differ only in their leaves run under one `vmap`, so a large pool compiles like a small one.
    """

    members: tuple[Policy, ...]
    learner_places: int = struct.field(pytree_node=False)  # So many more draws leave the seat open.

    def initial_memory(self, env: Env) -> PoolMemory:
        def start(member: Policy, _: None) -> Memory:
            return jax.tree.map(jnp.asarray, member.initial_memory(env))

        return PoolMemory(jnp.int32(UNDRAWN), tuple(self._map(start, at, None) for at in self._alike()))

    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PoolMemory
    ) -> tuple[Actions, PoolMemory]:
        draw_key, key = jax.random.split(key)
        draw = jax.random.randint(draw_key, (), 0, len(self.members) + self.learner_places, jnp.int32)
        drawn = jnp.where(memory.drawn == UNDRAWN, draw, memory.drawn)

        def act(member: Policy, own: Memory) -> tuple[Actions, Memory]:
            actions, own = member.act(key, env, state, own)
            return as_actions(env, actions), own

        actions, memories = self._for_members(act, memory, drawn)
        return jnp.take(actions, drawn, axis=0, mode="clip"), PoolMemory(drawn, memories)

    def log_probabilities(
        self, env: Env, state: State, memory: PoolMemory, of_learner: LogPolicy | None = None
    ) -> tuple[LogPolicy, PoolMemory]:
        """Return the drawn member's log-probabilities or, until `act` has drawn, those of the mixture."""
        tables, memories = self._for_members(
            lambda member, own: log_probabilities_of(member, env, state, own), memory
        )
        if of_learner is not None:
            tables = jnp.concatenate([tables, jnp.repeat(of_learner[None], self.learner_places, axis=0)])
        mixture = jax.nn.logsumexp(tables, axis=0) - jnp.log(float(len(tables)))
        table = jnp.where(memory.drawn == UNDRAWN, mixture, tables[memory.drawn])
        return table, memory._replace(members=memories)

    def _for_members(
        self, function: Callable, memory: PoolMemory, drawn: Array | None = None
    ) -> tuple[Array, tuple[Memory, ...]]:
        """Call `function(member, its memory)`, and return the values in the members' order and the memories.

        If a member is `drawn`, only its results need be right.
        """
        alike = self._alike()
        results = [self._map(function, *each, drawn) for each in zip(alike, memory.members, strict=True)]
        values, memories = zip(*results, strict=True)
        return jnp.concatenate(values)[np.argsort(np.concatenate(alike))], memories

    def _map(
        self, function: Callable, places: list[int], memories: Memory, drawn: Array | None = None
    ) -> Memory:
        if len(places) == 1:  # Under `vmap`, a scripted player would work out every tactic.
            result = function(self.members[places[0]], jax.tree.map(lambda leaf: leaf[0], memories))
            return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], result)
        stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *(self.members[at] for at in places))
        if drawn is None or any(leaf.ndim > 1 for leaf in jax.tree.leaves(stacked)):
            return jax.vmap(function, axis_size=len(places))(stacked, memories)
        # Members that are a few numbers, unlike networks, are cheaper to pick out than to run.
        at = jnp.argmax(np.array(places) == drawn)
        result = function(*jax.tree.map(lambda leaf: leaf[at], (stacked, memories)))
        return jax.tree.map(lambda leaf: jnp.stack([leaf] * len(places)), result)

    def _alike(self) -> list[list[int]]:
        """Group the members' places by the structure and the shapes of their pytrees."""
        places: dict[tuple, list[int]] = {}
        for place, member in enumerate(self.members):
            leaves, structure = jax.tree.flatten(member)
            types = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
            places.setdefault((structure, types), []).append(place)
        return list(places.values())


def may_leave_open(policy: Policy) -> TypeGuard[Pool]:
    """Tell whether this is a pool that leaves its seat to the learner in some episodes."""
    return isinstance(policy, Pool) and policy.learner_places > 0


def draw_seats(key: PRNGKeyArray, candidates: Bool[Array, "N"], count: ArrayLike) -> Bool[Array, "N"]:
    """Draw `count` of the candidates uniformly, or all of them if they are fewer."""
    return candidates & (permutation(jax.random.bits(key, candidates.shape, jnp.uint32), candidates) < count)
