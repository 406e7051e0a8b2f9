"""Who may be asked to play: any policy, or a run, which is first checked against the game."""

from collections.abc import Iterable, Mapping
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.loading import Run, check_fit
from jaxstaghunt.observations import encoder_params
from jaxstaghunt.policies.interface import Policy, PolicyLike, as_policy

Player = PolicyLike | Run


def policy_of(env: Env, player: Player) -> Policy:
    if not isinstance(player, Run):
        return as_policy(player)
    check_fit(player, env)
    return player.policy


def policies_of(env: Env, players: Mapping[str, Player]) -> dict[str, Policy]:
    """For players that meet. One encoder serves the whole table, so their runs must agree on it."""
    refuse_differences({name: encoder_params(run.env.encoder) for name, run in runs_among(players).items()})
    policies = {}
    for name, player in players.items():
        try:
            policies[name] = policy_of(env, player)
        except ValueError as error:
            raise ValueError(f"{name} cannot play this game: {error}") from None
    return policies


def runs_among(players: Mapping[str, Player]) -> dict[str, Run]:
    return {name: player for name, player in players.items() if isinstance(player, Run)}


def refuse_differences(settings: Mapping[str, Mapping[str, Any]], advice: str = "") -> None:
    """`settings` holds those of each run, by the run's name."""
    for setting in differing(settings.values()):
        (first, ours), *rest = ((name, each.get(setting)) for name, each in settings.items())
        other, theirs = next((name, value) for name, value in rest if value != ours)
        raise ValueError(f"{first} was trained with {setting} {ours}, but {other} with {theirs}{advice}")


def differing(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose value is not the same in all."""
    settings = list(settings)
    names = dict.fromkeys(name for each in settings for name in each)
    return [name for name in names if any(each.get(name) != settings[0].get(name) for each in settings)]
