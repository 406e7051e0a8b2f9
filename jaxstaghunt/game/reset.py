"""The first state of an episode or of a round: its terrain, its resources and who spawns where."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, UInt32

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.dice import Dice, Rolls, as_key, permutation, uniform
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.tuning import short_scan, varying_like
from jaxstaghunt.game import cells, geometry
from jaxstaghunt.game.constants import FLOOR, HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import CellMask, Round, State, empty_state
from jaxstaghunt.game.world import place_agents

SLACK = 1e-6  # In float32, the square of sqrt(2) is a little under 2.
# What runs through an episode. All else starts afresh in each round.
OF_EPISODE = (
    "capacity", "turn", "length", "spawned", "stags", "hares", "pending_reward", "last_reward", "last_action",
    "interacted", "memory", "choices",
)  # fmt: skip


@jit
def new_episode(game: Game, dice: Dice, spawned: Bool[Array, "N"] | None = None) -> State:
    """Lay the terrain and any patches, spawn the agents, then scatter resources on the floor that is left.

    `spawned` replaces the draw of who takes part. It may mark no more than `num_agents_to_spawn`.
    """
    size, pillars = len(geometry.padded_plan(game)), geometry.pillars(game)
    resource_rolls, wall_rolls, roster_rolls, cell_rolls, length_rolls, patch_rolls = dice.roll(
        size, len(pillars), game.num_agents, game.num_agents, 2, game.resource_patches
    )
    state = empty_state(
        game, _map_terrain(game, resource_rolls) if game.map else _walled_terrain(game, wall_rolls)
    )
    if spawned is None:
        spawned = permutation(roster_rolls) < game.num_agents_to_spawn
    state = state.replace(spawned=spawned)
    if game.map:
        state = place_agents(game, cell_rolls, state, spawned)
    elif game.resource_patches:
        state = _place_among_patches(
            game, cell_rolls, state, _patch_terrain(game, patch_rolls, resource_rolls, state)
        )
    else:
        state = _scatter_resources(game, resource_rolls, place_agents(game, cell_rolls, state, spawned))
    if game.random_max_turns:  # One roll modulo a limit near 2**30 would favour short episodes.
        state = state.replace(
            length=jax.random.randint(as_key(length_rolls), (), 1, game.max_turns + 1, jnp.int32)
        )
    return state


def new_round(game: Game, dice: Dice, state: State, playing: Bool[Array, "N"]) -> State:
    """Lay a fresh grid for these agents. A round in which no turn was played is replaced, and not counted."""
    now = Round(state.round + (state.turn > state.round_start), state.turn, state.spawned & ~playing)
    kept = {name: getattr(state, name) for name in OF_EPISODE}
    return new_episode(game, dice, state.spawned & playing).replace(**kept, current_round=now)


def fixed_terrain(game: Game) -> cells.Cells:
    """The walls and resources that every episode of this game starts with."""
    plan = geometry.padded_plan(game)
    terrain = np.select([plan == "W", plan == "1", plan == "2"], [WALL, STAG, HARE])
    return jnp.asarray(terrain, jnp.int32)


def _random_species(game: Game, rolls: Rolls) -> cells.Cells:
    return jnp.where(uniform(rolls) < game.stag_probability, STAG, HARE)


def _map_terrain(game: Game, rolls: Rolls) -> cells.Cells:
    return jnp.where(geometry.padded_plan(game) == "a", _random_species(game, rolls), fixed_terrain(game))


def _walled_terrain(game: Game, rolls: Rolls) -> cells.Cells:
    is_wall = uniform(rolls) < game.wall_density
    return fixed_terrain(game).at[geometry.pillars(game)].set(jnp.where(is_wall, WALL, FLOOR))


def _scatter_resources(game: Game, rolls: Rolls, state: State) -> State:
    """Put resources on the free floor. One roll decides both whether a cell gets one, and which."""
    chance, density = uniform(rolls), game.resource_density
    is_free = ((state.words == FLOOR) & (geometry.padded_plan(game) != "P")).at[state.cell].set(False)
    species = jnp.where(chance < density * game.stag_probability, STAG, HARE)
    return state.replace(words=jnp.where(is_free & (chance < density), species, state.words))


def _patch_terrain(game: Game, centre_rolls: Rolls, species_rolls: Rolls, state: State) -> cells.Cells:
    is_covered = _draw_patches(game, centre_rolls, state.words == FLOOR) & (geometry.padded_plan(game) != "P")
    return jnp.where(is_covered, _random_species(game, species_rolls), state.words)


def _place_among_patches(game: Game, rolls: Rolls, bare: State, with_patches: cells.Cells) -> State:
    """Spawn agents outside the patches. One that finds no cell takes a patch's, so that all start."""
    state = place_agents(game, rolls, bare.replace(words=with_patches), bare.spawned)
    state = place_agents(game, rolls, state.replace(words=bare.words), state.spawned & ~state.active)
    return state.replace(words=with_patches.at[state.cell].set(bare.words[state.cell]))


def _draw_patches(game: Game, rolls: Rolls, is_floor: CellMask) -> CellMask:
    """Mark the floor that patches cover. A centre is uniform among the cells that fit, if any does."""
    rows, cols = geometry.row_col(jnp.arange(len(is_floor)), game.width)

    def add_patch(
        carry: tuple[CellMask, CellMask], roll: UInt32[Array, ""]
    ) -> tuple[tuple[CellMask, CellMask], None]:
        fits, is_covered = carry
        centre, found = bitsets.draw(bitsets.pack(fits), roll)
        row, col = geometry.row_col(centre, game.width)
        squares = (rows - row) ** 2 + (cols - col) ** 2
        fits &= squares >= game.patch_distance**2 * (1 - SLACK)
        return (fits, is_covered | found & (squares <= game.patch_radius**2 * (1 + SLACK))), None

    start = varying_like((is_floor, jnp.zeros_like(is_floor)), rolls[0])
    return short_scan(add_patch, start, rolls)[0][1] & is_floor
