"""The settings of runs, written so that those of one condition are equal and those of two are not.

A parent or a partner is known *exactly*, by its weights, or *by its condition*, which leaves out its seed.
"""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jaxstaghunt._core.options import subset
from jaxstaghunt.runs.folder import Folder, Row, RunFolder, SweepFolder, is_sweep, parent_of
from jaxstaghunt.runs.migrations import Json, has_only_a_name
from jaxstaghunt.runs.record import Record, without_paths
from jaxstaghunt.runs.user_code import brief, is_own, is_run
from jaxstaghunt.training.setup import as_list

WEIGHTS_AT = "weights_at"  # The setting that tells a run's kept weights apart.


def exactly(run: RunFolder) -> Row:
    """All that made this run but its own seed. A parent that is not known is its path."""
    origin = run.origin_of(run.record)
    return _key(run.record, []) | {"init_from": origin.digest if origin else run.record.init_from} | _own(run)


def by_condition(run: RunFolder) -> Row:
    return _lineage(run.record.replace(origin=run.origin_of(run.record)), [run]) | _own(run)


def _own(run: RunFolder) -> Row:
    return {"source": _source(run), WEIGHTS_AT: run.steps or "final"}


def keys_of(runs: Sequence[RunFolder], exact: Sequence[Row]) -> list[Row]:
    """Equal for the runs that are independent seeds of one condition.

    Parents or partners of one condition are alike only while each run has its own. Runs that share one
    share its luck, so beside runs that have another, they are a condition of their own.
    """
    general = [by_condition(run) | {"name": run.record.name} for run in runs]
    keys = [dict(each) for each in general]
    for at, key in enumerate(keys):
        for name in ("init_from", "partners"):
            sources = [ours[name] for ours, other in zip(exact, general, strict=True) if other == general[at]]
            if 1 < len(distinct(sources)) < len(sources):
                key[name] = exact[at][name]
    return keys


def shown(runs: Sequence[RunFolder], keys: Sequence[Row]) -> list[Row]:
    """For tables. Values that are alike are written alike, and `init_from` names the origin."""
    records = [run.record for run in runs]
    rows = [_without_calls(record.settings) for record in records]

    def alike(name: str, value: Any) -> list[int]:
        return [at for at, key in enumerate(keys) if key[name] == value]

    def origin(places: list[int]) -> str:
        first, parent = places[0], Path(records[places[0]].init_from or "")
        folder = f"{parent.parent.name}/{parent.name}" if parent.name.startswith("run-") else parent.name
        others = len({records[at].init_from for at in places}) - 1
        found = runs[first].origin_of(records[first])
        return (found and found.name) or folder + f" and {others} more" * (others > 0)

    def partners(places: list[int]) -> Any:
        others = len(distinct(_key(records[at], [])["partners"] for at in places)) - 1
        first = rows[places[0]]["partners"]
        return f"{brief(first)} and {others} more" if others else first

    origins = distinct(key["init_from"] for key in keys if key["init_from"])
    labels = numbered([origin(alike("init_from", each)) for each in origins])
    return [
        rows[keys.index(key)]
        | {"partners": partners(alike("partners", key["partners"])), WEIGHTS_AT: key[WEIGHTS_AT]}
        | {"init_from": labels[origins.index(key["init_from"])] if key["init_from"] else None}
        for key in keys
    ]


def copy_of(partner: Json, holders: Iterable[Folder]) -> RunFolder | None:
    """Where one of these run folders keeps this partner."""
    copies = (holder.copy_of(partner["digest"]) for holder in holders)
    return next((copy for copy in copies if copy.exists()), None)


def distinct(values: Iterable[Any]) -> list[Any]:
    """In order of appearance. They need not hash."""
    found: list[Any] = []
    for value in values:
        found += [] if value in found else [value]
    return found


def numbered(labels: list[str]) -> list[str]:
    """Labels that read alike get a number each."""
    return [
        f"{label} #{labels[: at + 1].count(label)}" if labels.count(label) > 1 else label
        for at, label in enumerate(labels)
    ]


def _lineage(record: Record, holders: list[Folder]) -> Row:
    """The settings, with the conditions of the parent and the partners in their places."""
    if record.origin and (parent := parent_of(record)):
        return _key(record, holders) | {"init_from": _of_other_run(record.origin, [*holders, parent])}
    return _key(record, holders) | {"init_from": record.init_from}


def _of_other_run(record: Record, holders: list[Folder]) -> Row:
    return _lineage(record, holders) | {"num_devices": None, "steps": record.steps}


def _key(record: Record, holders: list[Folder]) -> Row:
    """A partner is known by its condition if one of the `holders` has a copy of it."""
    settings = _without_calls(record.settings)
    pools = {seat: _pool(as_list(entry), holders) for seat, entry in settings["partners"].items()}
    digests = record.computes.digests if record.computes else {}  # Of what a user's objects compute.
    computes = {name: sorted(set(each)) if "partners" in name else each for name, each in digests.items()}
    return without_paths(settings) | {"partners": pools, "computes": computes}


def _pool(members: list, holders: list[Folder]) -> list:
    """Each member with its odds. Their order makes no difference to a draw."""

    def known(member: Any) -> Any:
        if is_run(member) and (copy := copy_of(member, holders)):
            return _of_other_run(copy.record, [*holders, RunFolder.named(Path(member["run"]))])
        return without_paths(member)

    entries = without_paths(members)
    counts = {entries.index(entry): entries.count(entry) for entry in entries}
    odds = [[known(members[at]), count // math.gcd(*counts.values())] for at, count in counts.items()]
    return sorted(odds, key=lambda each: json.dumps(each, sort_keys=True))


def _without_calls(value: Any) -> Any:
    """Without the words from which an object was made, which can be written in several ways."""
    if is_own(value):
        return subset(value, value.keys() - {"call"})
    if isinstance(value, dict):
        return {name: _without_calls(each) for name, each in value.items()}
    return list(map(_without_calls, value)) if isinstance(value, list) else value


def _source(run: RunFolder) -> Any:
    """An early folder has only the name of a user's object, which says too little to pool it with others.

    So it stands for its own folder, or for the seeds of one condition of its sweep.
    """
    pools = (each for members in run.record.partners.values() for each in members)
    if not any(is_own(each) and has_only_a_name(each) for each in (*run.record.settings.values(), *pools)):
        return None
    path = run.path.resolve()
    if is_sweep(path.parent):
        sweep = SweepFolder(path.parent)
        seeds = [each.seed for each in sweep.record.members]
        for member in range(len(seeds)):
            if sweep.member(member).path == path:
                return str(path.parent), member // len(set(seeds))
    return str(path)
