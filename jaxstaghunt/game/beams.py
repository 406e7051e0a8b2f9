"""Which cells a beam covers."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core import bitsets
from jaxstaghunt.game import cells, geometry
from jaxstaghunt.game.constants import WALL, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State

Shape = set[tuple[int, int]]
"""Pairs of a lane, counted to the agent's right, and a distance ahead."""


def attack_shape(game: Game) -> Shape:
    if game.area_attack:
        return {(lane, distance) for lane in (-1, 0, 1) for distance in range(3)} - {(0, 0)}
    if game.single_tile_attack:
        return _box(game.attack_range, game.attack_radius)
    return _fan(game)


def punish_shape(game: Game) -> Shape:
    return _box(game.beam_length, game.beam_radius) if game.punish_shape == "box" else _fan(game)


def _box(length: int, radius: int) -> Shape:
    return {(lane, distance) for lane in range(-radius, radius + 1) for distance in range(1, length + 1)}


def _fan(game: Game) -> Shape:
    lanes = range(-game.beam_radius, game.beam_radius + 1)
    shape = {(lane, distance) for lane in lanes for distance in range(game.beam_length - abs(lane) + 1)}
    return shape - {(0, 0)}


def _spots(game: Game) -> list[tuple[int, int]]:
    """List the cells of both shapes, with the attack's first. A beam has an entry for each."""
    attack = attack_shape(game)
    return sorted(attack) + sorted(punish_shape(game) - attack)


def nearness(game: Game) -> Int[np.ndarray, "B"]:
    """The rank of each cell of a beam: by distance, then from the middle lane outwards, left before right."""
    lane, distance = np.array(_spots(game)).T
    return np.lexsort((lane, np.abs(lane), distance)).argsort().astype(np.int32)


def trace_beams(
    game: Game, words: cells.Cells, cell: Int[Array, "S"], facing: Int[Array, "S"], actions: Int[Array, "S"]
) -> Int[Array, "S B"]:
    """The cells in the beam of each action, padded with `game.outside`."""
    attack, punish, spots = attack_shape(game), punish_shape(game), _spots(game)
    lane, distance = np.array(spots, np.int32).T
    beam = geometry.cell_from(game, cell[:, None], facing[:, None], distance, lane)
    in_attack = (actions[:, None] == Action.ATTACK) & np.array([spot in attack for spot in spots])
    in_punish = (actions[:, None] == Action.PUNISH) & np.array([spot in punish for spot in spots])
    in_shape, is_wall = in_attack | in_punish, cells.content(words[beam]) == WALL
    if game.attack_radius or game.punish_shape == "box":  # A wall beside the agent is not in a box's way.
        is_wall &= in_shape
    is_shaded = bitsets.overlaps(bitsets.pack(is_wall)[:, None], bitsets.pack(_shadows(lane, distance)))
    return jnp.where(in_shape & ~is_shaded, beam, game.outside)


def _shadows(lane: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """A matrix whose entry `[i, j]` says whether a wall on spot j keeps the beam from spot i."""
    ends_lane = (lane == lane[:, None]) & (distance <= distance[:, None])
    further_out = (lane * lane[:, None] > 0) & (np.abs(lane) < np.abs(lane[:, None]))
    return ends_lane | ((distance == 0) & further_out)


def aimed_cells(game: Game, state: State, action: Action) -> Int[Array, "N B"]:
    """The beam of each agent, if all took this action where they now stand."""
    return trace_beams(game, state.words, state.cell, state.facing, jnp.full_like(state.facing, action))


def attacked_cells(game: Game, before: State, after: State) -> Bool[Array, "N cells"]:
    """The cells that each agent's ATTACK covered in this turn, from where it stood `before`."""
    attacks = jnp.where(after.last_action == Action.ATTACK, after.last_action, Action.NOOP.value)
    beams = trace_beams(game, before.words, before.cell, before.facing, attacks)
    blank = jnp.zeros((game.num_agents, len(before.words)), bool)
    return blank.at[jnp.arange(game.num_agents)[:, None], beams].set(True)
