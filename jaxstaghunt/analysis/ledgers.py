"""What happened in an episode, added up turn by turn on the device."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import Numbers, Outcome, Scorer, new_episodes, outcome, play, zeros_of
from jaxstaghunt.analysis.hunts import Hunts, follow_hunts
from jaxstaghunt.analysis.own_metrics import own_value
from jaxstaghunt.env import Env, Transition, blank_state
from jaxstaghunt.game import geometry
from jaxstaghunt.game.actions import allowed_or_noop
from jaxstaghunt.game.state import Terrain, no_events
from jaxstaghunt.training.rewards import Turn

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
    disallowed: Int[Array, "N"]  # Masked actions that it chose while it could act.
    punished: Int[Array, "N N"]
    turns_removed: Int[Array, "N"]
    turns_frozen: Int[Array, "N"]
    distances: Float[Array, "N"]  # To each other agent, while both are on the grid.
    num_distances: Float[Array, "N"]
    distances_across: Float[Array, "N"]  # The same, to those of other groups alone.
    num_distances_across: Float[Array, "N"]
    paydays: Int[Array, "N"]  # Turns with a reward above 0.
    payday_turns: Float[Array, "N"]  # The sum of their numbers.
    own: dict[str, Float[Array, "*N"]]  # The user's metrics.


class _Notes(NamedTuple):
    groups: Groups
    own_metrics: Mapping[str, Partial]
    hunts: Hunts
    ledger: Sum


def keep_ledgers(
    env: Env, policy: Policy, groups: Groups, own_metrics: Mapping[str, Partial], seed: int, numbers: Numbers
) -> tuple[Outcome, Bool[Array, "E N"], Ledger]:
    """For each episode: its outcome, who spawned, and its ledger."""
    hunts, entry = zeros_of(_example, env, groups, own_metrics)
    plays = new_episodes(env, seed, numbers, _Notes(groups, own_metrics, hunts, Sum(entry, entry)))
    ended = play(env, policy, plays, Scorer(_note))
    ledger = ended.notes.ledger.total
    return outcome(ended.state, ledger.returns), ended.state.spawned, ledger


@jit
def _example(env: Env, groups: Groups, own_metrics: Mapping[str, Partial]) -> tuple[Hunts, Ledger]:
    state = blank_state(env)
    hunts = jnp.zeros((env.num_agents, len(Terrain(state))), bool)
    turn = Transition(state, state, state, no_events(env.game), dice_of(jax.random.key(0)), state.last_action)
    return _entry(env, groups, own_metrics, hunts, state.last_reward, turn)


def _note(env: Env, notes: _Notes, turn: Transition) -> _Notes:
    hunts, entry = _entry(env, notes.groups, notes.own_metrics, notes.hunts, notes.ledger.total.returns, turn)
    return notes._replace(hunts=hunts, ledger=notes.ledger.plus(entry))


def _entry(
    env: Env,
    groups: Groups,
    own_metrics: Mapping[str, Partial],
    hunts: Hunts,
    returns: Array,
    turn: Transition,
) -> tuple[Hunts, Ledger]:
    game, before, after, events = env.game, turn.before, turn.after, turn.events
    hunts, joint, failed, has_escaped = follow_hunts(env, hunts, turn)
    told = Turn(env, after, events, after.last_reward, returns + after.last_reward)
    is_pair = after.active & after.active[:, None] & ~jnp.eye(game.num_agents, dtype=bool)
    distances = geometry.distance(game, after.cell, after.cell[:, None])
    is_across = is_pair & (groups != groups[:, None])
    across = joint & jnp.any(joint & (groups[:, None] != groups[joint.argmax(axis=0)]), axis=0)
    chosen: Any = turn.actions
    is_paid = after.last_reward > 0
    return hunts, Ledger(
        turns=jnp.int32(1),
        joint_hunts=joint.any(axis=0).sum(),
        joint_hunts_across=across.any(axis=0).sum(),
        failed_hunts=has_escaped.sum(),
        in_joint_hunts=joint.sum(axis=1),
        in_joint_hunts_across=across.sum(axis=1),
        in_failed_hunts=failed.sum(axis=1),
        returns=after.last_reward,
        stags=events.stags,
        hares=events.hares,
        costs=events.costs,
        shares=jnp.where(jnp.eye(game.num_agents, dtype=bool), 0, events.shares),
        disallowed=(before.can_act & (allowed_or_noop(game, before, chosen) != chosen)).astype(jnp.int32),
        punished=events.punished.astype(jnp.int32),
        turns_removed=(before.spawned & ~before.active).astype(jnp.int32),
        turns_frozen=(after.frozen > 0).astype(jnp.int32),
        distances=jnp.sum(distances, axis=1, where=is_pair, dtype=jnp.float32),
        num_distances=is_pair.sum(axis=1, dtype=jnp.float32),
        distances_across=jnp.sum(distances, axis=1, where=is_across, dtype=jnp.float32),
        num_distances_across=is_across.sum(axis=1, dtype=jnp.float32),
        paydays=is_paid.astype(jnp.int32),
        payday_turns=is_paid * after.turn.astype(jnp.float32),
        own={name: own_value(name, metric, told) for name, metric in own_metrics.items()},
    )
