"""What each scripted player does in one turn. All of them read the full state."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt.game import beams, geometry
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.punishment import shielded
from jaxstaghunt.game.state import State
from jaxstaghunt.game.terrain import Terrain
from jaxstaghunt.policies.routes import NO_WAY, TURN, Poses, Ways, first_step, least, ways_to_aim

Actions = Int[Array, "N"]
Flags = Bool[Array, "N"]


class Survey(NamedTuple):
    """What every tactic starts from."""

    game: Game
    state: State
    poses: Poses
    aims: Ways  # For an attack.
    hunts_hares: Flags  # The reputation of each agent.

    def holds(self, species: int) -> Bool[Array, "cells"]:
        return Terrain(self.state).holds(species)[: self.game.outside]

    def is_aiming_at(self, is_target: Bool[Array, "cells"]) -> Flags:
        return jnp.any((self.aims == 0) & is_target, axis=1)

    @property
    def hunters(self) -> Flags:
        return self.state.can_act & self.game.agent_config.can_hunt

    @property
    def ready_hunters(self) -> Flags:
        return self.hunters & (self.state.attack_cooldown == 0)

    @property
    def party_size(self) -> Int[Array, ""]:
        """How many must strike a stag at once: one, if a wound outlasts the wait for the next attack."""
        game = self.game
        wounds_last = (game.health_regeneration_rate == 0) | (game.heal_delay > game.attack_cooldown + 1)
        return jnp.where(wounds_last, 1, game.stag_health)

    @property
    def cornered_stags(self) -> Bool[Array, "cells"]:
        """Those at which enough hunters are ready to strike."""
        strikers = jnp.sum((self.aims == 0) & self.ready_hunters[:, None], axis=0)
        return self.holds(STAG) & (strikers >= self.party_size)


def hunt_hares(survey: Survey) -> Actions:
    """Go for the nearest hare."""
    hares = survey.holds(HARE)
    return jnp.where(survey.is_aiming_at(hares), Action.ATTACK.value, first_step(survey.aims, hares))


def hunt_stags(survey: Survey) -> Actions:
    """Go for the stag that the whole party can reach soonest, and wait there until enough can strike."""
    in_party = _parties(survey)[:, :, None]
    slowest = jnp.max(jnp.where(in_party, survey.aims // TURN, 0), axis=1)
    is_possible = survey.holds(STAG) & (slowest < NO_WAY // TURN)
    target = jnp.argmin(jnp.where(is_possible, slowest, NO_WAY), axis=1)
    step = first_step(survey.aims, is_possible & (target[:, None] == np.arange(survey.game.outside)))
    strikes = survey.ready_hunters & survey.is_aiming_at(survey.cornered_stags)
    return jnp.where(strikes, Action.ATTACK.value, step)


def reciprocate(survey: Survey) -> Actions:
    """Hunt stags while there is a partner that does not hunt hares."""
    is_partner = survey.hunters & ~survey.hunts_hares & _others(survey)
    return jnp.where(is_partner.any(axis=1) & survey.hunters, hunt_stags(survey), hunt_hares(survey))


def ride_free(survey: Survey) -> Actions:
    """Never attack, but wait for a share by the prey that another agent will reach first, out of its way."""
    game, state, cells = survey.game, survey.state, jnp.arange(survey.game.outside)
    stags, hares = (jnp.where(survey.holds(species), survey.aims, NO_WAY) for species in (STAG, HARE))
    wants_stag = survey.hunters & ~survey.hunts_hares & (stags.min(axis=1) < NO_WAY)
    ways = jnp.where(wants_stag[:, None], stags, hares)
    is_paid = geometry.distance(game, ways.argmin(axis=1)[:, None], cells) <= game.reward_sharing_radius
    is_close = geometry.distance(game, state.cell[:, None], cells) <= 1
    others = _others(survey) & state.can_act
    is_goal = _any_of(others & (ways.min(axis=1) < NO_WAY), is_paid) & ~_any_of(others, is_close)
    return first_step(least(survey.poses), is_goal)


def punish_hare_hunters(survey: Survey) -> Actions:
    """Chase and punish whoever hunts hares. While nobody in reach does, hunt stags.

    It leaves the frozen alone, and holds its fire while someone else would take the hit.
    """
    game, state = survey.game, survey.state
    is_here = state.cell[:, None] == np.arange(game.outside)
    aims = ways_to_aim(game, state, survey.poses, beams.punish_shape(game))
    culprits = _others(survey) & survey.hunts_hares & state.can_act
    if game.punish_victims == "first":
        culprits &= ~shielded(game, state)
    is_culprit = _any_of(culprits, is_here) & (aims < NO_WAY)
    chase = jnp.where(jnp.any(is_culprit & (aims == 0), 1), Action.PUNISH.value, first_step(aims, is_culprit))
    return jnp.where(is_culprit.any(axis=1), chase, hunt_stags(survey))


def _parties(survey: Survey) -> Bool[Array, "N N"]:
    """`[i, j]`: agent i counts on j. Hunters team up in id order, those who hunt hares last.

    Whoever is left over follows the last party, which does not wait for it.
    """
    num_agents, size = survey.game.num_agents, survey.party_size
    order = (2 * ~survey.hunters + survey.hunts_hares) * num_agents + np.arange(num_agents)
    party = jnp.sum(order < order[:, None], axis=1) // size
    last = jnp.maximum(survey.hunters.sum() // size - 1, 0)
    return (jnp.minimum(party, last)[:, None] == party) & survey.hunters


def _others(survey: Survey) -> np.ndarray:
    return ~np.eye(survey.game.num_agents, dtype=bool)


def _any_of(agents: Bool[Array, "N N"], marks: Bool[Array, "N cells"]) -> Bool[Array, "N cells"]:
    return jnp.any(agents[:, :, None] & marks, axis=1)
