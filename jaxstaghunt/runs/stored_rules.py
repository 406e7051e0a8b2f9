"""A game's rules in a run's record, and the way back."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxstaghunt import rules
from jaxstaghunt._core.options import plain, refuse_unknown
from jaxstaghunt.rule import Rule, locate_field, name_of, read_rules
from jaxstaghunt.runs import objects
from jaxstaghunt.runs.descriptions import Description, is_own, short_name

SHIPPED = {name: getattr(rules, name) for name in vars(rules)["__all__"]}


def described_rule(rule: Any) -> Description:
    """A shipped rule never changes, so its name and its fields say all."""
    (rule,) = read_rules([rule])
    if SHIPPED.get(name_of(rule)) is not type(rule):
        return objects.describe(rule)
    settings = {field.name: plain(getattr(rule, field.name)) for field in dataclasses.fields(rule)}
    return {"custom": f"{rules.__name__}.{name_of(rule)}", "settings": settings, "code": None}


def shipped_rule(stored: Any) -> Rule | None:
    """None for one of the user's."""
    if not is_own(stored) or not isinstance(stored.get("settings"), dict):
        raise ValueError(f"{stored!r} is not the record of a rule")
    if not str(stored["custom"]).startswith(f"{rules.__name__}."):
        return None
    refuse_unknown([short_name(stored)], SHIPPED, "rule")
    return SHIPPED[short_name(stored)](**stored["settings"])


def setting(settings: Mapping[str, Any], name: str) -> Any:
    """One of a record's flat settings, or a number of one of its rules, such as `Commons.rate`."""
    if "." not in name:
        return settings.get(name)
    place, field = locate_field(name, [(short_name(each), each["settings"]) for each in settings["rules"]])
    return settings["rules"][place]["settings"][field]
