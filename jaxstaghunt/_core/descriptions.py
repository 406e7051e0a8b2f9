"""Options in words, from their declarations: for `help()` and for the manual's tables."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxstaghunt._core import options

Fields = Mapping[str, dataclasses.Field]

LISTING = (
    "Each option below has its default and its range, which includes both ends. Changing a swept option\n"
    "causes no new compilation."
)
"""It stands between a function's own docstring and its options."""


def list_options(function: Callable, *sections: str) -> None:
    """Append sections of options to a function's docstring, where `help` shows them."""
    function.__doc__ = "\n\n".join([inspect.getdoc(function) or "", LISTING, *sections])


def section(title: str, fields: Fields) -> str:
    """Write each option's name, default and range on one line, and its meaning on the next."""
    lines = [f"{title}:"]
    for name, field in fields.items():
        default = f", by default {unset}" if (unset := field.metadata["unset"]) else f"={code(field.default)}"
        limits = allowed(field.metadata["check"]) + "; swept" * options.is_swept(field)
        lines += [f"    {name}{default}  ({limits})", f"        {field.metadata['help']}"]
    return "\n".join(lines)


def code(value: Any) -> str:
    """Write a plain value as Python code."""
    value = options.plain(value)
    return json.dumps(value) if isinstance(value, str | list) else str(value)


def allowed(check: options.Check, word: Callable[[Any], str] = code) -> str:
    """Say what a check accepts. `word` writes each of its choices."""
    match check:
        case options.Integer():
            return f"integer, {_bound(check.low)} to {_bound(check.high)}"
        case options.Real():
            return f"{_bound(check.low)} to {_bound(check.high)}"
        case options.Boolean():
            return "boolean"
        case options.ChoiceOrOwn():
            return ", ".join([*map(word, check.choices), "or " * bool(check.choices) + check.noun])
        case options.Choice():
            return ", ".join(map(word, check.choices))
        case options.ListOf():
            return f"list of: {allowed(check.item, word)}"
        case options.OneOrEach():
            return f"{allowed(check.item, word)}, or a list with one for each agent"
        case options.OrNone():
            return f"{allowed(check.check, word)}, or {word(None)}"
    return vars(check)["accepts"]


def _bound(number: float) -> str:
    if number and not 1e-4 < abs(number) < 1e9:
        return np.format_float_scientific(number, trim="-", exp_digits=1).replace("+", "")
    return f"{number:,.10g}"
