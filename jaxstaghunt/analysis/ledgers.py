"""What happened in an episode, added up turn by turn on the device."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.env import Env
from jaxstaghunt.game import geometry
from jaxstaghunt.game.constants import STAG
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.reset import fixed_terrain
from jaxstaghunt.game.state import Events, State, empty_state, no_events
from jaxstaghunt.game.terrain import Terrain, after_healing, attacked_cells
from jaxstaghunt.modes import jit
from jaxstaghunt.policies.batches import Numbers, Scorer, begun, play_out, zeros_of
from jaxstaghunt.policies.interface import Policy
from jaxstaghunt.policies.rollouts import Outcome, outcome
from jaxstaghunt.sums import Sum

Hunts = Bool[Array, "N cells"]
"""Who has struck at the stag on each cell since it was last unhurt."""
Groups = Int[Any, "N"]


class Ledger(NamedTuple):
    """Sums over turns. In a matrix, the row acted on the column."""

    turns: Int[Array, ""]
    joint_hunts: Int[Array, ""]
    joint_hunts_across: Int[Array, ""]  # Those with hunters of more than one group.
    failed_hunts: Int[Array, ""]
    in_joint_hunts: Int[Array, "N"]
    in_joint_hunts_across: Int[Array, "N"]
    in_failed_hunts: Int[Array, "N"]
    returns: Float[Array, "N"]
    stags: Int[Array, "N"]
    hares: Int[Array, "N"]
    costs: Float[Array, "N"]
    shares: Float[Array, "N N"]
    punished: Int[Array, "N N"]
    turns_removed: Int[Array, "N"]
    turns_frozen: Int[Array, "N"]
    distances: Float[Array, "N"]  # To each other agent, while both are on the grid.
    num_distances: Float[Array, "N"]
    distances_across: Float[Array, "N"]  # The same, to those of other groups alone.
    num_distances_across: Float[Array, "N"]
    paydays: Int[Array, "N"]  # Turns with a reward above 0.
    payday_turns: Float[Array, "N"]  # The sum of their numbers.


def keep_ledgers(
    env: Env, policy: Policy, groups: Groups, seed: int, numbers: Numbers
) -> tuple[Outcome, Bool[Array, "E N"], Ledger]:
    """For each episode: its outcome, who spawned, and its ledger."""
    hunts, entry = zeros_of(_example, env.game, groups)
    ended = play_out(
        env, policy, begun(env, seed, numbers, (groups, hunts, Sum(entry, entry))), Scorer(_note)
    )
    ledger = ended.notes[-1].total
    return outcome(ended.state, ledger.returns), ended.state.spawned, ledger


@jit
def _example(game: Game, groups: Groups) -> tuple[Hunts, Ledger]:
    state = empty_state(game, fixed_terrain(game))
    return _entry(
        game, groups, jnp.zeros((game.num_agents, len(Terrain(state))), bool), state, state, no_events(game)
    )


def _note(env: Env, notes: tuple[Groups, Hunts, Sum], before: State, after: State, events: Events) -> tuple:
    groups, hunts, ledger = notes
    hunts, entry = _entry(env.game, groups, hunts, before, after, events)
    return groups, hunts, ledger.plus(entry)


def _entry(
    game: Game, groups: Groups, hunts: Hunts, before: State, after: State, events: Events
) -> tuple[Hunts, Ledger]:
    hunts, joint, failed = _follow_hunts(game, hunts, before, after)
    is_pair = after.active & after.active[:, None] & ~jnp.eye(game.num_agents, dtype=bool)
    distances = geometry.distance(game, after.cell, after.cell[:, None])
    is_across = is_pair & (groups != groups[:, None])
    across = joint & jnp.any(joint & (groups[:, None] != groups[joint.argmax(axis=0)]), axis=0)
    is_paid = after.last_reward > 0
    return hunts, Ledger(
        turns=jnp.int32(1),
        joint_hunts=joint.any(axis=0).sum(),
        joint_hunts_across=across.any(axis=0).sum(),
        failed_hunts=failed.any(axis=0).sum(),
        in_joint_hunts=joint.sum(axis=1),
        in_joint_hunts_across=across.sum(axis=1),
        in_failed_hunts=failed.sum(axis=1),
        returns=after.last_reward,
        stags=events.stags,
        hares=events.hares,
        costs=events.costs,
        shares=jnp.where(jnp.eye(game.num_agents, dtype=bool), 0, events.shares),
        punished=events.punished.astype(jnp.int32),
        turns_removed=(before.spawned & ~before.active).astype(jnp.int32),
        turns_frozen=(after.frozen > 0).astype(jnp.int32),
        distances=jnp.sum(distances, axis=1, where=is_pair, dtype=jnp.float32),
        num_distances=is_pair.sum(axis=1, dtype=jnp.float32),
        distances_across=jnp.sum(distances, axis=1, where=is_across, dtype=jnp.float32),
        num_distances_across=is_across.sum(axis=1, dtype=jnp.float32),
        paydays=is_paid.astype(jnp.int32),
        payday_turns=is_paid * after.turn.astype(jnp.float32),
    )


def _follow_hunts(game: Game, hunts: Hunts, before: State, after: State) -> tuple[Hunts, Hunts, Hunts]:
    """The hunts that go on, those that two or more have just won, and those whose stag has healed."""
    has_healed, now = after_healing(game, before).damage == 0, Terrain(after)
    is_wounded = now.holds(STAG) & (now.damage > 0)
    # Sand names its species only if that will return. If none returns, the stag stood there before.
    was_stag = Terrain(before).holds(STAG) if game.resource_respawn == "off" else now.awaits(STAG)
    has_fallen = now.has_just_fallen & was_stag
    strikes = attacked_cells(game, before, after) & game.agent_config.can_hunt[:, None]
    failed, hunts = hunts & has_healed, (hunts & ~has_healed) | strikes
    return hunts & is_wounded, hunts & has_fallen & (hunts.sum(axis=0) > 1), failed
