"""Whether a scenario is held out: which of its partners a player, or a parent of it, has met in training.

A player is known by its *fingerprints*: a scripted one by its name, and a trained one by its actors' weights.
One that switches between skills has theirs.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.acting.switching import Switching
from jaxstaghunt.analysis.conditions import copy_of
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import PRETRAINED, RunFolder, parent_of
from jaxstaghunt.runs.loading import NAMES, Run, built_in
from jaxstaghunt.runs.record import Record
from jaxstaghunt.runs.user_code import describe, is_own, is_run, short_name, unwrapped
from jaxstaghunt.training.policy import Population, TrainedPolicy
from jaxstaghunt.training.setup import is_self

Fingerprints = set[str | tuple[str, str]]
OF_MANY = {kind.__name__ for kind in (TrainedPolicy, Pool, Switching)}  # These names tell nobody apart.


class TrainingPartners(NamedTuple):
    """Those that a player has trained beside."""

    players: list[tuple[str, Fingerprints]]  # Each with its name.
    is_whole: bool  # Whether there are known to be no others.

    def among(self, partners: Sequence[Policy]) -> list[str] | None:
        """Name those that are among the `partners`, or return None if there may be some that we miss."""
        theirs = set().union(*map(_fingerprints, partners if self.players else ()))
        met = list(dict.fromkeys(name for name, fingerprints in self.players if fingerprints & theirs))
        return met if met or self.is_whole else None


def partners_of_run(run: Run) -> TrainingPartners:
    if run.record is None:
        return partners_of_policy(run.policy)
    recorded = _of_record(run.record, run.folder)
    if recorded.is_whole or run.folder:
        return recorded
    return TrainingPartners(recorded.players + partners_of_policy(run.policy).players, False)


def partners_of_policy(policy: Policy) -> TrainingPartners:
    """Return what a bare policy shows. It has no record of a parent, and a user's own has none at all."""
    if not isinstance(policy, TrainedPolicy):
        return TrainingPartners([], isinstance(policy, Scripted | Plain))
    shipped = {name: _of_file(folder) for name, folder in PRETRAINED.items()}

    def name_of(each: Policy, usual: str) -> str:
        return next((name for name, known in shipped.items() if known == _fingerprints(each)), usual)

    if name := name_of(policy, ""):
        return _of_record(PRETRAINED[name].record, PRETRAINED[name])
    pools = (each.members if isinstance(each, Pool) else [each] for each in policy.partners.values())
    players = [
        (name_of(each, "a run") if isinstance(each, TrainedPolicy) else _name(each), _fingerprints(each))
        for pool in pools
        for each in pool
    ]
    return TrainingPartners(players, False)


def _of_record(record: Record, folder: RunFolder | None) -> TrainingPartners:
    origin = folder.origin_of(record) if folder else record.origin
    players = list(_recorded(record.replace(origin=origin), [folder] if folder else []))
    return TrainingPartners(players, all(fingerprints for _, fingerprints in players))


def _recorded(record: Record, holders: list[RunFolder]) -> Iterator[tuple[str, Fingerprints]]:
    """Yield the partners of a run and of its parents. One that can no longer be told has no fingerprints."""
    for member in (each for members in record.partners.values() for each in members):
        if is_run(member):
            path = Path(member["run"])
            yield path.name, _of_file(copy_of(member, holders) or RunFolder.named(path))
        elif is_own(member):
            name = short_name(member)
            yield name, set() if name in OF_MANY else {("own", name)}
        elif not is_self(member):
            yield str(member), _fingerprints(built_in(member)) if member in NAMES else set()
    if record.origin and (parent := parent_of(record)):
        yield from _recorded(record.origin, [*holders, parent])
    elif record.init_from:
        yield record.init_from, set()


def _fingerprints(policy: Policy) -> Fingerprints:
    if isinstance(policy, Pool):
        return set().union(*map(_fingerprints, policy.members))
    if isinstance(own := unwrapped(policy), Switching):  # Whoever has met a skill has met the partner's ways.
        return _fingerprints(own.stags) | _fingerprints(own.hares)
    if isinstance(policy, Population):
        return _of_actors({name: leaf[:, 0] for name, leaf in named_leaves(policy.members.weights).items()})
    if isinstance(policy, TrainedPolicy):
        return _of_actors(named_leaves(policy.weights))
    return {("built in" if isinstance(policy, Scripted | Plain) else "own", _name(policy))}


def _name(policy: Policy) -> str:
    return policy.__name__ if isinstance(policy, Scripted | Plain) else short_name(describe(policy))


def _of_file(folder: RunFolder) -> Fingerprints:
    return _of_actors(weights.read(folder.weights_file())) if folder.weights_file().is_file() else set()


def _of_actors(arrays: weights.Arrays) -> Fingerprints:
    """Return a digest for each group's actor, since a policy may play with only some of them.

    One of zeros is how all backgrounds play at random, and identifies nobody.
    """
    actors = fetched(weights.of_part("actor", arrays))
    groups = zip(*actors.values(), strict=True)
    return {weights.digest(dict(zip(actors, rows, strict=True))) for rows in groups if any(map(np.any, rows))}
