"""The flags that commands share, made from the library's own declarations of options.

So a flag, a config file and a keyword accept the same things, and refuse them in the same words.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxstaghunt._core.options import (
    SEED,
    Boolean,
    ListOf,
    option,
    options_of,
    plain,
    subset,
    text,
)
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES
from jaxstaghunt.cli.arguments import Flags
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODERS, OWNERS
from jaxstaghunt.registry import DEFAULT_ID, REGISTRY
from jaxstaghunt.runs.plugins import OBSERVATION
from jaxstaghunt.runs.user_code import SHIPPED_RULES


def _encoder_flag(name: str) -> dataclasses.Field:
    """Encoders may share an option's name, each with its own default."""
    fields = {owner: options_of(ENCODERS[owner])[name] for owner in OWNERS[name]}
    defaults = ", ".join(f"{owner}: {plain(field.default)}" for owner, field in fields.items())
    first = fields[OWNERS[name][0]].metadata
    return option(None, first["check"], f"{first['help']} ({defaults})")


COMMON: Flags = {
    "env": option(DEFAULT_ID, text, f"one of {', '.join(REGISTRY)}"),
    "config": option(None, text, "YAML or JSON file of these flags; a flag beats the file"),
    "plugin": option(None, text, "a .py file or a module with your own objects; may be repeated"),
    "seed": option(0, SEED, "seed of all randomness"),
    "json": option(False, Boolean(), "print one JSON object on standard output"),
}
ANALYSIS: Flags = {
    **COMMON,
    "out": option(None, text, "also write to this new file: a table in .csv, or the report in .json"),
    "episodes": option(DEFAULT_EPISODES, EPISODES, "episodes to play for each figure"),
}
GROUPS: Flags = {
    "groups": option(None, ListOf(text), "a label for each agent, to compare groups by (default: the kinds)")
}
ENVIRONMENT: Flags = {
    **options_of(Game),
    "observation": option("onehot", OBSERVATION, "what agents see"),
    "rules": option(
        None,
        ListOf(text),
        f"added rules, as in 'Commons(rate=0.1)': {', '.join(SHIPPED_RULES)}, or a plugin's",
    ),
    **{name: _encoder_flag(name) for name in OWNERS},
}


def sampling(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that every function of `analysis` takes."""
    return subset(settings, ("seed", "episodes"))


def measuring(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that `evaluate` and `probe` take."""
    return sampling(settings) | subset(settings, GROUPS)
