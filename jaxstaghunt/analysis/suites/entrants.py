"""Who is to be scored: one player, the runs of some conditions, or any policies under names of the user's."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jaxstaghunt._core.options import complaint, text
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.analysis import conditions
from jaxstaghunt.analysis.conditions import Folders, Replicate
from jaxstaghunt.analysis.players import with_greedy_networks
from jaxstaghunt.analysis.statistics import Row, labelled
from jaxstaghunt.analysis.suites.held_out import TrainingPartners, partners_of_policy, partners_of_run
from jaxstaghunt.runs.folder import RunFolder, SweepFolder
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import BuiltIn, Player, as_one_policy, each_player, is_several, loaded, look_up
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.setup import as_list

Entries = Player | Folders | Mapping[str, Player | Sequence[Player]]


class Entrant(NamedTuple):
    labels: Row
    policy: Policy
    trained_beside: TrainingPartners
    seed: int  # Of its episodes.

    @property
    def name(self) -> str:
        return self.labels.get("run") or self.labels["name"]


class _Entry(NamedTuple):
    labels: Row
    player: Player
    seed: int


def entrants(
    given: Entries, plugins: Plugins, steps: int | None, seed: int, greedy: bool
) -> tuple[list[Entrant], list[Replicate] | None]:
    """Return those who play, and all the runs of their conditions, or None if one player was given."""
    found: list[Replicate] | None = []
    if isinstance(given, Mapping):
        entries = _named(given, plugins, steps, seed)
    else:
        entries, found = _listed(given, plugins, steps, seed)
    players = [each.player for each in entries]
    players = with_greedy_networks(players) if greedy else players
    return [
        _entrant(each._replace(player=player)) for each, player in zip(entries, players, strict=True)
    ], found


def _listed(
    policy: Player | Folders, plugins: Plugins, steps: int | None, seed: int
) -> tuple[list[_Entry], list[Replicate] | None]:
    given, is_list = as_list(policy), isinstance(policy, list) or type(policy) is tuple
    are_words = bool(given) and all(isinstance(each, str | os.PathLike) for each in given)
    if is_list and not are_words:
        allowed = "one policy, or a list of folders and names, or a dict such as {'mine': [policies]}"
        raise TypeError(complaint("policy", allowed, policy))
    meant = {word: look_up(word, plugins) for word in given} if are_words else {}
    folders = {word: each for word, each in meant.items() if isinstance(each, RunFolder | SweepFolder)}
    if steps is not None and not folders:
        raise ValueError("steps needs a run folder")
    if not is_list and not any(map(is_several, meant.values())):
        name = str(policy) if are_words else getattr(policy, "__name__", "policy")
        return [_Entry({"name": name}, loaded(given[0], plugins, steps), seed)], None

    found = conditions.replicates(list(folders.values())) if folders else []
    runs = conditions.with_evaluation_seeds(conditions.finished(found), seed) if folders else []
    names = [str(word) for word in meant if word not in folders]
    if clashes := [name for name in names if any(each.name == name for each in found)]:
        raise ValueError(f"{clashes[0]} names both a player and a condition; score them one at a time")
    trained = [
        _Entry(run.labels | {"name": run.name}, loaded(run.folder, steps=steps), own) for run, own in runs
    ]
    return trained + [_Entry({"name": name}, loaded(name, plugins), seed) for name in names], found


def _named(given: Mapping, plugins: Plugins, steps: int | None, seed: int) -> list[_Entry]:
    """The players under one name are its seeds, and each plays episodes of its own."""
    if not given or not all(map(as_list, given.values())):
        raise ValueError(complaint("policy", "a dict that has at least one policy under each name", given))
    seeds = {
        text("a name in policy", name): each_player(as_list(own), plugins) for name, own in given.items()
    }
    if steps is not None and not any(
        isinstance(each, RunFolder) for own in seeds.values() for _, each in own
    ):
        raise ValueError("steps needs a run folder")
    entries = []
    for name, own in seeds.items():
        who = [str(each) if isinstance(each, RunFolder | BuiltIn) else id(each) for _, each in own]
        if len(set(who)) < len(who):
            raise ValueError(f"{name} lists one player twice, which would pass for two seeds")
        for place, (_, each) in enumerate(own):
            labels = {"name": name, "run": str(each) if isinstance(each, RunFolder) else None, "seed": place}
            digest = hashlib.sha256(f"{seed} {place}".encode()).digest()
            entries.append(
                _Entry(labels, loaded(each, steps=steps), int.from_bytes(digest[:4]) if own[1:] else seed)
            )
    return entries


def _entrant(entry: _Entry) -> Entrant:
    """A run's labels also give its `status`, and the `steps` of weights that are not its last."""
    labels, player, seed = entry
    if not isinstance(player, Run):
        return Entrant(labels, policy := as_one_policy(player), partners_of_policy(policy), seed)
    facts: Row = {"status": conditions.statuses_of([player.folder])[player.folder]} if player.folder else {}
    if player.record and player.record.steps is not None:
        facts["steps"] = player.record.steps
    return Entrant(labelled(labels, facts), player.policy, partners_of_run(player), seed)
