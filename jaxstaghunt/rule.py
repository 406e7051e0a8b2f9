"""A rule of the user's own, and how a game's rules take their turns."""

import dataclasses
import typing
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import jax
from jaxtyping import PRNGKeyArray

from jaxstaghunt._core.dice import Dice
from jaxstaghunt._core.tuning import varying_like
from jaxstaghunt.game.edits import with_memory
from jaxstaghunt.game.state import Events, State, as_memory


@typing.dataclass_transform(frozen_default=True)
class Rule:
    """A change to the world. A subclass is a frozen dataclass and a pytree, whose `float` fields are swept.

    Its methods are pure and jittable, and all are optional. They change the state with `env.edit`.
    """

    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The least and the greatest value of any of its `float` fields."""

    def __init_subclass__(cls) -> None:
        _register(dataclasses.dataclass(frozen=True)(cls))

    def after_reset(self, key: PRNGKeyArray, env: Any, state: State) -> State:
        """The first state of an episode, before anyone observes it."""
        return state

    def after_turn(self, key: PRNGKeyArray, env: Any, state: State, events: Events) -> State:
        """The state after the agents and any earlier rules have acted, before anyone observes it."""
        return state

    def initial_memory(self, env: Any, state: State) -> Any:
        """What it knows as an episode starts: any pytree of numeric arrays."""
        return None

    def recall(self, state: State) -> Any:
        """Its memory."""
        return state.memory[name_of(self)]

    def remember(self, state: State, memory: Any) -> State:
        """The state with another memory of the same shapes."""
        return with_memory(state, {name_of(self): memory})


Rules = tuple[Rule, ...]


def name_of(rule: Rule) -> str:
    return type(rule).__name__


def swept_fields(rule: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(rule) if field.type in (float, "float")]


def _register(kind: Any) -> None:
    """Not with `register_dataclass`: JAX 0.10 ignores the class as it compares those trees' structures.

    `jit` would then, now and again, run the program of another rule with fields like this one's.
    """
    swept = swept_fields(kind)
    static = [field.name for field in dataclasses.fields(kind) if field.name not in swept]

    def flatten(rule: Rule) -> tuple[list, tuple]:
        numbers = [(jax.tree_util.GetAttrKey(name), getattr(rule, name)) for name in swept]
        return numbers, tuple(getattr(rule, name) for name in static)

    def unflatten(settings: tuple, numbers: Iterable) -> Rule:
        return kind(**dict(zip([*static, *swept], [*settings, *numbers], strict=True)))

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)


def has_memory(rule: Rule) -> bool:
    return type(rule).initial_memory is not Rule.initial_memory


def with_first_memories(env: Any, state: State) -> State:
    memories = {name_of(rule): rule.initial_memory(env, state) for rule in env.rules if has_memory(rule)}
    return state.replace(memory={name: as_memory(name, memory) for name, memory in memories.items()})


def after_reset(env: Any, dice: Dice, state: State) -> State:
    state = varying_like(with_first_memories(env, state), state.turn)
    for rule, key in _with_keys(env.rules, dice, "after_reset"):
        state = _checked(rule, "after_reset", state, rule.after_reset(key, env, state))
    return state


def after_turn(env: Any, dice: Dice, state: State, events: Events) -> State:
    if state.memory.keys() != {name_of(rule) for rule in env.rules if has_memory(rule)}:
        raise ValueError("the state is of a game with other rules; convert it with to_dict")
    for rule, key in _with_keys(env.rules, dice, "after_turn"):
        state = _checked(rule, "after_turn", state, rule.after_turn(key, env, state, events))
    return state


def _with_keys(rules: Rules, dice: Dice, method: str) -> Iterator[tuple[Rule, PRNGKeyArray]]:
    """A key follows the rule's name and not its place, so that another rule does not change it."""
    names = list(map(name_of, rules))
    for place, (rule, name) in enumerate(zip(rules, names, strict=True)):
        yield rule, dice.key(zlib.crc32(f"{name} {names[:place].count(name)} {method}".encode()))


def _checked(rule: Rule, method: str, before: State, after: Any) -> State:
    def layout(state: Any) -> Any:
        return jax.tree.structure(state), [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)]

    if not isinstance(after, State):
        raise TypeError(f"{name_of(rule)}.{method} must return the state, not {type(after).__name__}")
    if layout(after) != layout(before):
        raise TypeError(f"{name_of(rule)}.{method} has changed the state's shapes or dtypes; use env.edit")
    return varying_like(after, before.turn)
