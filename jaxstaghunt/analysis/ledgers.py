"""What happened in an episode, added up turn by turn on the device. `evaluation.py` makes metrics of it."""

import dataclasses
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt import channels, rule
from jaxstaghunt._core import bitsets, indexing, tracing
from jaxstaghunt._core.dice import dice_of
from jaxstaghunt._core.options import complaint, hashable, text
from jaxstaghunt._core.trees import Sum
from jaxstaghunt.acting.interface import Memory, Policy
from jaxstaghunt.acting.play import Numbers, Outcome, Scorer, new_episodes, outcome, play, zeros_of
from jaxstaghunt.analysis import signals
from jaxstaghunt.env import Env, Transition, blank_state
from jaxstaghunt.game import geometry
from jaxstaghunt.game.beams import attacked_cells
from jaxstaghunt.game.constants import STAG
from jaxstaghunt.game.state import State, Terrain, no_events
from jaxstaghunt.game.world import after_healing
from jaxstaghunt.runs.user_code import describe, short_name
from jaxstaghunt.training.rewards import Turn, example_turn

GroupIds = Int[Array | np.ndarray, "N"]
Hunts = Bool[Array, "N cells"]
"""Who has struck at the stag on each cell. A hunt runs from its first wound until it falls or is whole."""
Metric = Callable[[Turn], ArrayLike]
Metrics = Mapping[str, Metric] | Sequence[Metric] | None


class Meetings(NamedTuple):
    """Who played with whom, in a game of rounds. On the diagonal is what each agent played in all."""

    rounds: Int[Array, "N N"]
    turns: Int[Array, "N N"]


class Unfinished(NamedTuple):
    """What a later turn will settle."""

    hunts: Hunts
    choices: signals.Open


class Ledger(NamedTuple):
    """An episode's sums over turns. In a matrix, the row acted on the column."""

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
    num_rewards: Int[Array, "N"]  # Turns with a reward above 0.
    reward_times: Float[Array, "N"]  # The sum of those turns' numbers.
    own: dict[str, Float[Array, "*N"]]  # The metrics of the user and of the rules.
    choices: dict[str, signals.Counts]
    meetings: Meetings | None


class _Notes(NamedTuple):
    groups: GroupIds
    own_metrics: Mapping[str, Partial]
    unfinished: Unfinished
    ledger: Sum


def play_ledgers(
    env: Env, policy: Policy, groups: GroupIds, own_metrics: dict[str, Partial], seed: int, numbers: Numbers
) -> tuple[Outcome, Bool[Array, "E N"], Ledger, Memory]:
    """Play these episodes, and return each one's outcome, who spawned, its ledger and the last memory."""
    unfinished, entry = zeros_of(_placeholder_entry, env, groups, own_metrics)
    episodes = new_episodes(env, seed, numbers, _Notes(groups, own_metrics, unfinished, Sum(entry, entry)))
    ended = play(env, policy, episodes, numbers, Scorer(_note))
    ledger = ended.notes.ledger.total
    return outcome(ended.state, ledger.returns), ended.state.spawned, ledger, ended.memory


@tracing.jit
def _placeholder_entry(
    env: Env, groups: GroupIds, own_metrics: dict[str, Partial]
) -> tuple[Unfinished, Ledger]:
    """Return the entry of a placeholder turn, for shape inference."""
    state = blank_state(env)
    hunts = jnp.zeros((env.num_agents, len(Terrain(state))), bool)
    turn = Transition(state, state, state, no_events(env.game), dice_of(jax.random.key(0)), state.last_action)
    return _entry(
        env, groups, own_metrics, Unfinished(hunts, signals.none_open(env)), state.last_reward, turn
    )


def _note(env: Env, notes: _Notes, turn: Transition) -> _Notes:
    returns = notes.ledger.total.returns
    unfinished, entry = _entry(env, notes.groups, notes.own_metrics, notes.unfinished, returns, turn)
    return notes._replace(unfinished=unfinished, ledger=notes.ledger.plus(entry))


def _entry(
    env: Env,
    groups: GroupIds,
    metrics: Mapping[str, Partial],
    unfinished: Unfinished,
    returns: Array,
    turn: Transition,
) -> tuple[Unfinished, Ledger]:
    """Return what is still unfinished, and what this turn adds to the ledger."""
    game, before, after, events = env.game, turn.before, turn.in_its_round, turn.events
    hunts, joint, failed, has_escaped = _follow_hunts(env, unfinished.hunts, turn)
    unanswered, choices = signals.follow(env, unfinished.choices, turn)
    for_users = Turn(env, turn.after, events, after.last_reward, returns + after.last_reward)
    is_pair = after.active & after.active[:, None] & ~jnp.eye(game.num_agents, dtype=bool)
    distances = geometry.distance(game, after.cell, after.cell[:, None])
    is_across = is_pair & (groups != groups[:, None])
    across = joint & jnp.any(joint & (groups[:, None] != groups[joint.argmax(axis=0)]), axis=0)
    is_allowed = indexing.chosen(channels.action_mask(env, before), jnp.asarray(turn.actions)) > 0
    is_disallowed = channels.decides(env, before) & ~is_allowed
    is_rewarded = after.last_reward > 0
    return Unfinished(hunts, unanswered), Ledger(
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
        disallowed=is_disallowed.astype(jnp.int32),
        punished=events.punished.astype(jnp.int32),
        turns_removed=(before.plays & ~before.active).astype(jnp.int32),
        turns_frozen=(after.frozen > 0).astype(jnp.int32),
        distances=jnp.sum(distances, axis=1, where=is_pair, dtype=jnp.float32),
        num_distances=is_pair.sum(axis=1, dtype=jnp.float32),
        distances_across=jnp.sum(distances, axis=1, where=is_across, dtype=jnp.float32),
        num_distances_across=is_across.sum(axis=1, dtype=jnp.float32),
        num_rewards=is_rewarded.astype(jnp.int32),
        reward_times=is_rewarded * after.turn.astype(jnp.float32),
        own={name: _own_value(name, metric, for_users) for name, metric in metrics.items()},
        choices=choices,
        meetings=None if before.current_round is None else _meetings(before),
    )


def _meetings(state: State) -> Meetings:
    together = (state.plays & state.plays[:, None]).astype(jnp.int32)
    return Meetings(together * (state.turn == state.round_start), together)


# Hunts


def _follow_hunts(
    env: Env, hunts: Hunts, turn: Transition
) -> tuple[Hunts, Hunts, Hunts, Bool[Array, "cells"]]:
    """Return the hunts that go on, those that two or more have just won, the failed ones and their cells."""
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


# The user's own metrics: functions of a `Turn`, which are summed over the episode.


def name_of(metric: Metric) -> str:
    return short_name(describe(metric))


def read_metrics(metrics: Metrics, taken: Container[str], env: Env) -> dict[str, Partial]:
    """Check the metrics, and name them. Each becomes a pytree that says what it now computes in this game.

    Those of the game's rules come first.
    """
    if not isinstance(metrics, Mapping | list | tuple | None):
        raise TypeError(complaint("metrics", "a list of functions, or a dict of them", metrics))
    pairs = metrics.items() if isinstance(metrics, Mapping) else [(None, each) for each in metrics or ()]
    found: dict[str, Partial] = {}
    for given, metric in [*metrics_of_rules(env), *pairs]:
        if not callable(metric):
            raise TypeError(complaint("metrics", "functions of a Turn", metric))
        name = name_of(metric) if given is None else text("the name of a metric", given)
        if name in taken or name in found or name.endswith(("_interval", "_low", "_high")):
            raise ValueError(
                f"metrics cannot have the name {name}, since the report has such a column already"
            )
        hashable(f"the metric {name}", metric)
        version = tracing.version(f"metric {name}", partial(_own_value, name, metric), example_turn(env))
        found[name] = Partial(_call, Partial(metric), version)
    return found


def metrics_of_rules(env: Env) -> list[tuple[str, Metric]]:
    def names(place: int) -> list[str]:
        return list(tracing.shapes_of(partial(_of_rule, place), example_turn(env)))

    places = (at for at, each in enumerate(env.rules) if rule.overrides(each, "turn_metrics"))
    return [(name, _RuleMetric(place, name)) for place in places for name in names(place)]


def _of_rule(place: int, turn: Turn) -> dict[str, Array]:
    return dict(turn.env.rules[place].turn_metrics(turn.env, turn.state, turn.events))


@dataclasses.dataclass(frozen=True)
class _RuleMetric:
    place: int
    name: str

    def __call__(self, turn: Turn) -> Array:
        return _of_rule(self.place, turn)[self.name]


def _call(metric: Metric, version: tracing.Version, turn: Turn) -> ArrayLike:
    """The version is bound only so that it is part of the pytree."""
    return metric(turn)


def _own_value(name: str, metric: Metric, turn: Turn) -> Array:
    value = jnp.asarray(metric(turn), jnp.float32)
    if value.shape not in ((), turn.reward.shape):
        raise ValueError(
            f"the metric {name} must give one number, or one for each agent, not the shape {value.shape}"
        )
    return value
