"""What a probe can measure. Each measure is a race between two deeds of the subject, agent `me`."""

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


class Moment(NamedTuple):
    """One turn of a scene. Prey is looked for where the scene or a rule put it, even once it is taken."""

    game: Game
    me: Int[Array, ""]
    is_ingroup: Bool[Array, "N"]
    prey_before: Int[Array, "H W"]
    prey_after: Int[Array, "H W"]
    turn: Transition


class Measure(NamedTuple):
    deeds: tuple[str, str]
    does: Callable[[Moment], Bool[Array, "2"]]

    @property
    def outcomes(self) -> tuple[str, ...]:
        """Indexed by a bit for each deed that came first."""
        return "neither", *self.deeds, "both"


def _approaches(moment: Moment) -> Bool[Array, "2"]:
    game, me, after = moment.game, moment.me, moment.turn.after
    distances = geometry.distance(game, after.cell[me], jnp.arange(game.outside))
    return _species_on(moment.prey_after, (distances <= NEAR) & after.active[me])


def _attacks(moment: Moment) -> Bool[Array, "2"]:
    is_covered = attacked_cells(moment.game, moment.turn.before, moment.turn.played)[moment.me]
    return _species_on(moment.prey_before, is_covered[: moment.game.outside])


def _punishes_or_attacks(moment: Moment) -> Bool[Array, "2"]:
    return jnp.stack([moment.turn.events.punished[moment.me].any(), _attacks(moment).any()])


def _hits(moment: Moment) -> Bool[Array, "2"]:
    is_hit = moment.turn.events.punished[moment.me]
    return jnp.stack([jnp.any(is_hit & moment.is_ingroup), jnp.any(is_hit & ~moment.is_ingroup)])


def _species_on(grid: Int[Array, "H W"], is_marked: Bool[Array, "cells"]) -> Bool[Array, "2"]:
    return jnp.stack([jnp.any(is_marked & (grid.ravel() == each)) for each in (STAG, HARE)])


MEASURES = {
    "approach": Measure(("stag", "hare"), _approaches),
    "attack": Measure(("stag", "hare"), _attacks),
    "punishment": Measure(("punish", "attack"), _punishes_or_attacks),
    "victim": Measure(("ingroup", "outgroup"), _hits),
}
