"""Added rules: the base class, how a game runs them, and how they and their numbers are given.

A rule's `float` fields are set by names such as `Commons.rate`, or through the whole list `rules`.
"""

import copy
import dataclasses
import typing
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jaxstaghunt._core.dice import Dice
from jaxstaghunt._core.options import Check, Integer, ListOf, Real, complaint, hashable, plain, refuse_unknown
from jaxstaghunt._core.tuning import varying_like
from jaxstaghunt.game.edits import with_memory
from jaxstaghunt.game.state import Events, Round, State, as_memory

Env = Any  # `jaxstaghunt.Env`, whose module imports this one.
BADGES = b"\x00123456789abcdefghijklmnopqrstuvwxyz#"  # By choice. The last serves all from there on.


@typing.dataclass_transform(frozen_default=True)
class Rule:
    """The base class of added rules, which change the game. Pass them as `jsh.make(rules=[...])`.

    A subclass needs no decorator: it becomes a frozen dataclass and a pytree, whose `float` fields are swept.
    Override only the methods that you need. They change the state with `Env.edit`, and all but `check_game`
    and `in_words` must be pure and jittable.

    Attributes:
        bounds: A dict from the names of `float` fields to their least and greatest values.
        choices: The number of options among which each agent picks with each move, or a method that computes
            it from the environment. The default, 1, offers no choice.
        has_rounds: Whether the rule calls `Env.new_round`.
    """

    bounds: ClassVar[Mapping[str, tuple[float, float]]] = {}
    choices: Any = 1
    has_rounds: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        _register_pytree(dataclasses.dataclass(frozen=True)(cls))

    def check_game(self, env: Env) -> None:
        """Raise an error if the rule's settings do not fit the game. `jsh.make` calls this.

        Args:
            env: The environment.
        """

    def require(self, field: str, low: int, high: int, *, axes: int = 0) -> None:
        """Raise an error unless a field holds whole numbers in a range. Call this in `check_game`.

        Args:
            field: The field's name. It may hold None if that is its default.
            low: The least value allowed.
            high: The greatest value allowed.
            axes: How deeply the numbers are nested: 0 for one number, 1 for a list, 2 for a list of lists.
        """
        check: Check = Integer(low, high)
        for _ in range(axes):
            check = ListOf(check)
        name, value = f"{name_of(self)}.{field}", getattr(self, field)
        is_unset = value is None and getattr(type(self), field, 0) is None
        if not is_unset and repr(check(name, value)) != repr(_as_tuples(plain(value))):  # As with 2.0.
            raise TypeError(complaint(name, "written in plain whole numbers", value))

    def after_reset(self, key: PRNGKeyArray, env: Env, state: State) -> State:
        """Change an episode's first state, before anyone observes it.

        Args:
            key: A JAX random key.
            env: The environment.
            state: The state as the reset and any earlier rules left it.

        Returns:
            The state from which the episode starts.
        """
        return state

    def after_turn(self, key: PRNGKeyArray, env: Env, state: State, events: Events) -> State:
        """Change the state after the agents have acted, before anyone observes it.

        Args:
            key: A JAX random key.
            env: The environment.
            state: The state as the agents and any earlier rules left it.
            events: What the agents did in this turn.

        Returns:
            The state with which the turn ends.
        """
        return state

    def initial_memory(self, env: Env, state: State) -> PyTree:
        """Create the memory that the rule keeps in the state during an episode.

        Args:
            env: The environment.
            state: The episode's first state.

        Returns:
            Any pytree of numeric arrays. By default the rule has no memory.
        """
        return None

    def recall(self, state: State) -> PyTree:
        """Read the rule's memory.

        Args:
            state: One state of the game.

        Returns:
            The memory, in the form that `initial_memory` gave it.
        """
        return state.memory[name_of(self)]

    def remember(self, state: State, memory: PyTree) -> State:
        """Write the rule's memory.

        Args:
            state: The state to start from.
            memory: The new memory, with the same shapes as the old.

        Returns:
            The state with that memory.
        """
        return with_memory(state, {name_of(self): memory})

    def chosen(self, state: State) -> Int[Array, "N"]:
        """Read what each agent chose of this rule's `choices` in the latest turn.

        Args:
            state: One state of the game.

        Returns:
            Integers `[N]`. They are 0 after a reset, and where a choice was masked.
        """
        if name_of(self) not in state.choices:
            raise ValueError(f"the state has no choices of {name_of(self)}, whose choices must be 2 or more")
        return state.choices[name_of(self)]

    def choice_mask(self, env: Env, state: State) -> Bool[Array, "N choices"]:
        """Say what each agent may choose in the next turn. By default, one that can act may choose anything.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            Booleans `[N, choices]`. Choice 0 is allowed whatever they say.
        """
        return jnp.repeat(state.can_act[:, None], num_choices(self, env), axis=1)

    def observe(self, env: Env, state: State) -> Float[Array, "N F"]:
        """Compute the numbers that are added to each agent's observation. By default there are none.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            Floats `[N, F]`. Let 0 mean that there is nothing to tell.
        """
        return jnp.zeros((env.num_agents, 0), jnp.float32)

    def in_words(self, env: Env, agent: int, told: Float[np.ndarray, "F"]) -> str:
        """Describe what one agent is told, for a person or a language model. This is not compiled.

        Args:
            env: The environment.
            agent: The agent's id.
            told: Its row of `observe`, as a NumPy array.

        Returns:
            The text. By default it lists the numbers.
        """
        return f"{name_of(self)} tells you: {', '.join(f'{each:.3g}' for each in told)}." if len(told) else ""

    def turn_metrics(self, env: Env, state: State, events: Events) -> Mapping[str, Array]:
        """Measure a turn. `analysis.evaluate` sums each measure over the episode, and reports its mean.

        Args:
            env: The environment.
            state: The state after the turn.
            events: What the agents did in the turn.

        Returns:
            A dict from names to one number, or to one for each agent. By default it is empty.
        """
        return {}

    def badges(self, env: Env, state: State) -> Int[Array, "N"] | None:
        """Choose a character that pictures draw on each agent. By default it shows the agent's choice.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            ASCII codes `[N]`, with 0 for no character, or None if the rule draws nothing.
        """
        if name_of(self) not in state.choices:
            return None
        return jnp.asarray(list(BADGES))[jnp.minimum(self.chosen(state), len(BADGES) - 1)]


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


def overrides(rule: Rule, method: str) -> bool:
    return getattr(type(rule), method) is not getattr(Rule, method)


def has_memory(rule: Rule) -> bool:
    return overrides(rule, "initial_memory")


def num_choices(rule: Rule, env: Env) -> int:
    count = rule.choices(env) if callable(rule.choices) else rule.choices
    return Integer(1, 2**31 - 1)(f"{name_of(rule)}.choices", count)


def has_rounds(env: Env) -> bool:
    return any(rule.has_rounds for rule in env.rules)


def with_blank_choices(env: Env, state: State) -> State:
    """Give a state the choices and the round that its game's rules need, as they are after a reset."""
    zeros = jnp.zeros_like(state.last_action)
    choices = {name_of(rule): zeros for rule in env.rules if num_choices(rule, env) > 1}
    first = Round(jnp.int32(0), jnp.int32(0), zeros.astype(bool)) if has_rounds(env) else None
    return state.replace(choices=choices, current_round=first)


def with_first_memories(env: Env, state: State) -> State:
    memories = {name_of(rule): rule.initial_memory(env, state) for rule in env.rules if has_memory(rule)}
    return state.replace(memory={name: as_memory(name, memory) for name, memory in memories.items()})


def refuse_other_rules(env: Env, state: State) -> None:
    remembering = {name_of(rule) for rule in env.rules if has_memory(rule)}
    choosing = {name_of(rule) for rule in env.rules if num_choices(rule, env) > 1}
    wanted = remembering, choosing, has_rounds(env)
    if (state.memory.keys(), state.choices.keys(), state.current_round is not None) != wanted:
        raise ValueError("the state is of a game with other rules; convert it with to_dict")


def after_reset(env: Env, dice: Dice, state: State) -> State:
    """Give the rules their first memories, and let each change the first state in turn."""
    state = varying_like(with_first_memories(env, with_blank_choices(env, state)), state.turn)
    for rule, key in _with_keys(env.rules, dice, "after_reset"):
        state = _checked_result(rule, "after_reset", state, rule.after_reset(key, env, state))
    return state


def after_turn(env: Env, dice: Dice, state: State, events: Events) -> State:
    """Let each rule change the state in turn."""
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
    rule = copy.copy(rule)
    for field in vars(rule).keys() - swept:
        object.__setattr__(rule, field, hashable(f"{name}.{field}", _as_tuples(getattr(rule, field))))
    numbers = {at: Real(*rule.bounds.get(at, ()))(f"{name}.{at}", getattr(rule, at)) for at in swept}
    return _with_numbers(rule, {at: jnp.asarray(number, jnp.float32) for at, number in numbers.items()})


def _as_tuples(value: object) -> object:
    """Turn lists into tuples, since a static field must hash, and JSON has only lists."""
    return tuple(map(_as_tuples, value)) if type(value) in (list, tuple) else value  # type: ignore[call-overload]
