"""Which of a scenario's partners a player has met in training, its parents' included.

A player is known by its *marks*: a script by its name, and a trained one by the weights of its actors.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.lineup import Pool
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.analysis.settings import copy_of
from jaxstaghunt.runs import weights
from jaxstaghunt.runs.folder import PRETRAINED, RunFolder, parent_of
from jaxstaghunt.runs.loading import NAMES, Run, built_in
from jaxstaghunt.runs.record import Record
from jaxstaghunt.runs.user_code import describe, is_own, is_run, short_name
from jaxstaghunt.training.policy import Population, TrainedPolicy
from jaxstaghunt.training.setup import is_self


class Company(NamedTuple):
    """Those that a player has trained beside."""

    players: list[tuple[str, set]]  # Each one's name and marks.
    is_whole: bool  # Whether there are known to be no others.

    def among(self, partners: Sequence[Policy]) -> list[str] | None:
        """The names of those that are among the `partners`, or None if there may be some that we miss."""
        theirs = set().union(*map(_marks, partners))
        met = list(dict.fromkeys(name for name, marks in self.players if marks & theirs))
        return met if met or self.is_whole else None


def of_run(run: Run) -> Company:
    if run.record is None:
        return of_policy(run.policy)
    company = _of_record(run.record, run.folder)
    return (
        company
        if company.is_whole or run.folder
        else Company(company.players + of_policy(run.policy).players, False)
    )


def of_policy(policy: Policy) -> Company:
    """A bare policy keeps no record of a parent, and we cannot know how a user's own was trained."""
    if not isinstance(policy, TrainedPolicy):
        return Company([], isinstance(policy, Scripted | Plain))
    shipped = {name: _of_file(folder) for name, folder in PRETRAINED.items()}

    def name_of(each: Policy, usual: str) -> str:
        return next((name for name, marks in shipped.items() if marks == _marks(each)), usual)

    if name := name_of(policy, ""):
        return _of_record(PRETRAINED[name].record, PRETRAINED[name])
    pools = (each.members if isinstance(each, Pool) else [each] for each in policy.partners.values())
    players = [
        (name_of(each, "a run") if isinstance(each, TrainedPolicy) else _name(each), _marks(each))
        for pool in pools
        for each in pool
    ]
    return Company(players, False)


def _of_record(record: Record, folder: RunFolder | None) -> Company:
    origin = folder.origin_of(record) if folder else record.origin
    players = list(_recorded(record.replace(origin=origin), [folder] if folder else []))
    return Company(players, all(marks for _, marks in players))


def _recorded(record: Record, holders: list[RunFolder]) -> Iterator[tuple[str, set]]:
    """Whatever can no longer be told has no marks."""
    for member in (each for members in record.partners.values() for each in members):
        if is_run(member):
            path = Path(member["run"])
            yield path.name, _of_file(copy_of(member, holders) or RunFolder.named(path))
        elif is_own(member):
            name = short_name(member)
            yield name, set() if name == TrainedPolicy.__name__ else {("own", name)}
        elif not is_self(member):
            yield str(member), _marks(built_in(member)) if member in NAMES else set()
    if record.origin and (parent := parent_of(record)):
        yield from _recorded(record.origin, [*holders, parent])
    elif record.init_from:
        yield record.init_from, set()


def _marks(policy: Any) -> set:
    if isinstance(policy, Population):
        return _of_actors({name: leaf[:, 0] for name, leaf in named_leaves(policy.members.weights).items()})
    if isinstance(policy, TrainedPolicy):
        return _of_actors(named_leaves(policy.weights))
    return {("built in" if isinstance(policy, Scripted | Plain) else "own", _name(policy))}


def _name(policy: Policy) -> str:
    return policy.__name__ if isinstance(policy, Scripted | Plain) else short_name(describe(policy))


def _of_file(folder: RunFolder) -> set:
    return _of_actors(weights.read(folder.weights_file())) if folder.weights_file().is_file() else set()


def _of_actors(arrays: weights.Arrays) -> set:
    """One for each group, since a policy may play with only some of them."""
    actors = fetched(weights.of_part("actor", arrays))
    return {
        weights.digest(dict(zip(actors, rows, strict=True))) for rows in zip(*actors.values(), strict=True)
    }
