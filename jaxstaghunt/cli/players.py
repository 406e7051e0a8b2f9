"""From words on the command line to players, and to the game that they meet in."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from jaxstaghunt.analysis import studies
from jaxstaghunt.analysis.players import Player, policies_of, refuse_differences, runs_among
from jaxstaghunt.cli import flags
from jaxstaghunt.cli.settings import Settings
from jaxstaghunt.env import Env
from jaxstaghunt.mappo.config import STEPS
from jaxstaghunt.mappo.loading import Run, load
from jaxstaghunt.options import ListOf, option, take, text
from jaxstaghunt.policies import Policy, seated
from jaxstaghunt.policies.scripted import PLAYERS
from jaxstaghunt.registry import DEFAULT_ID, make, remake

WHO = f"a run folder, or one of {', '.join(PLAYERS)}"
SEATS: flags.Flags = {
    "players": option(None, ListOf(text), f"{WHO}; one for all seats, or one for each"),
    "steps": option(None, STEPS, "play the weights that a run kept at this many steps"),
}


def find(words: Sequence[str], steps: int | None = None) -> dict[str, Player]:
    """A folder goes before a built-in player of the same name."""
    players: dict[str, Player] = {}
    for word in dict.fromkeys(words):
        if not os.path.lexists(word) and word not in PLAYERS:
            raise FileNotFoundError(f"{word} is not a run folder, nor one of {', '.join(PLAYERS)}")
        if studies.is_sweep(Path(word)):
            raise ValueError(f"{word} is a sweep; name one of its runs, such as {Path(word, 'run-000')}")
        players[word] = load(word, steps=steps) if Path(word).is_dir() or word not in PLAYERS else word
    if steps and not runs_among(players):
        raise ValueError("steps needs a run folder")
    return players


def game_of(players: Mapping[str, Player], settings: Settings) -> Env:
    """That of the runs, changed by the flags. Where the runs' games differ, flags must decide."""
    changes, runs = take(settings, flags.ENVIRONMENT), runs_among(players)
    if not runs:
        return make(settings.get("env", DEFAULT_ID), **changes)
    envs = {name: remake(run.env, settings.get("env"), changes) for name, run in runs.items()}
    policies_of(next(iter(envs.values())), runs)  # No flag can mend these, so they are reported first.
    refuse_differences(
        {name: env.params for name, env in envs.items()}, "; choose one with its flag, or give --env"
    )
    return next(iter(envs.values()))


def at_table(settings: Settings, default: str = "random") -> tuple[Env, Policy, str]:
    """The game, the one policy that `players` make together, and a name for it."""
    words = settings.get("players") or [default]
    players = find(words, settings.get("steps"))
    env = game_of(players, settings)
    if len(words) not in (1, env.num_agents):
        raise ValueError(
            f"players must be one for all seats, or {env.num_agents}, one for each; not {len(words)}"
        )
    policies = policies_of(env, players)
    name = ", ".join("trained" if isinstance(players[word], Run) else word for word in words)
    return env, policies[words[0]] if len(policies) == 1 else seated([policies[word] for word in words]), name


def is_study(settings: Settings) -> bool:
    return any(studies.is_sweep(Path(word)) for word in settings.get("players") or ())
