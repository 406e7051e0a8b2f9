"""What passes between rules and agents: the choices that go with each move, and what agents are told.

An action is one integer, `move + 9 * choice`, and the choices of several rules count on in the same way. So
masks, adapters and learners keep their form. In a game with no channel, nothing here adds to a program.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.options import is_traced, refuse_unknown
from jaxstaghunt.game import actions as moves
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.observations.encoder import Spec
from jaxstaghunt.rule import Env, Rule, name_of, num_choices

MAX_ACTIONS, MAX_TOLD = 4096, 65_536
TOLD, SEEN = "told", "seen"  # Keys of an observation.


class Channel(NamedTuple):
    """The sizes of what passes between one rule and each agent."""

    rule: str
    choices: int
    told: int


Channels = tuple[Channel, ...]


def channels_of(env: Env, told: Sequence[int]) -> Channels:
    """Return the channel of each rule that has one, given how many numbers each rule tells."""
    sizes = (
        Channel(name_of(rule), num_choices(rule, env), size)
        for rule, size in zip(env.rules, told, strict=True)
    )
    found = tuple(each for each in sizes if each.choices > 1 or each.told)
    names = [each.rule for each in found]
    if name := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"rules has {name} twice, and players know a rule by its name; make one a subclass")
    if (count := math.prod(factors(found))) > MAX_ACTIONS:
        parts = " x ".join(f"{each.choices} of {each.rule}" for each in choosing(found))
        raise ValueError(f"rules make {count:,} actions, 9 moves x {parts}; at most {MAX_ACTIONS:,} fit")
    if (count := num_told(found)) > MAX_TOLD:
        raise ValueError(f"rules tell each agent {count:,} numbers; at most {MAX_TOLD:,} fit")
    return found


def choosing(channels: Channels) -> list[Channel]:
    return [each for each in channels if each.choices > 1]


def factors(channels: Channels) -> tuple[int, ...]:
    """Return the number of moves, and then of each rule's choices."""
    return len(Action), *(each.choices for each in choosing(channels))


def num_told(channels: Channels) -> int:
    return sum(each.told for each in channels)


def rule_of(env: Env, channel: Channel) -> Rule | None:
    """Return the channel's rule. It is None for a player that learnt with a rule which this game lacks."""
    return next((rule for rule in env.rules if name_of(rule) == channel.rule), None)


# Actions


def parts_of(channels: Channels, actions: ArrayLike) -> list:
    """Split actions into the move and each rule's choice."""
    sizes = factors(channels)
    return [actions // math.prod(sizes[:at]) % size for at, size in enumerate(sizes)]  # type: ignore[operator]


def combined(channels: Channels, move: ArrayLike, choices: Mapping[str, ArrayLike]) -> Int[Array, "*batch"]:
    """Join moves and choices into actions. A traced part that is out of range gives -1, which is none."""
    names = ["move", *(each.rule for each in choosing(channels))]
    refuse_unknown(choices, names[1:], "rule with choices")
    parts, action, is_known = {**choices, "move": move}, jnp.int32(0), jnp.bool_(True)
    for name, size in zip(names[::-1], factors(channels)[::-1], strict=True):
        part = jnp.asarray(parts.get(name, 0))
        if not jnp.issubdtype(part.dtype, jnp.integer) and part.dtype != bool:
            raise TypeError(f"{name} must be integers, not {part.dtype}")
        fits = (part >= 0) & (part < size)
        if not is_traced(fits) and not fits.all():
            raise ValueError(f"{name} must be from 0 to {size - 1}, not {part[~fits][0]}")
        action, is_known = action * size + part.astype(jnp.int32), is_known & fits
    return jnp.where(is_known, action, -1)


def joint(parts: Sequence[Array], join: Callable[[Array, Array], Array] = jnp.add) -> Array:
    """Turn a table for each factor into one for all actions, by joining the entries of an action's parts."""

    def with_factor(table: Array, part: Array) -> Array:
        return jax.lax.collapse(join(part[..., None], table[..., None, :]), table.ndim - 1)

    return functools.reduce(with_factor, parts)


def from_heads(outputs: Float[Array, "*batch heads"], sizes: Sequence[int]) -> Float[Array, "*batch A"]:
    """Give each action the sum of its parts' outputs. Under a softmax, the parts are then independent."""
    return joint(jnp.split(outputs, np.cumsum(sizes[:-1]), axis=-1)) if len(sizes) > 1 else outputs


def choice_masks(env: Env, state: State) -> dict[str, Bool[Array, "N choices"]]:
    """Return what each agent may choose of each rule. Choice 0 is always allowed."""

    def of_channel(channel: Channel) -> Array:
        rule, shape = rule_of(env, channel), (env.num_agents, channel.choices)
        mask = jnp.zeros(shape, bool) if rule is None else jnp.asarray(rule.choice_mask(env, state))
        if mask.shape != shape or mask.dtype != bool:
            raise TypeError(
                f"{channel.rule}.choice_mask must give booleans of the shape {shape}, "
                f"not {mask.dtype} of {mask.shape}"
            )
        return mask & state.spawned[:, None] | (np.arange(channel.choices) == 0)

    return {each.rule: of_channel(each) for each in choosing(env.channels)}


def action_mask(env: Env, state: State) -> Bool[Array, "N A"]:
    return joint([moves.action_mask(env.game, state), *choice_masks(env, state).values()], jnp.logical_and)


def decides(env: Env, state: State) -> Bool[Array, "N"]:
    """Mark the agents whose next action counts: those that can act, and any other that has a choice."""
    has_choice = (mask[:, 1:].any(axis=1) for mask in choice_masks(env, state).values())
    return functools.reduce(jnp.logical_or, has_choice, state.can_act)


def read_actions(env: Env, state: State, actions: Int[Array, "N"]) -> tuple[Array, dict[str, Array], Array]:
    """Return the moves, each rule's choices, and who chose no action at all. A masked choice becomes 0."""
    is_known = (actions >= 0) & (actions < env.num_actions)
    move, *parts = parts_of(env.channels, jnp.where(is_known, actions, 0))
    choices = {
        name: jnp.where(mask[np.arange(env.num_agents), part], part, 0)
        for (name, mask), part in zip(choice_masks(env, state).items(), parts, strict=True)
    }
    return move, choices, decides(env, state) & ~is_known


# What agents are told


def told(env: Env, state: State) -> Float[Array, "N F"] | None:
    """Return all that the rules tell each agent, or None if they tell nothing."""

    def of_channel(channel: Channel) -> Array:
        if (rule := rule_of(env, channel)) is None:
            return jnp.zeros((env.num_agents, channel.told), jnp.float32)
        if (values := told_by(rule, env, state)).shape[1] != channel.told:
            raise ValueError(f"{channel.rule}.observe has changed its size; make the game again")
        return jnp.where(state.spawned[:, None], values, 0)

    parts = [of_channel(each) for each in env.channels if each.told]
    return jnp.concatenate(parts, axis=1) if parts else None


def told_by(rule: Rule, env: Env, state: State) -> Float[Array, "N F"]:
    values = jnp.asarray(rule.observe(env, state), jnp.float32)
    if values.ndim != 2 or len(values) != env.num_agents:
        raise TypeError(
            f"{name_of(rule)}.observe must give a row for each of {env.num_agents} agents, "
            f"not the shape {values.shape}"
        )
    return values


def observation(env: Env, state: State) -> PyTree:
    """Return the encoder's observation with what is told: at the end of a float vector, or under a key."""
    seen, extra = env.encoder.observe(env.game, state), told(env, state)
    if extra is None:
        return seen
    return jnp.concatenate([seen, extra], axis=1) if _is_vector(env) else _with_key(seen, extra)


def observation_spec(env: Env) -> PyTree:
    spec, size = env.encoder.spec(env.game), num_told(env.channels)
    if not size:
        return spec
    if not _is_vector(env):
        return _with_key(spec, Spec((size,), np.float32, -np.inf, np.inf))
    low, high = (
        np.pad(np.broadcast_to(end, spec.shape).astype(np.float32), (0, size), constant_values=beyond)
        for end, beyond in ((spec.low, -np.inf), (spec.high, np.inf))
    )
    return Spec((spec.size + size,), np.float32, low, high)


def flattened(env: Env, observations: PyTree) -> Float[Array, "*batch D"]:
    """Flatten what was seen as the encoder does, and put what was told after it."""
    if not (size := num_told(env.channels)):
        return env.encoder.flatten(env.game, observations)
    if _is_vector(env):
        seen, extra = observations[..., :-size], observations[..., -size:]
    else:
        seen, extra = dict(observations), observations[TOLD]
        del seen[TOLD]
        seen = seen if isinstance(env.encoder.spec(env.game), dict) else seen[SEEN]
    return jnp.concatenate([env.encoder.flatten(env.game, seen), extra], axis=-1)


def global_vector(env: Env, state: State) -> Float[Array, "G"]:
    """Return the global state as the input of a central critic, with all that any agent is told."""
    vector = env.encoder.global_features(env.game, env.encoder.global_state(env.game, state))
    return vector if (extra := told(env, state)) is None else jnp.concatenate([vector, extra.ravel()])


def _is_vector(env: Env) -> bool:
    spec = env.encoder.spec(env.game)
    return isinstance(spec, Spec) and len(spec.shape) == 1 and np.dtype(spec.dtype) == np.float32


def _with_key(seen: PyTree, extra: PyTree) -> dict:
    if isinstance(seen, dict) and TOLD in seen:
        raise ValueError(f"observation has a key {TOLD}, which is kept for what rules tell; rename it")
    return (seen if isinstance(seen, dict) else {SEEN: seen}) | {TOLD: extra}


def in_words(env: Env, agent: int, extra: Float[np.ndarray, "F"], mask: Bool[np.ndarray, "A"]) -> list[str]:
    """Return lines that say what one agent is told and may choose. They are made from those alone."""
    lines, stride = [], len(Action)
    parts = np.split(extra, np.cumsum([each.told for each in env.channels]))
    for channel, part in zip(env.channels, parts, strict=False):
        if rule := rule_of(env, channel):
            lines.append(rule.in_words(env, agent, part))
        if len(allowed := np.flatnonzero(mask[::stride][: channel.choices])) > 1:
            listed = ", ".join(map(str, allowed))
            lines.append(f"{channel.rule}: add {stride} times your choice to the action. Allowed: {listed}.")
        stride *= channel.choices
    return list(filter(None, lines))


# Players that were made with other rules


def as_known(env: Env, known: Channels) -> Env:
    """Return the game as it is to a player that knows just these channels.

    Other rules tell it nothing. A rule that the game lacks tells it zeros, and allows only choice 0.
    """
    for ours, theirs in ((one, other) for one in env.channels for other in known if one.rule == other.rule):
        if ours != theirs:
            raise ValueError(
                f"{ours.rule} has {ours.choices} choices here and tells {ours.told} numbers, "
                f"but the player was made for {theirs.choices} and {theirs.told}"
            )
    unknown = {each.rule for each in known} - {each.rule for each in env.channels}
    rules = tuple(rule for rule in env.rules if name_of(rule) not in unknown)
    return env if known == env.channels else dataclasses.replace(env, channels=known, rules=rules)


def actions_in_game(env: Env, known: Channels, actions: Array) -> Array:
    """Renumber such a player's actions for the game. It chooses 0 of the rules that it does not know."""
    if choosing(known) == choosing(env.channels):
        return actions
    table = _renumbering(known, env.channels)
    is_known = (actions >= 0) & (actions < len(table))
    return jnp.where(is_known, jnp.asarray(table)[actions], jnp.minimum(actions, -1))


def table_in_game(env: Env, known: Channels, table: Float[Array, "N A"], rest: float) -> Float[Array, "N B"]:
    """Renumber the columns of such a player's table. The actions that it cannot take get `rest`."""
    if choosing(known) == choosing(env.channels):
        return table
    columns = _renumbering(env.channels, known)
    is_possible = _renumbering(known, env.channels)[columns] == np.arange(env.num_actions)
    return jnp.where(is_possible, table[..., columns], rest)


def _renumbering(source: Channels, target: Channels) -> Int[np.ndarray, "A"]:
    """Map each action to the one with the same move, and the same choices of the rules that both have."""
    move, *parts = parts_of(source, np.arange(math.prod(factors(source)), dtype=np.int32))
    choices = {each.rule: part for each, part in zip(choosing(source), parts, strict=True)}
    strides = zip(choosing(target), np.cumprod(factors(target)).tolist(), strict=False)
    return move + sum(stride * choices.get(each.rule, 0) for each, stride in strides)
