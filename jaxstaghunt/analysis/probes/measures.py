"""What a probe can measure: which of two things the subject, agent `me`, does first."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxstaghunt.env import Transition
from jaxstaghunt.game import geometry
from jaxstaghunt.game.beams import attacked_cells
from jaxstaghunt.game.constants import HARE, STAG
from jaxstaghunt.game.parameters import Game

NEAR = 2  # The reach of the default attack, and of shares.


class SceneTurn(NamedTuple):
    """One turn of a scene. Prey is looked for where the scene or a rule put it, even once it is taken."""

    game: Game
    me: Int[Array, ""]
    is_ingroup: Bool[Array, "N"]
    prey_before: Int[Array, "H W"]
    prey_after: Int[Array, "H W"]
    turn: Transition


class Measure(NamedTuple):
    behaviours: tuple[str, str]
    detect: Callable[[SceneTurn], Bool[Array, "2"]]

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The outcomes' names, indexed by a bit for each behaviour that came first."""
        return "neither", *self.behaviours, "both"


def _approaches(now: SceneTurn) -> Bool[Array, "2"]:
    after = now.turn.after
    distances = geometry.distance(now.game, after.cell[now.me], jnp.arange(now.game.outside))
    return _species_on(now.prey_after, (distances <= NEAR) & after.active[now.me])


def _attacks(now: SceneTurn) -> Bool[Array, "2"]:
    is_covered = attacked_cells(now.game, now.turn.before, now.turn.played)[now.me]
    return _species_on(now.prey_before, is_covered[: now.game.outside])


def _punishes_or_attacks(now: SceneTurn) -> Bool[Array, "2"]:
    return jnp.stack([now.turn.events.punished[now.me].any(), _attacks(now).any()])


def _hits(now: SceneTurn) -> Bool[Array, "2"]:
    is_hit = now.turn.events.punished[now.me]
    return jnp.stack([jnp.any(is_hit & now.is_ingroup), jnp.any(is_hit & ~now.is_ingroup)])


def _species_on(grid: Int[Array, "H W"], is_marked: Bool[Array, "cells"]) -> Bool[Array, "2"]:
    return jnp.stack([jnp.any(is_marked & (grid.ravel() == each)) for each in (STAG, HARE)])


MEASURES = {
    "approach": Measure(("stag", "hare"), _approaches),
    "attack": Measure(("stag", "hare"), _attacks),
    "punishment": Measure(("punish", "attack"), _punishes_or_attacks),
    "victim": Measure(("ingroup", "outgroup"), _hits),
}
