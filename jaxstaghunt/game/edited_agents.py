"""The part of an edit that concerns the agents."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxstaghunt.game.constants import FLOOR, MAX_HEALTH, MAX_TIMER, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State

PerAgent = Int[Array, "N"]

HIGHEST = {
    **dict.fromkeys(("attack_cooldown", "beam_cooldown", "turns_away", "frozen"), MAX_TIMER),
    **dict.fromkeys(("stags", "hares"), 2**31 - 1),
    "health": MAX_HEALTH,
    "last_action": len(Action) - 1,
}
OF_PRESENCE = "position", "health", "frozen", "turns_away"
FIELDS = (*dict.fromkeys([*OF_PRESENCE, *HIGHEST]), "facing", "pending_reward", "last_reward", "interacted")


def edit(game: Game, state: State, given: Mapping[str, Array], grid: Int[Array, "cells"]) -> State:
    """`grid` is the one that the same edit asks for. Agents that did not spawn stay as they are."""

    def wanted(name: str) -> Array:
        old = getattr(state, name)
        new = given.get(name, old)
        new = jnp.clip(new, 0, HIGHEST[name]) if name in HIGHEST else new % 4 if name == "facing" else new
        return jnp.where(state.spawned, new.T, old.T).T

    edited = state.replace(
        **{name: wanted(name) for name in FIELDS if name in given and name not in OF_PRESENCE}
    )
    if given.keys().isdisjoint(OF_PRESENCE):
        return edited
    position, health, frozen, turns_away = map(wanted, OF_PRESENCE)
    leaves = state.active & ((health == 0) | jnp.all(position == -1, axis=1)) & (not game.freezes)
    cell = jnp.where(leaves, game.outside, state.cell)
    if "position" in given:
        cell = _moved(game, cell, jnp.where(leaves[:, None], -1, position), grid)
    if game.freezes:
        return _with_freezing(game, edited.replace(cell=cell), health, frozen)
    is_on_grid = cell != game.outside
    return edited.replace(
        cell=cell,
        health=jnp.where(is_on_grid, jnp.where(health > 0, health, game.agent_health), 0),
        turns_away=jnp.where(is_on_grid, 0, turns_away),
    )


def _moved(game: Game, cell: PerAgent, position: Int[Array, "N 2"], grid: Int[Array, "cells"]) -> PerAgent:
    """All move at once, so two can swap. Those who would share a cell stay, which may stop others."""
    row, col = position.T
    is_inside = (row >= 0) & (row < game.height) & (col >= 0) & (col < game.width)
    target = jnp.where(is_inside, row * game.width + col, game.outside)

    def collides(target: PerAgent) -> Array:
        return (target != cell) & (jnp.sum(target == target[:, None], axis=1) > 1)

    return jax.lax.while_loop(
        lambda target: collides(target).any(),
        lambda target: jnp.where(collides(target), cell, target),
        jnp.where(is_inside & (grid[target] == FLOOR), target, cell),
    )


def _with_freezing(game: Game, state: State, health: PerAgent, frozen: PerAgent) -> State:
    """An agent is frozen just when it has no health. A change of its timer decides, or else its health."""
    is_frozen = state.spawned & jnp.where(frozen != state.frozen, frozen > 0, health == 0)
    return state.replace(
        health=jnp.where(is_frozen | ~state.spawned, 0, jnp.where(health > 0, health, game.agent_health)),
        frozen_for=jnp.where(is_frozen, jnp.where(frozen > 0, frozen, game.freeze_duration), 0),
    )
