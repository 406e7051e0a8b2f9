"""Who holds each seat: a policy, a pool of policies, or someone outside who hands in the action."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.dice import permutation
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt.acting.interface import Actions, LogPolicy, Memory, Policy, as_actions, log_probabilities_of
from jaxstaghunt.acting.pools import Pool, may_leave_open
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State

OPEN = -1  # In place of a holder: the seat's action comes from a learner, a guest, or another program.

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
            return (self.holders == number) & (memories[number].drawn < policy.size)
        return self.holders == number


def draw_seats(key: PRNGKeyArray, candidates: Bool[Array, "N"], count: ArrayLike) -> Bool[Array, "N"]:
    """Draw `count` of the candidates uniformly, or all of them if they are fewer."""
    return candidates & (permutation(jax.random.bits(key, candidates.shape, jnp.uint32), candidates) < count)
