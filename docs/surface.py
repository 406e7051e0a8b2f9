"""The public surface, read from the code: what `api.md` lists, and what a test holds us to."""

import dataclasses
import enum
import importlib
import inspect
import itertools
import operator
from typing import Any

import jaxstaghunt as jsh
from jaxstaghunt import custom
from jaxstaghunt._core.options import options_of
from jaxstaghunt.cli import COMMANDS, flags
from jaxstaghunt.cli.flags import POSITIONAL, spelled
from jaxstaghunt.cli.training import SETTINGS
from jaxstaghunt.game.roster import RosterEntry
from jaxstaghunt.runs.loading import NAMES

MODULES = (
    "jaxstaghunt", "jaxstaghunt.policies", "jaxstaghunt.rules", "jaxstaghunt.mappo", "jaxstaghunt.iqn",
    "jaxstaghunt.custom", "jaxstaghunt.analysis",
    "jaxstaghunt.analysis.plots", "jaxstaghunt.render", "jaxstaghunt.adapters.pettingzoo",
    "jaxstaghunt.adapters.gymnasium", "jaxstaghunt.adapters.jaxmarl",
)  # fmt: skip
PRIVATE = {
    "State": {
        "words",
        "cell",
        "attackers",
        "frozen_for",
        "shape",
        "capacity",
        "replace",
        "choices",
        "current_round",
    },
    "Env": {"versions", "channels"},
    "Run": {"record", "folder"},
}
# Public members that no class's own listing shows: how to get their owner, and their names.
MEMBERS = {
    "jaxstaghunt.Encoder": (lambda: jsh.Encoder, ["shows_turn"]),
    "jaxstaghunt.Rule": (lambda: jsh.Rule, ["choices", "has_rounds"]),
    "jaxstaghunt.Env.encoder, with tokens": (
        lambda: jsh.make(observation="tokens").encoder,
        ["num_dropped", "num_sufficient"],
    ),
    "jaxstaghunt.custom.Learner": (
        lambda: custom.Learner,
        ["prepared_inputs", "sees_global_state", "bootstraps", "uses_every_device"],
    ),
    "jaxstaghunt.Env.game": (lambda: jsh.make().game, ["values", "agent_config.kind_ids"]),
}


def public_objects() -> dict[str, dict[str, Any]]:
    """Each public module's functions and classes, by name."""
    return {
        module.__name__: {
            name: thing for name in module.__all__ if not inspect.ismodule(thing := getattr(module, name))
        }
        for module in map(importlib.import_module, MODULES)
    }


def surface() -> dict[str, list[str]]:
    """Each public name with its arguments or members, each command with its flags, and the vocabularies."""
    names = {
        f"{module}.{name}": _parts(thing)
        for module, things in public_objects().items()
        for name, thing in things.items()
    }
    for name, (owner, members) in MEMBERS.items():
        found = zip(members, (operator.attrgetter(member)(owner()) for member in members), strict=True)
        names[name] = [*names.get(name, []), *itertools.starmap(_shown, found)]
    for name, command in COMMANDS.items():
        groups = {"GAME": flags.ENVIRONMENT, "TRAINING": SETTINGS}
        shared = [group for group, options in groups.items() if set(options) <= set(command.flags)]
        own = [flag for flag in command.flags if not any(flag in groups[group] for group in shared)]
        names[f"jaxstaghunt {name}"] = [
            flag.upper() if flag in POSITIONAL else spelled(flag) for flag in own
        ] + shared
    return names | {
        "GAME": list(flags.ENVIRONMENT),
        "TRAINING": list(SETTINGS),
        "roster keys": list(options_of(RosterEntry)),
        "ids": [id for id in jsh.registered_ids() if id.startswith("StagHunt-")],
        "players": list(NAMES),
    }


def fields_of(kind: Any) -> list[str]:
    """The fields of a dataclass or a named tuple, private ones included."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return list(getattr(kind, "_fields", ()))


def members_of(kind: type) -> dict[str, Any]:
    """The public methods and properties that a class defines itself, with any `__init__` written by hand."""
    fields = fields_of(kind)
    hidden = {*fields, *PRIVATE.get(kind.__name__, ())}
    if fields or kind.__name__ == "Policy":
        hidden.add("__init__")
    if kind is not jsh.Env:  # Elsewhere it is only flax's.
        hidden.add("replace")
    return {
        name: member
        for name, member in vars(kind).items()
        if name not in hidden
        and (name == "__init__" or not name.startswith("_"))
        and (callable(member) or isinstance(member, property))
    }


def _parts(thing: Any) -> list[str]:
    if isinstance(thing, enum.EnumType):
        return list(thing.__members__)
    if not inspect.isclass(thing):
        return _arguments(thing)
    fields = [name for name in fields_of(thing) if name not in PRIVATE.get(thing.__name__, ())]
    return fields + [
        f"{name}({', '.join(_arguments(member)[1:])})" if callable(member) else name
        for name, member in members_of(thing).items()
    ]


def _shown(name: str, member: Any) -> str:
    return f"{name}({', '.join(_arguments(member))})" if callable(member) else name


def _arguments(function: Any) -> list[str]:
    """Names in order. Those after `*` are keywords only."""
    names: list[str] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in names:
            names.append("*")
        names.append(f"**{name}" if parameter.kind is parameter.VAR_KEYWORD else name)
    return names
