"""A pool of players, of which one is drawn for each episode."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt.env import Env, as_integers
from jaxstaghunt.game.state import State
from jaxstaghunt.policies.interface import Policy, log_probabilities_of

UNDRAWN = -1


class PoolMemory(NamedTuple):
    drawn: Int[Array, ""]  # A place among the members or, past those, the learner's.
    members: tuple  # For each set of members that are alike, their memories, stacked.


class Pool(struct.PyTreeNode):
    """The drawn member's choice counts. The first turn draws, since it has a key.

    Members that differ only in their leaves run under one `vmap`, so a large pool compiles like a small one.
    """

    members: tuple[Policy, ...]
    learner_places: int = struct.field(pytree_node=False)  # So many more stand for whoever learns.

    def initial_memory(self, env: Env) -> PoolMemory:
        def start(member: Policy, _: None) -> Any:
            return jax.tree.map(jnp.asarray, member.initial_memory(env))

        return PoolMemory(jnp.int32(UNDRAWN), tuple(self._map(start, at, None) for at in self._alike()))

    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: PoolMemory
    ) -> tuple[Int[Array, "N"], PoolMemory]:
        """Where it `drew_learner`, the actions are to be ignored."""
        draw_key, key = jax.random.split(key)
        draw = jax.random.randint(draw_key, (), 0, len(self.members) + self.learner_places, jnp.int32)
        drawn = jnp.where(memory.drawn == UNDRAWN, draw, memory.drawn)

        def act(member: Policy, own: Any) -> tuple[Array, Any]:
            actions, own = member.act(key, env, state, own)
            return as_integers("a partner's actions", actions, (env.num_agents,)), own

        actions, memories = self._of_members(act, memory, drawn)
        return jnp.take(actions, drawn, axis=0, mode="clip"), PoolMemory(drawn, memories)

    def log_probabilities(
        self, env: Env, state: State, memory: PoolMemory, of_learner: Float[Array, "N 9"]
    ) -> tuple[Float[Array, "N 9"], PoolMemory]:
        """Until `act` has drawn, those of the mixture."""
        tables, memories = self._of_members(
            lambda member, own: log_probabilities_of(member, env, state, own), memory
        )
        tables = jnp.concatenate([tables, jnp.repeat(of_learner[None], self.learner_places, axis=0)])
        mixture = jax.nn.logsumexp(tables, axis=0) - jnp.log(float(len(tables)))
        table = jnp.where(memory.drawn == UNDRAWN, mixture, tables[memory.drawn])
        return table, memory._replace(members=memories)

    def drew_learner(self, memory: PoolMemory) -> Bool[Array, ""]:
        return memory.drawn >= len(self.members)

    def _of_members(self, function: Callable, memory: PoolMemory, drawn: Any = None) -> tuple[Array, tuple]:
        """The first results of `function(member, its memory)` in the members' order, and the second.

        If one is `drawn`, the others' results mean nothing.
        """
        alike = self._alike()
        results = [self._map(function, *each, drawn) for each in zip(alike, memory.members, strict=True)]
        values, memories = zip(*results, strict=True)
        return jnp.concatenate(values)[np.argsort(np.concatenate(alike))], memories

    def _map(self, function: Callable, places: list[int], memories: Any, drawn: Any = None) -> Any:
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
        places: dict[Any, list[int]] = {}
        for place, member in enumerate(self.members):
            leaves, structure = jax.tree.flatten(member)
            types = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
            places.setdefault((structure, types), []).append(place)
        return list(places.values())
