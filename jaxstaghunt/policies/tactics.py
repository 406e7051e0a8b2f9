"""What each scripted player does in one turn: which species it hunts, or what it does instead."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from jaxstaghunt.game import beams, geometry
from jaxstaghunt.game.constants import HARE, STAG, Action
from jaxstaghunt.game.punishment import shielded
from jaxstaghunt.policies.hunting import Actions, Hunts, Survey
from jaxstaghunt.policies.routes import NO_WAY, first_step, least, ways_to_aim


def hunt_stags(survey: Survey, hunts: Hunts) -> Actions:
    return hunts.stags


def hunt_hares(survey: Survey, hunts: Hunts) -> Actions:
    return hunts.hares


def reciprocate(survey: Survey, hunts: Hunts) -> Actions:
    """Hunt stags while there is a partner that does not hunt hares."""
    is_partner = survey.hunters & ~survey.hunts_hares & _others(survey)
    return jnp.where(is_partner.any(axis=1) & survey.hunters, hunts.stags, hunts.hares)


def grim_trigger(survey: Survey, hunts: Hunts, hares: int) -> Actions:
    """Hunt stags until another hunter has taken so many hares, and then hares for good."""
    has_defected = survey.game.agent_config.can_hunt & (survey.hares_hunted >= hares)
    return jnp.where(jnp.any(has_defected & _others(survey), axis=1), hunts.hares, hunts.stags)


def defect_halfway(survey: Survey, hunts: Hunts) -> Actions:
    return jnp.where(survey.state.turn < survey.state.length // 2, hunts.stags, hunts.hares)


def ride_free(survey: Survey, hunts: Hunts) -> Actions:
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


def punish_hare_hunters(survey: Survey, hunts: Hunts) -> Actions:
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
    return jnp.where(is_culprit.any(axis=1), chase, hunts.stags)


def _others(survey: Survey) -> np.ndarray:
    return ~np.eye(survey.game.num_agents, dtype=bool)


def _any_of(agents: Bool[Array, "N N"], marks: Bool[Array, "N cells"]) -> Bool[Array, "N cells"]:
    return jnp.any(agents[:, :, None] & marks, axis=1)
