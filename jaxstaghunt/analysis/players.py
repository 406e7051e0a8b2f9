"""Who may be asked to play: any policy, or a run. A trained one is first checked against the game."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies.interface import Policy, PolicyLike, as_policy, without_partners
from jaxstaghunt.registry import remake
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.training.groups import in_other_roster
from jaxstaghunt.training.policy import TrainedPolicy

Player = PolicyLike | Run


def policy_of(env: Env, player: Player, others: Sequence[Player] = ()) -> Policy:
    """The player whole, with any partners that it was trained with. `others` are those that it meets."""
    policy = _policy(player)
    if not isinstance(policy, TrainedPolicy) or policy.keeps_encoder:
        return policy
    if isinstance(player, Run):
        _check_kinds(player, env)
    return policy.seeing_through(env, _encoder_for(env, policy, others))


def policies_of(env: Env, players: Mapping[str, Player], others: Sequence[Player] = ()) -> dict[str, Policy]:
    """For players that meet. Each plays the seats that it is given, and leaves its partners behind."""
    policies = {}
    for name, player in players.items():
        try:
            policies[name] = without_partners(policy_of(env, player, [*players.values(), *others]))
        except ValueError as error:
            raise ValueError(f"{name} cannot play this game: {error}") from None
    return policies


def changed(run: Run, id: str | None, params: Mapping[str, Any]) -> Run:
    """The run in another game, or with other options of its encoder, which it must be able to read."""
    env = remake(run.env, id, params)
    _check_kinds(run, env)
    return Run(env, run.policy.seeing_through(env, env.encoder), run.metrics)


def _check_kinds(run: Run, env: Env) -> None:
    trained, kinds = run.policy.kinds, env.game.agent_config.kinds
    if run.policy.fits_any_roster:
        in_other_roster(run.policy.parameter_sharing, trained, kinds)
    elif trained != kinds:
        raise ValueError(
            f"the run's agents are of the kinds {list(trained)}, not {list(kinds)}; "
            "only a run with net_neighbours fits any roster"
        )


def _policy(player: Player) -> Policy:
    return player.policy if isinstance(player, Run) else as_policy(player)


def _encoder_for(env: Env, policy: TrainedPolicy, others: Sequence[Player]) -> Encoder:
    """Its own, unless the game's is a change of options to the one that all like it were trained with."""
    trained = (each for each in (policy, *map(_policy, others)) if isinstance(each, TrainedPolicy))
    alike = {each.encoder for each in trained if isinstance(env.encoder, type(each.encoder))}
    if policy.encoder not in alike or env.encoder in alike:
        return policy.encoder
    if len(alike) == 1 and policy.can_read(env):
        return env.encoder
    warnings.warn(
        f"a trained player keeps its encoder {policy.encoder}, not the game's {env.encoder}", stacklevel=2
    )
    return policy.encoder
