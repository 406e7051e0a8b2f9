"""The grid by name, so that code outside the game need not know how a cell is packed."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game import cells, layout
from jaxstaghunt.game.beams import trace_beams
from jaxstaghunt.game.constants import FLOOR, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.game.world import age_cells

Flags = Bool[Array, "cells"]


class Terrain:
    """Flat arrays that `state.cell` indexes. From `game.outside` on they are padding, which is wall."""

    def __init__(self, state: State) -> None:
        self._words = state.words

    def __len__(self) -> int:
        return len(self._words)

    def holds(self, content: Any) -> Flags:
        """`WALL`, `STAG` or `HARE`."""
        return cells.content(self._words) == content

    def awaits(self, species: int) -> Flags:
        """Sand whose prey has yet to return."""
        return self.holds(cells.SAND | species)

    @property
    def is_open(self) -> Flags:
        return cells.is_open(self._words)

    @property
    def is_sand(self) -> Flags:
        return cells.is_sand(self._words)

    @property
    def has_just_fallen(self) -> Flags:
        return self.is_sand & (cells.age(self._words) == 0)

    @property
    def damage(self) -> Int[Array, "cells"]:
        return cells.damage(self._words)

    @property
    def in_attack_beam(self) -> Flags:
        return self._words & cells.ATTACK_BEAM != 0

    @property
    def in_punish_beam(self) -> Flags:
        return self._words & cells.PUNISH_BEAM != 0


def free_cells(game: Game, state: State) -> Bool[Array, "H W"]:
    is_free = (cells.content(state.words) == FLOOR) & (layout.padded_plan(game) != "P")
    return is_free.at[state.cell].set(False)[: game.outside].reshape(state.shape)


def after_healing(game: Game, state: State) -> Terrain:
    """As the next turn's agents will find the wounds."""
    return Terrain(age_cells(game, state))


def attacked_cells(game: Game, before: State, after: State) -> Bool[Array, "N cells"]:
    """What each agent's ATTACK covered in this turn. Nobody moves another, so it stood as before."""
    attacks = jnp.where(after.last_action == Action.ATTACK, after.last_action, Action.NOOP.value)
    beams = trace_beams(game, before.words, before.cell, before.facing, attacks)
    blank = jnp.zeros((game.num_agents, len(before.words)), bool)
    return blank.at[jnp.arange(game.num_agents)[:, None], beams].set(True)
