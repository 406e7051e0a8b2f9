"""How a scripted player hunts each species. It reads the full state."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt.acting.interface import Actions
from jaxstaghunt.acting.routes import NO_WAY, TURN, Poses, Ways, first_step, prey_in_the_way
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain

# Turns that it takes to step round a partner. Hunters who changed stags for less would go to and fro.
DETOUR = 2

Flags = Bool[Array, "N"]
Cells = Bool[Array, "#N cells"]


class Survey(NamedTuple):
    """What every tactic starts from."""

    game: Game
    state: State
    poses: Poses
    aims: Ways  # For an attack.
    hunts_hares: Flags  # The reputation of each agent.
    hares_hunted: Int[Array, "N"]  # Taken so far, other than by accident or to clear a way.
    target: Int[Array, "N"]  # The cell of the stag that each would have gone for in the last turn.

    def holds(self, species: int) -> Bool[Array, "cells"]:
        return Terrain(self.state).holds(species)[: self.game.outside]

    def is_aiming_at(self, is_target: Cells) -> Flags:
        return jnp.any((self.aims == 0) & is_target, axis=1)

    @property
    def hunters(self) -> Flags:
        return self.state.can_act & self.game.agent_config.can_hunt

    @property
    def ready_hunters(self) -> Flags:
        return self.hunters & (self.state.attack_cooldown == 0)

    @property
    def party_size(self) -> Int[Array, ""]:
        """Count who must strike a stag at once. One can, if a wound outlasts the wait for the next attack."""
        game = self.game
        wounds_last = (game.health_regeneration_rate == 0) | (game.heal_delay > game.attack_cooldown + 1)
        return jnp.where(wounds_last, 1, game.stag_health)

    @property
    def cornered_stags(self) -> Bool[Array, "cells"]:
        """Mark the stags at which enough hunters are ready to strike."""
        strikers = jnp.sum((self.aims == 0) & self.ready_hunters[:, None], axis=0)
        return self.holds(STAG) & (strikers >= self.party_size)


class Hunts(NamedTuple):
    """What each agent would do to hunt either species."""

    stags: Actions
    hares: Actions
    clears_way: Flags  # Its attack would hit a hare that keeps it from the stags.
    target: Int[Array, "N"]


def plan_hunts(survey: Survey) -> Hunts:
    stags, clears_way, target = _hunt_stags(survey)
    return Hunts(stags, _hunt_hares(survey), clears_way, target)


def _hunt_hares(survey: Survey) -> Actions:
    """Go for the nearest hare. If stags wall it in, go for one in the way, and strike when enough can."""
    hares = survey.holds(HARE) & (survey.aims < NO_WAY)
    stags = _in_the_way(survey, survey.hunters & ~hares.any(axis=1), of=HARE, prey=STAG)
    strikes = survey.is_aiming_at(hares | (stags & survey.cornered_stags))
    return jnp.where(strikes, Action.ATTACK.value, first_step(survey.aims, hares | stags))


def _hunt_stags(survey: Survey) -> tuple[Actions, Flags, Int[Array, "N"]]:
    """Go for the stag that the whole party can reach soonest, and wait there until enough can strike.

    If it can reach none, take the hares that are in the way.
    """
    in_party = _parties(survey)[:, :, None]
    slowest = jnp.max(jnp.where(in_party, survey.aims // TURN, 0), axis=1)
    is_possible = survey.holds(STAG) & (slowest < NO_WAY // TURN)
    cells = np.arange(survey.game.outside)
    slowest -= DETOUR * (survey.target[:, None] == cells)
    target = jnp.argmin(jnp.where(is_possible, slowest, NO_WAY), axis=1).astype(jnp.int32)
    stag = is_possible & (target[:, None] == cells)
    hares = _in_the_way(survey, survey.hunters & ~is_possible.any(axis=1), of=STAG, prey=HARE)
    clears_way = survey.is_aiming_at(hares)
    strikes = clears_way | (survey.ready_hunters & survey.is_aiming_at(survey.cornered_stags))
    return jnp.where(strikes, Action.ATTACK.value, first_step(survey.aims, stag | hares)), clears_way, target


def _in_the_way(survey: Survey, is_walled_in: Flags, *, of: int, prey: int) -> Cells:
    is_goal = is_walled_in[:, None] & survey.holds(of) & (survey.aims == NO_WAY)
    return prey_in_the_way(survey.game, survey.state, survey.poses, is_goal, survey.holds(prey))


def _parties(survey: Survey) -> Bool[Array, "N N"]:
    """`[i, j]`: agent i counts on j. Hunters team up in id order, those who hunt hares last.

    Whoever is left over follows the last party, which does not wait for it.
    """
    num_agents, size = survey.game.num_agents, survey.party_size
    order = (2 * ~survey.hunters + survey.hunts_hares) * num_agents + np.arange(num_agents)
    party = jnp.sum(order < order[:, None], axis=1) // size
    last = jnp.maximum(survey.hunters.sum() // size - 1, 0)
    return (jnp.minimum(party, last)[:, None] == party) & survey.hunters
