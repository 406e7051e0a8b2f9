"""From words on the command line to players, and to the game that they meet in."""

import dataclasses
from collections.abc import Mapping, Sequence

from jaxstaghunt._core import progress
from jaxstaghunt._core.options import Boolean, ListOf, option, options_of, subset, text
from jaxstaghunt.analysis.conditions import differing
from jaxstaghunt.analysis.players import blamed, in_other_game, policy_of, with_greedy_networks
from jaxstaghunt.cli.flags import ENVIRONMENT, Flags, Settings
from jaxstaghunt.env import Env
from jaxstaghunt.game.build import game_params
from jaxstaghunt.observations import OWNERS
from jaxstaghunt.policies import Policy, seated, sight
from jaxstaghunt.registry import DEFAULT_ID, make
from jaxstaghunt.runs.folder import RunFolder
from jaxstaghunt.runs.loading import Run, home_game
from jaxstaghunt.runs.players import (
    WHO,
    BuiltIn,
    Player,
    as_one_policy,
    is_several,
    loaded,
    look_up,
    one_player,
)
from jaxstaghunt.runs.user_code import brief, describe_rule
from jaxstaghunt.training.policy import TrainedPolicy
from jaxstaghunt.training.setup import STEPS

SEATS: Flags = {
    "players": option(None, ListOf(text), f"{WHO}; one for all seats, or one for each"),
    "steps": option(None, STEPS, "play the weights that a run kept at this many steps"),
    "greedy": option(False, Boolean(), "let trained players take their likeliest actions"),
}


Name = str | BuiltIn | RunFolder  # What a user wrote, a command's own default, or a run of a sweep.


def game_and_players(
    words: Sequence[Name], settings: Settings, has_guest: bool = False
) -> tuple[Env, dict[Name, Player]]:
    """Load the players, and return them with their game: that of the runs, as the flags change it."""
    plugins, steps = settings["plugin"], settings.get("steps")
    found = {word: one_player(word, plugins) for word in words}
    players: dict[Name, Player] = {
        word: loaded(found[word], steps=steps) for word in progress.counted("loading", found)
    }
    if settings.get("greedy"):
        players = dict(zip(players, with_greedy_networks(list(players.values())), strict=True))
    runs = {word: player for word, player in players.items() if isinstance(player, Run)}
    if steps and not runs:
        raise ValueError("steps needs a run folder")
    if runs := _with_flags(runs, settings):
        _refuse_different_games(runs)
        env = next(iter(runs.values())).env
    else:
        homes = (home_game(each.name) for each in found.values() if isinstance(each, BuiltIn))
        usual = next(filter(None, homes), DEFAULT_ID)
        env = make(settings.get("env", usual), **subset(settings, ENVIRONMENT))
    return env, _seeing(env, players | runs, subset(settings, sight.OPTIONS), has_guest)


def seated_policy(
    settings: Settings, default: str = "random", has_guest: bool = False
) -> tuple[Env, Policy, str]:
    """Return the game, the one policy that `players` make together, and a name for it."""
    env, player, name = seated_player(settings, default, has_guest)
    return env, as_one_policy(player), name


def seated_player(
    settings: Settings, default: str = "random", has_guest: bool = False
) -> tuple[Env, Player, str]:
    """Do the same, but leave a run that plays all seats with its record, which names its partners."""
    words = settings.get("players") or [BuiltIn(default)]
    env, players = game_and_players(words, settings, has_guest)
    if len(words) not in (1, env.num_agents):
        raise ValueError(
            f"players must be one for all seats, or {env.num_agents}, one for each; not {len(words)}"
        )
    policies = {
        word: policy_of(env, each, list(players.values()), has_guest=has_guest)
        for word, each in players.items()
    }
    name = ", ".join("trained" if isinstance(players[word], Run) else str(word) for word in words)
    if len(words) > 1:
        return env, seated([policies[word] for word in words]), name
    whole, policy = players[words[0]], policies[words[0]]
    if isinstance(whole, Run) and isinstance(policy, TrainedPolicy):
        return env, dataclasses.replace(whole, policy=policy), name
    return env, policy, name


def names_a_sweep(settings: Settings) -> bool:
    return any(names_several(word, settings) for word in settings.get("players") or ())


def names_several(word: str, settings: Settings) -> bool:
    return is_several(look_up(word, settings["plugin"]))


def _seeing(
    env: Env, players: Mapping[Name, Player], options: sight.Options, has_guest: bool
) -> dict[Name, Player]:
    """Apply the encoder's flags to trained players that are no runs, such as the pretrained ones."""
    policies = {}
    for word, player in players.items():
        with blamed(str(word)):
            policies[word] = (
                player.policy
                if isinstance(player, Run)
                else sight.with_options(env, as_one_policy(player), options)
            )
    if not has_guest:
        for word, policy in policies.items():
            with blamed(str(word)):
                sight.refuse_untaken(env, policy, options, list(policies.values()))
    return policies | {word: player for word, player in players.items() if isinstance(player, Run)}


def _with_flags(runs: Mapping[Name, Run], settings: Settings) -> dict[Name, Run]:
    """Change the runs' games. An encoder's option goes to those that have it; if none has, all refuse it."""
    known = {name for run in runs.values() for name in options_of(run.env.encoder)}
    results = {}
    for word, run in runs.items():
        of_others = known.intersection(OWNERS) - options_of(run.env.encoder).keys()
        params = subset(settings, ENVIRONMENT.keys() - of_others)
        with blamed(str(word)):
            results[word] = in_other_game(run, settings.get("env"), params)
    return results


def _refuse_different_games(runs: Mapping[Name, Run]) -> None:
    games = {
        word: game_params(run.env.game) | {"rules": brief(list(map(describe_rule, run.env.rules)))}
        for word, run in runs.items()
    }
    if names := differing(games.values()):
        (first, ours), *rest = ((word, game[names[0]]) for word, game in games.items())
        other, theirs = next((word, value) for word, value in rest if value != ours)
        raise ValueError(
            f"{first} was trained with {names[0]} {ours}, but {other} with {theirs}; "
            "choose one with its flag, or give --env"
        )
