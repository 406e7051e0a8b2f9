"""Gymnasium's keywords: from words to partners, and back to the words that a data set stores as JSON."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from gymnasium.envs.registration import EnvSpec

from jaxstaghunt._core.options import Integer, Word, plain
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.env import Env
from jaxstaghunt.policies import seated
from jaxstaghunt.runs.folder import RunFolder, holds_runs
from jaxstaghunt.runs.players import pool
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.user_code import SHIPPED_RULES, describe_rule, short_name
from jaxstaghunt.training.setup import SELF, as_list, is_self, policy_of

USUAL_PARTNER: Policy = PLAYERS["reciprocator"]


def partners_of(env: Env, given: Any, seat: int, plugins: Plugins) -> Policy:
    """Return who plays the seats other than `seat`, from a player, a pool, or a dict of either by seat."""

    def read(entry: Any) -> list[Policy]:
        members = as_list(entry)
        if not members or any(map(is_self, members)):
            raise ValueError(f"partners must list at least one player, and here {SELF} is none")
        return [policy_of(each) for member in members for each in pool(env, member, plugins)]

    usual = [USUAL_PARTNER]
    if isinstance(given, Mapping):
        check = Integer(0, env.num_agents - 1)  # JSON makes text of a dict's keys.
        pools = {check("a seat in partners", Word(at)): read(entry) for at, entry in given.items()}
        if seat in pools:
            raise ValueError(f"partners names seat {seat}, which is your learner's")
    else:
        pools, usual = {}, usual if given is None else read(given)
    if not pools and len(usual) == 1:
        return usual[0]
    # As in training, each seat draws from its pool for itself.
    others = [pools.get(at, usual) for at in range(env.num_agents) if at != seat] or [usual]
    holders = [members[0] if len(members) == 1 else Pool.of(members) for members in others]
    return seated([*holders[:seat], holders[0], *holders[seat:]][: env.num_agents])


class _WithObjects(EnvSpec):
    """Gymnasium would write a dataclass, such as a rule or a player, as a dict that nothing can read back."""

    def to_json(self) -> str:
        """Write the spec, or raise while its keywords hold such an object."""
        return EnvSpec.to_json(dataclasses.replace(self, kwargs=in_words(self.kwargs)))


def storable(spec: EnvSpec) -> EnvSpec:
    """Return a spec whose JSON gives the same environment again, or whose `to_json` says why it cannot."""
    try:
        return dataclasses.replace(spec, kwargs=in_words(spec.kwargs))
    except TypeError:
        fields = (field.name for field in dataclasses.fields(spec) if field.init)
        return _WithObjects(**{name: getattr(spec, name) for name in fields})


def in_words(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Write keywords for JSON, with the same meaning in any working directory, or refuse an object."""

    def is_path(name: str, word: str) -> bool:
        may_be_plugins = keywords.get("plugins") and word.isidentifier()
        is_folder = name == "partners" and not may_be_plugins and holds_runs(RunFolder.named(Path(word)).path)
        return is_folder or (name == "plugins" and word.endswith(".py"))

    def written(name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {at: written(name if name == "partners" else at, each) for at, each in value.items()}
        if type(value) in (list, tuple):  # A named tuple may be a policy.
            return [written(name, each) for each in value]
        if isinstance(value, str | os.PathLike):
            word = os.fspath(value)
            return str(Path(word).absolute()) if is_path(name, word) else word
        return _single_in_words(name, value)

    return written("", keywords)


def _single_in_words(name: str, value: Any) -> Any:
    if type(value) in SHIPPED_RULES.values():
        rule = describe_rule(value)
        return f"{short_name(rule)}({', '.join(f'{at}={each!r}' for at, each in rule['settings'].items())})"
    if isinstance(value, enum.Enum):
        return value.value
    if value is None or isinstance(value, int | float | np.generic | np.ndarray | jax.Array):
        return plain(value)
    if names := [at for at, each in PLAYERS.items() if each is value]:
        return names[0]
    raise TypeError(
        f"{name} holds an object that could not come back from JSON; give it in words, such as a run's "
        "folder, or a name that one of plugins defines"
    )
