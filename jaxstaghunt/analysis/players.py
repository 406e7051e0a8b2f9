"""Who may be asked to play: any policy, or a run. A trained one is first checked against the game."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt._core.files import refuse_address
from jaxstaghunt.acting.interface import Policy, PolicyLike, as_policy
from jaxstaghunt.env import Env
from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.policies import NAMES, sight
from jaxstaghunt.registry import remake
from jaxstaghunt.runs.formats import is_sweep
from jaxstaghunt.runs.loading import Run, load
from jaxstaghunt.runs.partner_runs import is_built_in
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.groups import in_other_roster
from jaxstaghunt.training.policy import TrainedPolicy, in_any_seat

Player = PolicyLike | Run
WHO = f"a run folder, a plugin's player, or one of {', '.join(NAMES)}"


def found(word: str, plugins: Plugins, steps: int | None = None) -> Player:
    """What a plugin defines comes first, then a run folder, then a built-in name."""
    if (player := by_name(word, plugins)) is not None:
        return player
    if is_sweep(Path(word)):
        raise ValueError(f"{word} is a sweep; name one of its runs, such as {Path(word, 'run-000')}")
    if not os.path.lexists(word):
        refuse_address(Path(word))
        raise FileNotFoundError(f"{word} is not {WHO}")
    return load(Path(word), LEARNERS, steps, {}, plugins)


def by_name(word: str, plugins: Plugins, beside: Path = Path()) -> PolicyLike | None:
    """None if the word is left to stand for a folder, whose path starts from `beside`."""
    if plugins.defines(word):
        return plugins.get(word)
    return word if is_built_in(word, beside) else None


def names_folder(word: str | os.PathLike, plugins: Plugins) -> bool:
    """Whether the word stands for a folder that is there. A path is never a name."""
    is_name = isinstance(word, str) and (plugins.defines(word) or is_built_in(word))
    return Path(word).is_dir() and not is_name


def policy_of(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """The player whole, with any partners that it was trained with. `others` are those that it meets."""
    policy = as_it_sees(env, player, others, has_guest=has_guest)
    has_partners = isinstance(policy, TrainedPolicy) and any(
        seat < env.num_agents for seat in policy.partners
    )
    return policy if has_partners else in_any_seat(env, policy)


def as_it_sees(env: Env, player: Player, others: Sequence[Player] = (), *, has_guest: bool = False) -> Policy:
    """Its policy, checked against the game, and with the encoder that it takes there."""
    if isinstance(player, Run):
        _check_kinds(player.policy, env)
    return sight.in_game(env, _policy(player), list(map(_policy, others)), has_guest=has_guest)


def policies_of(env: Env, players: Mapping[str, Player], others: Sequence[Player] = ()) -> dict[str, Policy]:
    """For players that meet. Each plays the seats that it is given, and leaves its partners behind."""
    table, policies = [*map(_policy, players.values()), *map(_policy, others)], {}
    for name, player in players.items():
        with blamed(name):
            policies[name] = in_any_seat(env, as_it_sees(env, player, table))
    return policies


def with_own_encoder(env: Env, name: str, player: Player, options: sight.Options | None = None) -> Policy:
    """As in `policies_of`, but a trained policy keeps its encoder, changed by `options` where it can be."""
    policy = _policy(player)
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


def _policy(player: Player) -> Policy:
    return player.policy if isinstance(player, Run) else as_policy(player)
