"""What a command is, and the flags that commands share, which are made from the library's own options.

So a flag, a config file and a keyword accept the same things, and refuse them in the same words.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jaxstaghunt._core.options import SEED, Boolean, ListOf, mapping, option, options_of, plain, text
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODERS, OWNERS
from jaxstaghunt.registry import DEFAULT_ID, REGISTRY
from jaxstaghunt.runs.plugins import OBSERVATION
from jaxstaghunt.runs.user_code import SHIPPED_RULES

Flags = Mapping[str, dataclasses.Field]
Settings = Mapping[str, Any]
"""The values that a command was given, under the library's names. What was not given is not there."""

POSITIONAL = ("players", "sources", "folders")
SAMPLING = ("seed", "episodes")  # The keywords that every function of `analysis` takes.


class Command(NamedTuple):
    name: str
    summary: str
    flags: Flags
    run: Callable[[Settings], None]


def command(*groups: Flags) -> Callable[[Callable[[Settings], None]], Command]:
    """Make a function a command with these flags. A later group overrides an earlier one."""
    flags = {name: field for group in groups for name, field in group.items()}
    return lambda run: Command(run.__name__, run.__doc__ or "", flags, run)


def spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


def variations(name: str, value: object) -> Mapping:
    """Check the option `vary`, whose flag takes words such as `stag_reward=[6,100]`."""
    return mapping(name, value)


def _encoder_flag(name: str) -> dataclasses.Field:
    """Return one flag for an option that encoders may share, each with its own default."""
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
LONG_TABLE: Flags = {
    "per_episode": option(None, text, "also write a row for each episode and agent to this new CSV file")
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
