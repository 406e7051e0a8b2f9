"""Whom a PUNISH hits, and what becomes of an agent at 0 health."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game.actions import Intent
from jaxstaghunt.game.beams import nearness, trace_beams
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State


def _victims(game: Game, state: State, beam: Int[Array, "B"]) -> Bool[Array, "N"]:
    is_on = state.cell[:, None] == beam
    in_beam = state.active & is_on.any(axis=1)
    if game.punish_victims == "all":
        return in_beam
    ranks = jnp.where(is_on & in_beam[:, None], nearness(game), len(beam)).min(axis=1)
    return in_beam & (ranks == ranks.min())


def shielded(game: Game, state: State) -> Bool[Array, "N N"]:
    """`[i, j]`: agent j is in the beam that i would fire now, but behind its victim."""
    punishing = jnp.full_like(state.facing, Action.PUNISH)
    reach = trace_beams(game, state.words, state.cell, state.facing, punishing)
    hit = jax.vmap(_victims, (None, None, 0))(game, state, reach)
    return jnp.any(state.cell[:, None] == reach[:, None], axis=2) & ~hit


def punish(game: Game, state: State, intent: Intent) -> tuple[State, Bool[Array, "N"]]:
    """Take 1 health from each victim. At 0 it leaves the grid at once, or its freezing starts anew."""
    punished = (intent.action == Action.PUNISH) & _victims(game, state, intent.reach)
    health = state.health - punished
    if game.freezes:
        frozen = jnp.where(punished & (health <= 0), game.freeze_duration, state.frozen)
        return state.replace(health=jnp.maximum(health, 0), frozen_for=frozen), punished
    return state.replace(health=health, cell=jnp.where(health > 0, state.cell, game.outside)), punished


def thaw(game: Game, state: State) -> State:
    """Each timer drops by 1. At 0 the agent has full health again, where it stands."""
    health = jnp.where(state.frozen == 1, game.agent_health, state.health)
    return state.replace(health=health, frozen_for=jnp.maximum(state.frozen - 1, 0))
