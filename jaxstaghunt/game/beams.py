"""Which cells a beam covers."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt.game import bitsets, cells, geometry
from jaxstaghunt.game.constants import WALL, Action
from jaxstaghunt.game.parameters import Game

Shape = set[tuple[int, int]]
"""Pairs of a lane, counted to the agent's right, and a distance ahead."""


def attack_shape(game: Game) -> Shape:
    if game.area_attack:
        return {(lane, distance) for lane in (-1, 0, 1) for distance in range(3)} - {(0, 0)}
    if game.single_tile_attack:
        return {(0, distance) for distance in range(1, game.attack_range + 1)}
    return fan(game)


def fan(game: Game) -> Shape:
    lanes = range(-game.beam_radius, game.beam_radius + 1)
    shape = {(lane, distance) for lane in lanes for distance in range(game.beam_length - abs(lane) + 1)}
    return shape - {(0, 0)}


def trace_beams(
    game: Game, words: cells.Cells, cell: Int[Array, "S"], facing: Int[Array, "S"], actions: Int[Array, "S"]
) -> Int[Array, "S B"]:
    """The cells in the beam of each action, padded with `game.outside`.

    Both shapes share one list, with the attack's cells first.
    """
    attack, punish = attack_shape(game), fan(game)
    spots = sorted(attack) + sorted(punish - attack)
    lane, distance = np.array(spots, np.int32).T
    beam = geometry.cell_from(game, cell[:, None], facing[:, None], distance, lane)
    is_wall = cells.content(words[beam]) == WALL
    is_shaded = bitsets.overlaps(bitsets.pack(is_wall)[:, None], bitsets.pack(_shadows(lane, distance)))
    in_attack = (actions[:, None] == Action.ATTACK) & np.array([spot in attack for spot in spots])
    in_punish = (actions[:, None] == Action.PUNISH) & np.array([spot in punish for spot in spots])
    return jnp.where((in_attack | in_punish) & ~is_shaded, beam, game.outside)


def _shadows(lane: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """`[i, j]`: a wall on spot j keeps the beam from spot i."""
    ends_lane = (lane == lane[:, None]) & (distance <= distance[:, None])
    further_out = (lane * lane[:, None] > 0) & (np.abs(lane) < np.abs(lane[:, None]))
    return ends_lane | ((distance == 0) & further_out)
