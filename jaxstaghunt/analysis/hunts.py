"""A hunt runs from a stag's first wound until it falls or is whole again."""

import dataclasses

from jaxtyping import Array, Bool

from jaxstaghunt import rule
from jaxstaghunt._core import bitsets
from jaxstaghunt.env import Env, Transition
from jaxstaghunt.game.beams import attacked_cells
from jaxstaghunt.game.constants import STAG
from jaxstaghunt.game.state import Terrain
from jaxstaghunt.game.world import after_healing

Hunts = Bool[Array, "N cells"]
"""Who has struck at the stag on each cell since it was last unhurt."""


def follow_hunts(
    env: Env, hunts: Hunts, turn: Transition
) -> tuple[Hunts, Hunts, Hunts, Bool[Array, "cells"]]:
    """The hunts that go on, those that two or more have just won, those that have failed, and their cells."""
    game, then, now = env.game, Terrain(turn.before), Terrain(turn.played)
    has_healed = after_healing(game, turn.before).damage == 0
    # Sand names its species only if that will return. If none returns, the stag stood there before.
    has_fallen = now.has_just_fallen & (
        then.holds(STAG) if game.resource_respawn == "off" else now.awaits(STAG)
    )
    strikes = attacked_cells(game, turn.before, turn.played) & game.agent_config.can_hunt[:, None]
    failed, hunts = hunts & has_healed, (hunts & ~has_healed) | strikes
    joint, going_on = hunts & has_fallen & (hunts.sum(axis=0) > 1), hunts & _is_wounded_stag(now)
    going_on = _after_rules(env, going_on, turn) if env.rules else going_on
    return going_on, joint, failed, _is_wounded_stag(then) & has_healed


def _is_wounded_stag(terrain: Terrain) -> Bool[Array, "cells"]:
    return terrain.holds(STAG) & (terrain.damage > 0)


def _after_rules(env: Env, hunts: Hunts, turn: Transition) -> Hunts:
    """A rule may move the stags. So the rules act once more, on a copy whose `wounded_by` is the hunts."""
    listing = dataclasses.replace(env, game=env.game.replace(accurate_reward_allocation=True))
    copy = turn.played.replace(attackers=bitsets.pack(hunts.T))
    moved = rule.after_turn(listing, turn.dice, copy, turn.events).attackers
    return bitsets.unpack(moved, env.num_agents).T & _is_wounded_stag(Terrain(turn.after))  # type: ignore[arg-type]
