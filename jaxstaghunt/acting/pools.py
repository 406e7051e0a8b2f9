"""A pool of policies, of which each episode draws one, and how a batch of episodes runs only those drawn."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core.indexing import merged, take, with_axis
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.acting.interface import Actions, LogPolicy, Memory, Policy, as_actions, log_probabilities_of
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State

UNDRAWN = -1
SPARE_DEVIATIONS = 3  # A block holds a member's mean number of episodes, and so many deviations more.

Places = tuple[int, ...]


class PoolMemory(NamedTuple):
    drawn: Int[Array, ""]  # A place among the members or, past those, one of the learner's.
    members: tuple[Memory, ...]  # For each of the pool's stacks, a row for each member.


class Pool(struct.PyTreeNode):
    """A policy that is one of its members, drawn for each episode. The first turn draws, since it has a key.

    Members that differ only in their leaves are kept as one stack, so a large pool compiles like a small one.
    """

    stacks: tuple[Policy, ...]  # A member that is like no other is kept as it is.
    places: tuple[Places, ...] = struct.field(pytree_node=False)  # Of each stack's members.
    learner_places: int = struct.field(pytree_node=False)  # So many more draws leave the seat open.

    @classmethod
    def of(cls, members: Sequence[Policy], learner_places: int = 0) -> "Pool":
        places = _alike(members)
        stacks = (
            members[at[0]] if len(at) == 1 else _stacked([members[each] for each in at]) for at in places
        )
        return cls(tuple(stacks), places, learner_places)

    @property
    def size(self) -> int:
        return sum(map(len, self.places))

    @property
    def members(self) -> list[Policy]:
        by_place = {
            place: stack if len(places) == 1 else _row(stack, row)
            for stack, places in zip(self.stacks, self.places, strict=True)
            for row, place in enumerate(places)
        }
        return [by_place[place] for place in range(self.size)]

    def map_members(self, function: Callable[[Policy], Policy]) -> "Pool":
        return Pool.of(list(map(function, self.members)), self.learner_places)

    def initial_memory(self, env: Env) -> PoolMemory:
        def start(member: Policy, _: None) -> Memory:
            return jax.tree.map(jnp.asarray, member.initial_memory(env))

        return PoolMemory(jnp.int32(UNDRAWN), tuple(self._for_all(start, [None] * len(self.stacks))))

    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PoolMemory
    ) -> tuple[Actions, PoolMemory]:
        """Run one member of each stack: the one that was drawn, if it is there."""
        (draw_key, key), draws = jax.random.split(key), self.size + self.learner_places
        draw = jax.random.randint(draw_key, (), 0, draws, jnp.int32)
        drawn = jnp.where(memory.drawn == UNDRAWN, draw, memory.drawn)
        actions, memories = jnp.zeros(env.num_agents, jnp.int32), []
        for stack, places, rows in zip(self.stacks, self.places, memory.members, strict=True):
            is_drawn = np.array(places) == drawn
            if len(places) == 1:
                chosen, kept = _act(stack, key, env, state, _row(rows, 0))
                memories.append(with_axis(kept))
            else:
                row = jnp.where(is_drawn.any(), jnp.argmax(is_drawn), UNDRAWN)
                chosen, kept = _act_as_row(1 / draws, stack, row, key, env, state, _row(rows, row))
                memories.append(_with_row(rows, row, kept))
            actions = jnp.where(is_drawn.any(), chosen, actions)
        return actions, PoolMemory(drawn, tuple(memories))

    def log_probabilities(
        self, env: Env, state: State, memory: PoolMemory, of_learner: LogPolicy | None = None
    ) -> tuple[LogPolicy, PoolMemory]:
        """Return the drawn member's log-probabilities or, until `act` has drawn, those of the mixture."""
        results = self._for_all(
            lambda member, own: log_probabilities_of(member, env, state, own), memory.members
        )
        of_stacks, memories = zip(*results, strict=True)
        tables = jnp.concatenate(of_stacks)[np.argsort(np.concatenate(self.places))]
        if of_learner is not None:
            tables = jnp.concatenate([tables, jnp.repeat(of_learner[None], self.learner_places, axis=0)])
        mixture = jax.nn.logsumexp(tables, axis=0) - jnp.log(float(len(tables)))
        table = jnp.where(memory.drawn == UNDRAWN, mixture, tables[memory.drawn])
        return table, memory._replace(members=memories)

    def _for_all(self, function: Callable, memories: Sequence[Memory]) -> list[PyTree]:
        """Call `function(member, its memory)` for every member. Each stack's results have a row for each."""
        return [
            jax.vmap(function, (0 if len(places) > 1 else None, 0), axis_size=len(places))(stack, rows)
            for stack, places, rows in zip(self.stacks, self.places, memories, strict=True)
        ]


def may_leave_open(policy: Policy) -> TypeGuard[Pool]:
    """Tell whether this is a pool that leaves its seat to the learner in some episodes."""
    return isinstance(policy, Pool) and policy.learner_places > 0


def _alike(members: Sequence[Policy]) -> tuple[Places, ...]:
    """Group the members' places by the structure and the shapes of their pytrees."""
    places: dict[tuple, list[int]] = {}
    for place, member in enumerate(members):
        leaves, structure = jax.tree.flatten(member)
        types = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
        places.setdefault((structure, types), []).append(place)
    return tuple(map(tuple, places.values()))


def _stacked(members: Sequence[Policy]) -> Policy:
    def stack(*leaves: Array) -> Array:
        try:  # JAX would compile a program for each shape.
            return jax.device_put(np.stack(leaves))
        except TypeError:  # They are traced, or they are keys.
            return jnp.stack(leaves)

    return jax.tree.map(stack, *members)


def _row(tree: PyTree, row: Int[Array, ""] | int) -> PyTree:
    return jax.tree.map(operator.itemgetter(row), tree)


def _with_row(tree: PyTree, row: Int[Array, ""], new: PyTree) -> PyTree:
    """Replace a row, unless it is UNDRAWN. The new dtype stays, since a sum may start as a whole 0."""

    def of_leaf(old: Array, new: Array) -> Array:
        return old.astype(new.dtype).at[row].set(new, mode="drop", wrap_negative_indices=False)

    return jax.tree.map(of_leaf, tree, new)


@jit
def _act(member: Policy, key: PRNGKeyArray, env: Env, state: State, memory: Memory) -> tuple[Actions, Memory]:
    actions, memory = member.act(key, env, state, memory)
    return as_actions(env, actions), jax.tree.map(jnp.asarray, memory)


def _act_as_row(share: float, stack: Policy, row: Int[Array, ""], *turn: PyTree) -> tuple[Actions, Memory]:
    """Let one member of a stack act. With a `row` of UNDRAWN, the results mean nothing.

    Under `vmap` this would copy a member for each episode, which is cheap only if it is a few numbers.
    Networks stay where they are, and the episodes go to them. Each is drawn in about a `share` of those.
    """

    def of_one(stack: Policy, row: Array, *turn: PyTree) -> tuple[Actions, Memory]:
        return _act(_row(stack, row), *turn)

    def of_batch(_: int, is_batched: list[PyTree], stack: Policy, rows: Array, *turns: PyTree) -> tuple:
        of_stack, of_rows, *of_turns = jax.tree.map(lambda batched: 0 if batched else None, is_batched)
        if of_rows is None or jax.tree.leaves(of_stack):  # No two episodes share a member, or all share one.
            results = jax.vmap(of_one, (of_stack, of_rows, *of_turns))(stack, rows, *turns)
        else:
            results = _act_in_blocks(share, stack, rows, turns, tuple(of_turns))
        return results, jax.tree.map(lambda _: True, results)

    if all(leaf.ndim == 1 for leaf in jax.tree.leaves(stack)):
        return of_one(stack, row, *turn)
    dealing = jax.custom_batching.custom_vmap(of_one)
    dealing.def_vmap(of_batch)
    return dealing(stack, row, *turn)


def _act_in_blocks(
    share: float, stack: Policy, rows: Int[Array, "E"], turns: tuple, axes: tuple
) -> tuple[Actions, Memory]:
    """Deal each member a block of its episodes. If one has more than a block holds, deal another round."""
    count, num_members = len(rows), len(jax.tree.leaves(stack)[0])
    size = min(count, math.ceil(count * share + SPARE_DEVIATIONS * math.sqrt(count * share * (1 - share))))
    is_of = rows[:, None] == jnp.arange(num_members)
    rounds, places = jnp.divmod(jnp.sum(jnp.cumsum(is_of, axis=0) * is_of, axis=1) - 1, size)
    slots = jnp.maximum(rows, 0) * size + places

    @jax.jit
    def play_round(number: Array) -> tuple[Actions, Memory]:
        dealt = jnp.where(rounds == number, slots, num_members * size)
        # Spare slots get different episodes. Copies of one would overfill a block of a pool within this pool.
        spare = jnp.arange(num_members * size) % count
        episodes = spare.at[dealt].set(jnp.arange(count), mode="drop")

        def blocks(axis: int | None, leaf: Array) -> Array:
            return leaf if axis is None else leaf[episodes.reshape(-1, size)]

        of_block = jax.vmap(_act, (None, *axes), axis_size=size)
        in_blocks = jax.tree.map(blocks, axes, turns, is_leaf=lambda axis: axis is None)
        return take(merged(jax.vmap(of_block, (0, *axes))(stack, *in_blocks), 2), slots)

    def with_round(number: Array, results: PyTree) -> PyTree:
        return jax.vmap(optax.tree.where)(rounds == number, play_round(number), results)

    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(play_round, rounds[0]))
    return jax.lax.fori_loop(0, rounds.max() + 1, with_round, nothing)
