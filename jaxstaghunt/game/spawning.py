"""Agents enter the grid, at reset and after a removal."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core.dice import Rolls
from jaxstaghunt._core.tuning import cond_any_on_cpu, while_needed
from jaxstaghunt.game import bitsets, cells, layout
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State


def return_agents(game: Game, rolls: Rolls, state: State) -> State:
    """Bring back the removed agents whose time is served."""
    is_due = state.spawned & ~state.active & (state.turns_away >= game.respawn_lag)
    return place_agents(game, rolls, state, is_due)


def place_agents(game: Game, rolls: Rolls, state: State, is_due: Bool[Array, "N"]) -> State:
    """Put the due agents on the grid, fresh. One that finds no cell stays off it."""
    if game.random_agent_spawning:
        # Under `shard_map` both branches must vary alike, so this one is made like the other's inputs.
        nowhere = jnp.full_like(state.cell + state.words[0] + is_due + (rolls > 0), game.outside)
        facing = (rolls & 3).astype(jnp.int32)
        draw = partial(_random_cells, game, rolls >> 2, state, is_due, nowhere)
        cell = cond_any_on_cpu(is_due.any(), draw, nowhere, rounds=state.capacity)
    else:
        cell, facing = _own_cells(game, state, is_due), jnp.zeros_like(state.facing)
    enters = cell != game.outside
    return state.replace(
        cell=jnp.where(enters, cell, state.cell),
        facing=jnp.where(enters, facing, state.facing),
        health=jnp.where(enters, game.agent_health, state.health),
        turns_away=jnp.where(enters, 0, state.turns_away),
        attack_cooldown=jnp.where(enters, 0, state.attack_cooldown),
        beam_cooldown=jnp.where(enters, 0, state.beam_cooldown),
    )


def _random_cells(
    game: Game, rolls: Rolls, state: State, is_due: Bool[Array, "N"], nowhere: Int[Array, "N"]
) -> Int[Array, "N"]:
    """One agent after another, in id order."""
    is_declared = cells.padded(layout.plan(game) == "P", False)
    allowed = cells.is_open(state.words) & (is_declared if np.any(is_declared) else True)

    def take_cell(_: Array, carry: tuple) -> tuple:
        free, waiting, taken = carry
        agent = waiting.argmax()
        cell, found = bitsets.draw(free, rolls[agent])
        is_next = waiting & (jnp.arange(game.num_agents) == agent)
        return free & ~bitsets.only(cell, free), waiting & ~is_next, jnp.where(is_next & found, cell, taken)

    start = bitsets.without(bitsets.pack(allowed), state.cell), is_due, nowhere
    return while_needed(lambda carry: carry[1].any(), take_cell, start, state.capacity)[2]


def _own_cells(game: Game, state: State, is_due: Bool[Array, "N"]) -> Int[Array, "N"]:
    # A snapshot may hold more agents than the game spawns. Those beyond the points have none.
    points = jnp.asarray(layout.fixed_cells(game), jnp.int32)
    own = points.at[jnp.cumsum(state.spawned) - 1].get(mode="fill", fill_value=game.outside)
    is_free = cells.is_open(state.words[own]) & jnp.all(own[:, None] != state.cell, axis=1)
    return jnp.where(is_due & is_free, own, game.outside)
