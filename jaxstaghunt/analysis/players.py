"""Who may be asked to play: any policy, or a run. A trained one is first checked against the game."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.env import Env
from jaxstaghunt.policies import sight
from jaxstaghunt.registry import remake
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player, as_one_policy, loaded
from jaxstaghunt.training.groups import in_other_roster
from jaxstaghunt.training.policy import TrainedPolicy, in_any_seat


def policy_of(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """The player whole, with any partners that it was trained with. `others` are those that it meets."""
    policy = as_it_sees(env, player, others, has_guest=has_guest)
    has_partners = isinstance(policy, TrainedPolicy) and any(
        seat < env.num_agents for seat in policy.partners
    )
    return policy if has_partners else in_any_seat(env, policy)


def as_it_sees(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """Its policy, checked against the game, and with the encoder that it takes there."""
    if isinstance(player := loaded(player), Run):
        _check_kinds(player.policy, env)
    return sight.in_game(env, as_one_policy(player), list(map(as_one_policy, others)), has_guest=has_guest)


def policies_of(env: Env, players: Mapping[str, Player], others: Sequence[Player] = ()) -> dict[str, Policy]:
    """For players that meet. Each plays the seats that it is given, and leaves its partners behind."""
    players = {name: loaded(player) for name, player in players.items()}
    table, policies = [*map(as_one_policy, players.values()), *map(as_one_policy, others)], {}
    for name, player in players.items():
        with blamed(name):
            policies[name] = in_any_seat(env, as_it_sees(env, player, table))
    return policies


def with_own_encoder(env: Env, name: str, player: Player, options: sight.Options | None = None) -> Policy:
    """As in `policies_of`, but a trained policy keeps its encoder, changed by `options` where it can be."""
    policy = as_one_policy(player)
    with blamed(name):
        if isinstance(policy, TrainedPolicy):
            _check_kinds(policy, env)
        return in_any_seat(env, sight.with_options(env, policy, options or {}))


@contextlib.contextmanager
def blamed(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name} cannot play this game: {error}") from None


def changed(run: Run, id: str | None, params: Mapping[str, Any]) -> Run:
    """The run in another game, or with other options of its encoder, which it must be able to read."""
    env = remake(run.env, id, params)
    _check_kinds(run.policy, env)
    return Run(env, run.policy.seeing_through(env, env.encoder), run.metrics)


def _check_kinds(policy: TrainedPolicy, env: Env) -> None:
    trained, kinds = policy.kinds, env.game.agent_config.kinds
    if policy.fits_any_roster:
        in_other_roster(policy.parameter_sharing, trained, kinds)
    elif trained != kinds:
        raise ValueError(
            f"the run's agents are of the kinds {list(trained)}, not {list(kinds)}; "
            "only a run with net_neighbours fits any roster"
        )
