"""The keyword `rules`, and the names such as `Commons.rate` by which a rule's numbers are set."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt._core.options import Real, complaint, hashable, plain, refuse_unknown
from jaxstaghunt.rule import Rule, Rules, has_memory, name_of, swept_fields


def is_of_rules(name: Any) -> bool:
    return name == "rules" or "." in str(name)


def read_rules(rules: Any) -> Rules:
    """Checked, and with their numbers as arrays, so that `1` and `1.0` share one trace."""
    if not isinstance(rules, list | tuple | None):
        raise TypeError(complaint("rules", "a list of jsh.Rule objects", rules))
    checked = tuple(_read_rule(f"rules[{place}]", rule) for place, rule in enumerate(rules or ()))
    remembering = [name_of(rule) for rule in checked if has_memory(rule)]
    for name in (name for name in remembering if remembering.count(name) > 1):
        raise ValueError(f"rules has {name} twice, and both would have one memory; make one a subclass")
    return checked


def changed_rules(rules: Rules, changes: Mapping[str, Any]) -> Rules:
    """With other numbers. In place of a rule, the list `rules` may hold a dict of its numbers."""
    if "rules" in changes:
        given = changes["rules"]
        if isinstance(given, list | tuple) and len(given) == len(rules):
            given = [
                _with(old, new) if isinstance(new, Mapping) else new
                for old, new in zip(rules, given, strict=True)
            ]
        given = read_rules(given)
        if len(set(map(jax.tree.structure, (rules, given)))) > 1:
            raise ValueError("rules may change only in their float fields here; pass other rules to make")
        rules = given
    for name in sorted(changes.keys() - {"rules"}):
        place, field = locate(name, _fields_by_name(rules))
        rules = (*rules[:place], _with(rules[place], {field: changes[name]}), *rules[place + 1 :])
    return read_rules(rules)


def value_in(rules: Rules, name: str) -> Any:
    if name == "rules":
        return rules
    place, field = locate(name, _fields_by_name(rules))
    return getattr(rules[place], field)


def numbers_of(rules: Rules) -> list[dict[str, float]]:
    return [{name: plain(getattr(rule, name)) for name in swept_fields(rule)} for rule in rules]


def locate(name: str, rules: Sequence[tuple[str, Iterable[str]]]) -> tuple[int, str]:
    """The place of the rule and the field that a name stands for, in any letter case."""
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


def _with(rule: Any, numbers: Mapping[str, Any]) -> Rule:
    refuse_unknown(numbers, swept_fields(rule), f"float field of {name_of(rule)}")
    return dataclasses.replace(rule, **numbers)


def _read_rule(where: str, rule: Any) -> Rule:
    if not isinstance(rule, Rule) or type(rule) is Rule:
        raise TypeError(
            complaint(where, "an object of a subclass of jsh.Rule, such as jsh.rules.Commons()", rule)
        )
    name, swept = name_of(rule), swept_fields(rule)
    refuse_unknown(rule.bounds, swept, f"float field in the bounds of {name}")
    for field in vars(rule).keys() - swept:
        hashable(f"{name}.{field}", getattr(rule, field))
    numbers = {at: Real(*rule.bounds.get(at, ()))(f"{name}.{at}", getattr(rule, at)) for at in swept}
    return _with(rule, {at: jnp.asarray(number, jnp.float32) for at, number in numbers.items()})
