"""The one way to name a player. `look_up` says what a word means, wherever a player goes."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxstaghunt._core.files import refuse_address
from jaxstaghunt._core.options import close_name, mapping
from jaxstaghunt.acting.interface import FromObservations, Policy, PolicyLike, as_policy
from jaxstaghunt.env import Env
from jaxstaghunt.runs.folder import RunFolder, SweepFolder, folder_named, holds_runs
from jaxstaghunt.runs.loading import (
    NAMES,
    SHORT_NAMES,
    PartnerRun,
    Run,
    built_in,
    load_partner,
    load_policy,
    load_run,
    partner_of,
)
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.user_code import unwrapped
from jaxstaghunt.training.policy import TrainedPolicy
from jaxstaghunt.training.setup import SELF, by_seat, is_self

WHO = f"a run folder, a plugin's player, one of {', '.join(SHORT_NAMES)}, or SUITE/PARTNER"


@dataclasses.dataclass(frozen=True)
class BuiltIn:
    """A shipped player. Unlike its name as a word, no plugin or folder can take its place."""

    name: str

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def policy(self) -> Policy:
        return built_in(self.name)


Found = PolicyLike | Run | BuiltIn | RunFolder
"""One player, once its word has been looked up."""
Player = Found | os.PathLike | str
"""One player, as a user may give it."""


def look_up(
    player: Player, plugins: Plugins = NO_PLUGINS, beside: Path = Path(), *, must_exist: bool = True
) -> Found | SweepFolder:
    """Return what a word stands for: what a plugin defines, else a run folder, else a built-in player.

    So a new built-in name never breaks a program. A folder's path starts from `beside`, and may end in
    `@STEPS` or `@all`. A `Path` is always a folder, and any other object stands for itself.
    """
    if not isinstance(player, str | os.PathLike):
        return player
    if isinstance(player, str) and plugins.defines(player):
        return plugins.get(player)
    if isinstance(player, str) and player in NAMES and not holds_runs(beside / player):
        return BuiltIn(str(player))
    folder = folder_named(beside / player, plugins)
    if must_exist and not os.path.lexists(folder.path):
        refuse_address(Path(player))
        close = close_name(str(player), [*NAMES, SELF, *plugins.names()])
        hint = f"; did you mean {close!r}?" if close and close != player else ""
        raise ValueError(f"{player} is not {'a run folder or a player' if hint else WHO}{hint}")
    return folder


def is_several(found: Found | SweepFolder) -> bool:
    return isinstance(found, SweepFolder) or (isinstance(found, RunFolder) and found.all_steps)


def one_player(
    player: Player, plugins: Plugins = NO_PLUGINS, beside: Path = Path(), *, must_exist: bool = True
) -> Found:
    """Look up a word where one player is needed."""
    found = look_up(player, plugins, beside, must_exist=must_exist)
    if isinstance(found, SweepFolder):
        example = dataclasses.replace(found.member(0), all_steps=False)
        raise ValueError(
            f"{found.path} is a sweep, and one player is needed here; name one of its runs, such as {example}"
        )
    if isinstance(found, RunFolder) and found.all_steps:
        if len(runs := found.runs()) > 1:
            raise ValueError(
                f"{found} gives {len(runs)} players, and one is needed here; "
                f"write {runs[-2]}, or {runs[-1]} for its final weights"
            )
        return runs[0]
    return found


def each_player(
    players: Iterable[Player], plugins: Plugins = NO_PLUGINS, beside: Path = Path()
) -> list[tuple[str, Found]]:
    """Look up the words of a pool, where one may give several players. Each comes with a name."""
    members: list[tuple[str, Found]] = []
    for player in players:
        found = look_up(player, plugins, beside)
        if isinstance(found, SweepFolder):
            members += [(str(run), run) for run in _finished_runs(found)]
        elif isinstance(found, RunFolder) and found.all_steps:
            members += [(str(run), run) for run in found.runs()]
        else:
            members.append((name_of(player), found))
    return members


def name_of(player: object) -> str:
    """Name a player as it was given: by its word, its folder, or its function or class."""
    if isinstance(player, str | os.PathLike | BuiltIn | RunFolder):
        return str(player)
    if isinstance(player, Run) and player.folder:
        return str(player.folder)
    if isinstance(player, Run | TrainedPolicy):
        return "trained"
    own = unwrapped(player)
    own = unwrapped(own.choose) if isinstance(own, FromObservations) else own
    return getattr(own, "__name__", type(own).__name__)


def loaded(player: Player, plugins: Plugins = NO_PLUGINS, steps: int | None = None) -> PolicyLike | Run:
    """Return one player, as a whole `Run` if it comes from a folder."""
    found = one_player(player, plugins)
    if isinstance(found, RunFolder):
        return load_run(found.at(steps))
    return found.policy if isinstance(found, BuiltIn) else found


def as_one_policy(player: Player) -> Policy:
    """Return one player's policy. A run's keeps its partners."""
    found = one_player(player)
    if isinstance(found, RunFolder):
        return load_policy(found)
    return as_policy(found.policy if isinstance(found, Run | BuiltIn) else found)


def training_partners(env: Env, partners: Mapping | None, plugins: Plugins) -> dict[int, list]:
    """Look up the option `partners`. Each seat gets a list of members, in which runs are `PartnerRun`s."""
    seats = by_seat(env, {} if partners is None else mapping("partners", partners))
    return {
        seat: [
            each for member in members for each in ([SELF] if is_self(member) else pool(env, member, plugins))
        ]
        for seat, members in seats.items()
    }


def pool(env: Env, player: Player, plugins: Plugins) -> list[Found | PartnerRun]:
    """Return the partners that one entry of a pool gives. Runs are read, and checked against the game."""
    members: list[Found | PartnerRun] = []
    for _, found in each_player([player], plugins):
        if isinstance(found, RunFolder):
            members.append(load_partner(found, trains=True))
        elif isinstance(found, Run) and found.record:
            members.append(partner_of(found, found.record))
        else:
            members.append(found)
        if isinstance(members[-1], PartnerRun):
            members[-1].check_game(env)
    return members


def _finished_runs(sweep: SweepFolder) -> list[RunFolder]:
    """Leave out the members that diverged or were stopped, which would pass for trained players."""
    runs = sweep.runs()
    if not (finished := [run for run in runs if run.is_finished()]):
        raise ValueError(f"no run has finished in {sweep.path}; resume the sweep first")
    if others := dict.fromkeys(str(run.path) for run in runs if not run.is_finished()):
        warnings.warn(f"these runs have not finished, and are left out: {', '.join(others)}", stacklevel=2)
    return finished
