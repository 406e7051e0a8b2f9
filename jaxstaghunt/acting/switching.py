"""A fair partner: two skills, and a script that picks one in each turn from what its agent has witnessed."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxstaghunt._core.tracing import NAN_CHOICE, with_usual_promotion
from jaxstaghunt.acting.interface import (
    FORBIDDEN,
    Actions,
    LogPolicy,
    Memory,
    Policy,
    as_actions,
    log_probabilities_of,
)
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game import beams, geometry
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import CellMask, State, Terrain

VISION_RADIUS = 4  # That of the default encoder.


class Witnessed(NamedTuple):
    """What one agent knows of the latest turn, which is all that a script of `policies.switching` is given.

    It sees a strike only if both the hunter and the prey are in view. Another agent's strike that hits both a
    stag and a hare shows no preference, so it counts as neither.

    Attributes:
        turn: The number of turns played.
        reward: The agent's reward in the turn.
        was_punished: Whether it lost health.
        felled_stag: Whether a stag that it struck was defeated.
        saw_stag_struck: Whether it saw another agent strike a stag.
        saw_hares_taken: How many other agents it saw take a hare.
        stag_is_cornered: Whether it and another agent are now aiming at the same stag.
    """

    turn: Int[Array, ""]
    reward: Float[Array, ""]
    was_punished: Bool[Array, ""]
    felled_stag: Bool[Array, ""]
    saw_stag_struck: Bool[Array, ""]
    saw_hares_taken: Int[Array, ""]
    stag_is_cornered: Bool[Array, ""]


Script = Callable[[Witnessed, Memory], tuple[ArrayLike, Memory]]
"""It serves one agent, and gives the chance of the skill for stags in the coming turn. That may be a bool."""


class Glance(NamedTuple):
    """The part of a state from which the next one shows what has happened."""

    cell: Int[Array, "N"]
    health: Int[Array, "N"]
    stags: CellMask
    hares: CellMask

    @classmethod
    def at(cls, state: State) -> "Glance":
        return cls(state.cell, state.health, Terrain(state).holds(STAG), Terrain(state).holds(HARE))


class SwitchingMemory(NamedTuple):
    stags: Memory
    hares: Memory
    script: Memory  # With a leading axis of agents.
    before: Glance


@with_usual_promotion
class Switching(struct.PyTreeNode):
    """A policy whose script says, for each agent and turn, which of two players acts. Both see every turn."""

    stags: Policy
    hares: Policy
    script: Script
    start: Memory  # The script's, for one agent.
    vision_radius: int = struct.field(pytree_node=False, default=VISION_RADIUS)

    def initial_memory(self, env: Env) -> SwitchingMemory:
        script = jax.tree.map(lambda leaf: jnp.stack([jnp.asarray(leaf)] * env.num_agents), self.start)
        skills = self.stags.initial_memory(env), self.hares.initial_memory(env)
        return SwitchingMemory(*skills, script, Glance.at(blank_state(env)))

    def act(
        self, key: PRNGKeyArray, env: Env, state: State, memory: SwitchingMemory
    ) -> tuple[Actions, SwitchingMemory]:
        (chance, memory), keys = self._chance(env.game, state, memory), jax.random.split(key, 3)
        for_stags, stags = self.stags.act(keys[0], env, state, memory.stags)
        for_hares, hares = self.hares.act(keys[1], env, state, memory.hares)
        wants_stags = jax.random.bernoulli(keys[2], chance)
        actions = jnp.where(wants_stags, as_actions(env, for_stags), as_actions(env, for_hares))
        # The drivers refuse this mark, so a script's fault does not pass for a choice of hares.
        actions = jnp.where((chance >= 0) & (chance <= 1), actions, NAN_CHOICE)
        return actions, memory._replace(stags=stags, hares=hares)

    def log_probabilities(
        self, env: Env, state: State, memory: SwitchingMemory
    ) -> tuple[LogPolicy, SwitchingMemory]:
        chance, memory = self._chance(env.game, state, memory)
        for_stags, stags = log_probabilities_of(self.stags, env, state, memory.stags)
        for_hares, hares = log_probabilities_of(self.hares, env, state, memory.hares)
        mixed = jnp.logaddexp(for_stags + jnp.log(chance)[:, None], for_hares + jnp.log1p(-chance)[:, None])
        return jnp.maximum(mixed, FORBIDDEN), memory._replace(stags=stags, hares=hares)

    def _chance(
        self, game: Game, state: State, memory: SwitchingMemory
    ) -> tuple[Float[Array, "N"], SwitchingMemory]:
        seen = witnessed(game, state, memory.before, self.vision_radius)
        result = jax.vmap(self.script)(seen, memory.script)
        if not isinstance(result, tuple) or len(result) != 2 or jnp.shape(result[0]) != state.cell.shape:
            raise TypeError("a script must return (the chance of hunting stags, memory), for one agent")
        chance, script = result
        if state.current_round is not None:  # A wait does not try an agent's patience.
            script = jax.vmap(optax.tree.where)(state.waiting, memory.script, script)
        return jnp.float32(chance), memory._replace(script=script, before=Glance.at(state))


def witnessed(game: Game, state: State, before: Glance, radius: int) -> Witnessed:
    """Return what each agent has witnessed. A deed must have been in its view before the turn, and after."""
    terrain, is_self = Terrain(state), np.eye(game.num_agents, dtype=bool)
    if state.current_round is not None:  # A fresh grid shows nothing of the last turn.
        unseen = Glance.at(state)._replace(cell=jnp.full_like(state.cell, game.outside))
        before = optax.tree.where(state.turn == state.round_start, unseen, before)
    aimed = beams.aimed_cells(game, state, Action.ATTACK)  # No attacker has moved.

    def in_view(viewers: Int[Array, "N"]) -> Bool[Array, "viewer doer beam"]:
        def shows(cells: Array) -> Array:
            is_near = geometry.distance(game, viewers[:, None, None], cells) <= radius
            return is_near & (cells < game.outside) & (viewers < game.outside)[:, None, None]

        return shows(aimed) & shows(state.cell[:, None])

    struck = in_view(before.cell) & in_view(state.cell) & (state.last_action == Action.ATTACK)[:, None]
    fallen_stags, fallen_hares = (terrain.has_just_fallen & prey for prey in (before.stags, before.hares))
    felled_stag, hit_stag, took_hare = (
        jnp.any(struck & prey[aimed], axis=2)
        for prey in (fallen_stags, fallen_stags | terrain.holds(STAG), fallen_hares)
    )
    is_own_target = jnp.any(aimed[:, None, None, :] == aimed[:, :, None], axis=3) & terrain.holds(STAG)[aimed]
    return Witnessed(
        turn=jnp.full(game.num_agents, state.turn),
        reward=state.last_reward,
        was_punished=state.health < before.health,
        felled_stag=felled_stag.diagonal(),
        saw_stag_struck=jnp.any(hit_stag & ~took_hare & ~is_self, axis=1),
        saw_hares_taken=jnp.sum(took_hare & ~hit_stag & ~is_self, axis=1, dtype=jnp.int32),
        stag_is_cornered=jnp.any(is_own_target & in_view(state.cell) & ~is_self[..., None], axis=(1, 2)),
    )
