"""Who may be asked to play: any policy, or a run. A trained one is first checked against the game."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.files.writing import refuse_address
from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies.interface import NAMES, RESERVED, Policy, PolicyLike, as_policy, without_partners
from jaxstaghunt.registry import remake
from jaxstaghunt.runs.formats import is_sweep
from jaxstaghunt.runs.loading import Run, load
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.groups import in_other_roster
from jaxstaghunt.training.policy import TrainedPolicy

Player = PolicyLike | Run
WHO = f"a run folder, a plugin's player, or one of {', '.join(NAMES)}"


def found(word: str, plugins: Plugins, steps: int | None = None) -> Player:
    """A folder goes before a player of the same name."""
    if is_sweep(Path(word)):
        raise ValueError(f"{word} is a sweep; name one of its runs, such as {Path(word, 'run-000')}")
    if not Path(word).is_dir():
        refuse_address(Path(word))
        if (player := by_name(word, plugins)) is not None:
            return player
        if not os.path.lexists(word):
            raise FileNotFoundError(f"{word} is not {WHO}")
    return load(Path(word), LEARNERS, steps, {}, plugins)


def by_name(word: str, plugins: Plugins) -> PolicyLike | None:
    if word not in RESERVED and plugins.defines(word):
        return plugins.get(word)
    return word if word in NAMES else None


def policy_of(env: Env, player: Player, others: Sequence[Player] = ()) -> Policy:
    """The player whole, with any partners that it was trained with. `others` are those that it meets."""
    policy = _policy(player)
    if not isinstance(policy, TrainedPolicy) or policy.keeps_encoder:
        return policy
    if isinstance(player, Run):
        _check_kinds(policy, env)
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


def with_own_encoder(env: Env, name: str, player: Player) -> Policy:
    """As in `policies_of`, but a trained policy sees as it did in training, whatever the game's encoder."""
    policy = _policy(player)
    try:
        if isinstance(policy, TrainedPolicy):
            _check_kinds(policy, env)
            policy = policy.seeing_through(env, policy.encoder)
    except ValueError as error:
        raise ValueError(f"{name} cannot play this game: {error}") from None
    return without_partners(policy)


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
