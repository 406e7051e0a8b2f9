"""Added rules: the base class, how a game runs them, and how they and their numbers are given.

A rule's `float` fields are set by names such as `Commons.rate`, or through the whole list `rules`.
"""

import dataclasses
import typing
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray, PyTree

from jaxstaghunt._core.dice import Dice
from jaxstaghunt._core.options import Real, complaint, hashable, plain, refuse_unknown
from jaxstaghunt._core.tuning import varying_like
from jaxstaghunt.game.edits import with_memory
from jaxstaghunt.game.state import Events, State, as_memory

Env = Any  # `jaxstaghunt.Env`, whose module imports this one.


@typing.dataclass_transform(frozen_default=True)
class Rule:
    """A change to the world. A subclass is a frozen dataclass and a pytree, whose `float` fields are swept.

    Its methods are pure and jittable, and all are optional. They change the state with `env.edit`.
    """

    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    """The least and the greatest value of any of its `float` fields."""

    def __init_subclass__(cls) -> None:
        _register_pytree(dataclasses.dataclass(frozen=True)(cls))

    def after_reset(self, key: PRNGKeyArray, env: Env, state: State) -> State:
        """The first state of an episode, before anyone observes it."""
        return state

    def after_turn(self, key: PRNGKeyArray, env: Env, state: State, events: Events) -> State:
        """The state after the agents and any earlier rules have acted, before anyone observes it."""
        return state

    def initial_memory(self, env: Env, state: State) -> PyTree:
        """What the rule knows as an episode starts: any pytree of numeric arrays."""
        return None

    def recall(self, state: State) -> PyTree:
        """The rule's memory in this state."""
        return state.memory[name_of(self)]

    def remember(self, state: State, memory: PyTree) -> State:
        """The state with another memory for this rule, of the same shapes."""
        return with_memory(state, {name_of(self): memory})


Rules = tuple[Rule, ...]


def name_of(rule: Rule) -> str:
    return type(rule).__name__


def swept_fields(rule: Any) -> list[str]:
    """The names of a rule's `float` fields, which are its leaves."""
    return [field.name for field in dataclasses.fields(rule) if field.type in (float, "float")]


def _register_pytree(kind: Any) -> None:
    """Register a rule's class by hand, since JAX 0.10 ignores the class as it compares dataclass trees.

    With `register_dataclass`, `jit` would now and again run the program of another rule with like fields.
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


def with_first_memories(env: Env, state: State) -> State:
    memories = {name_of(rule): rule.initial_memory(env, state) for rule in env.rules if has_memory(rule)}
    return state.replace(memory={name: as_memory(name, memory) for name, memory in memories.items()})


def after_reset(env: Env, dice: Dice, state: State) -> State:
    """Give the rules their first memories, and let each change the first state in turn."""
    state = varying_like(with_first_memories(env, state), state.turn)
    for rule, key in _with_keys(env.rules, dice, "after_reset"):
        state = _checked_result(rule, "after_reset", state, rule.after_reset(key, env, state))
    return state


def after_turn(env: Env, dice: Dice, state: State, events: Events) -> State:
    """Let each rule change the state in turn."""
    if state.memory.keys() != {name_of(rule) for rule in env.rules if has_memory(rule)}:
        raise ValueError("the state is of a game with other rules; convert it with to_dict")
    for rule, key in _with_keys(env.rules, dice, "after_turn"):
        state = _checked_result(rule, "after_turn", state, rule.after_turn(key, env, state, events))
    return state


def _with_keys(rules: Rules, dice: Dice, method: str) -> Iterator[tuple[Rule, PRNGKeyArray]]:
    """Pair each rule with a key that follows its name and not its place, so other rules do not change it."""
    names = list(map(name_of, rules))
    for place, (rule, name) in enumerate(zip(rules, names, strict=True)):
        yield rule, dice.key(zlib.crc32(f"{name} {names[:place].count(name)} {method}".encode()))


def _checked_result(rule: Rule, method: str, before: State, after: object) -> State:
    def layout(state: State) -> tuple:
        return jax.tree.structure(state), [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)]

    if not isinstance(after, State):
        raise TypeError(f"{name_of(rule)}.{method} must return the state, not {type(after).__name__}")
    if layout(after) != layout(before):
        raise TypeError(f"{name_of(rule)}.{method} has changed the state's shapes or dtypes; use env.edit")
    return varying_like(after, before.turn)


def is_rule_setting(name: object) -> bool:
    """Whether a keyword is `rules`, or names a rule's field as `Commons.rate` does."""
    return name == "rules" or "." in str(name)


def read_rules(rules: object) -> Rules:
    """Check the keyword `rules`. Its numbers become arrays, so that `1` and `1.0` share one trace."""
    if not isinstance(rules, list | tuple | None):
        raise TypeError(complaint("rules", "a list of jsh.Rule objects", rules))
    checked = tuple(_read_rule(f"rules[{place}]", rule) for place, rule in enumerate(rules or ()))
    remembering = [name_of(rule) for rule in checked if has_memory(rule)]
    if name := next((name for name in remembering if remembering.count(name) > 1), None):
        raise ValueError(f"rules has {name} twice, and both would have one memory; make one a subclass")
    return checked


def changed_rules(rules: Rules, changes: Mapping[str, Any]) -> Rules:
    """Apply rule settings. In place of a rule, the list `rules` may hold a dict of its numbers."""
    if "rules" in changes:
        given = changes["rules"]
        if isinstance(given, list | tuple) and len(given) == len(rules):
            given = [
                _with_numbers(old, new) if isinstance(new, Mapping) else new
                for old, new in zip(rules, given, strict=True)
            ]
        given = read_rules(given)
        if len(set(map(jax.tree.structure, (rules, given)))) > 1:
            raise ValueError("rules may change only in their float fields here; pass other rules to make")
        rules = given
    for name in sorted(changes.keys() - {"rules"}):
        place, field = locate_field(name, _fields_by_name(rules))
        rules = (*rules[:place], _with_numbers(rules[place], {field: changes[name]}), *rules[place + 1 :])
    return read_rules(rules)


def rule_setting(rules: Rules, name: str) -> Any:
    """The present value of the setting `name`."""
    if name == "rules":
        return rules
    place, field = locate_field(name, _fields_by_name(rules))
    return getattr(rules[place], field)


def swept_values(rules: Rules) -> list[dict[str, float]]:
    """Each rule's `float` fields as plain values."""
    return [{name: plain(getattr(rule, name)) for name in swept_fields(rule)} for rule in rules]


def locate_field(name: str, rules: Sequence[tuple[str, Iterable[str]]]) -> tuple[int, str]:
    """Find the rule's index and the field that a name such as `Commons.rate` means, in any letter case."""
    known = [
        (f"{rule}.{field}", place, field) for place, (rule, fields) in enumerate(rules) for field in fields
    ]
    found = [(place, field) for each, place, field in known if each.lower() == name.lower()]
    if not known:
        raise ValueError(f"{name} would be a float field of a rule, but the game has no rule with one")
    if not found:
        refuse_unknown([name], [each for each, *_ in known], "float field of a rule")
    if len(found) > 1:
        raise ValueError(f"{name} is a field of several rules; give the whole list as rules")
    return found[0]


def _fields_by_name(rules: Rules) -> list[tuple[str, list[str]]]:
    return [(name_of(rule), swept_fields(rule)) for rule in rules]


def _with_numbers(rule: Any, numbers: Mapping[str, Any]) -> Rule:
    refuse_unknown(numbers, swept_fields(rule), f"float field of {name_of(rule)}")
    return dataclasses.replace(rule, **numbers)


def _read_rule(where: str, rule: object) -> Rule:
    if not isinstance(rule, Rule) or type(rule) is Rule:
        raise TypeError(
            complaint(where, "an object of a subclass of jsh.Rule, such as jsh.rules.Commons()", rule)
        )
    name, swept = name_of(rule), swept_fields(rule)
    refuse_unknown(rule.bounds, swept, f"float field in the bounds of {name}")
    for field in vars(rule).keys() - swept:
        hashable(f"{name}.{field}", getattr(rule, field))
    numbers = {at: Real(*rule.bounds.get(at, ()))(f"{name}.{at}", getattr(rule, at)) for at in swept}
    return _with_numbers(rule, {at: jnp.asarray(number, jnp.float32) for at, number in numbers.items()})
