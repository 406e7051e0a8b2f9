"""The runs in some folders, each with its seed and its condition: all else that affects what it learns."""

import csv
import hashlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxstaghunt._core.files import read_json
from jaxstaghunt._core.options import SEED, options_of, subset
from jaxstaghunt.analysis import settings
from jaxstaghunt.analysis.statistics import labelled
from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.runs import formats, weights
from jaxstaghunt.runs.descriptions import brief, without_paths
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.stored_rules import setting
from jaxstaghunt.runs.sweeps import RESULTS, read_member

Folders = Sequence[str | os.PathLike] | str | os.PathLike

FINISHED, UNFINISHED, DIVERGED = "finished", "unfinished", "diverged"
REPEAT = "repeat"  # A run with the settings and the seed of another, such as a copy of its folder.


class Member(NamedTuple):
    folder: Path
    record: Record
    name: str  # Of its condition, and of no other.
    condition: Row  # The settings that tell the conditions apart, and `name` if they do not say it.
    status: str

    @property
    def labels(self) -> Row:
        return {"run": str(self.folder), **self.condition, "seed": self.record["seed"]}

    @property
    def is_finished(self) -> bool:
        return self.status == FINISHED


def listed(folders: Folders) -> list[Member]:
    """The runs in run and sweep folders, each once, by whatever paths it is named.

    The columns of a condition are what one sweep varies, or else what differs.
    """
    given = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    if not given:
        raise ValueError("folders must list at least one run or sweep")
    contents = list(map(_runs_in, _each_once(given)))
    records = {run: record for runs, _ in contents for run, record in runs.items()}
    records = {run: records[run] for run in _each_once(records)}
    statuses, varied = _statuses(records), contents[0][1] if len(contents) == 1 else None
    ignored = {} if varied else {"num_devices": None}
    exact = {run: settings.exactly(run, record) | ignored for run, record in records.items()}
    firsts = _firsts(records, exact, statuses)
    runs = {run: record for run, record in records.items() if firsts[run] == run}
    keys = [key | ignored for key in settings.keys_of(runs, [exact[run] for run in runs])]
    labels = dict(zip(runs, _labels(runs, keys, varied), strict=True))
    return [
        Member(run, record, *labels[firsts[run]], statuses[run] if run in runs else REPEAT)
        for run, record in records.items()
    ]


def members(folders: Folders) -> list[Member]:
    """Those that count as seeds, however far they have come."""
    found = listed(folders)
    _warn_of(each for each in found if each.status == REPEAT)
    return [each for each in found if each.status != REPEAT]


def trained_members(folders: Folders) -> list[Member]:
    return finished(listed(folders))


def finished(found: Sequence[Member]) -> list[Member]:
    """A half-trained run would pass for a seed of its condition. A report names the rest in `left_out`."""
    if not any(member.is_finished for member in found):
        is_lost = all(member.status in (DIVERGED, REPEAT) for member in found)
        advice = "their training diverged" if is_lost else "resume the training first"
        raise ValueError(f"no run has finished in {found[0].folder.parent}; {advice}")
    _warn_of(member for member in found if not member.is_finished)
    return [member for member in found if member.is_finished]


def left_out(found: Sequence[Member]) -> list[Row]:
    """A row for each run that `finished` leaves out, with its `status`."""
    return [
        labelled(each.labels, {"status": each.status}) | {"name": each.name}
        for each in found
        if not each.is_finished
    ]


def losses(found: Sequence[Member], name: str) -> Row:
    """How many seeds of this condition are missing from its figures, and why."""
    counts = Counter(member.status for member in found if member.name == name)
    return {status: counts[status] for status in (DIVERGED, UNFINISHED)}


def evaluation_seeds(found: Sequence[Member], seed: int) -> list[int]:
    """The seed of each run's episodes. A run that is alone in its condition takes the caller's."""
    seed, sizes = SEED("seed", seed), Counter(member.name for member in found)
    return [own_seed(each.folder, seed) if sizes[each.name] > 1 else seed for each in found]


def own_seed(folder: Path, seed: int) -> int:
    """A seed for this run alone. On shared episodes, the spread of runs would hide those episodes' luck.

    It follows from the record as it was stored, which neither a move nor a later release changes.
    """
    stored = read_json(folder / formats.RUN)
    parent = (stored.get("origin") or {}).get("digest", stored.get("init_from"))
    made_by = without_paths(
        subset(stored, ("learner", "params", "hyperparameters", "seed", "name", "computes"))
    )
    words = json.dumps([seed, made_by, parent], sort_keys=True)
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:4])


def status_of(folder: Path) -> str:
    return _statuses([folder])[folder]


def differing(values: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose value is not the same in all."""
    values = list(values)
    names = dict.fromkeys(name for each in values for name in each)
    return [name for name in names if any(each.get(name) != values[0].get(name) for each in values)]


def _each_once(paths: Iterable[Path]) -> list[Path]:
    firsts: dict[str, Path] = {}
    for path in paths:
        firsts.setdefault(os.path.realpath(path), path)
    return list(firsts.values())


def _runs_in(folder: Path) -> tuple[dict[Path, Record], list[str]]:
    """Each run's record, and the names that a sweep varies."""
    if not formats.is_sweep(folder):
        return {folder: formats.read_run(folder, LEARNERS)}, []
    sweep = formats.read_sweep(folder, LEARNERS)
    runs = {
        formats.member_folder(folder, member): read_member(folder, member, planned, LEARNERS)
        for member, planned in enumerate(sweep["members"])
    }
    return runs, sweep["vary"]


def _statuses(runs: Iterable[Path]) -> dict[Path, str]:
    """Only a sweep's table of results tells a run that diverged from one that was stopped."""
    places = {run: run.resolve() for run in runs}
    diverged = set()
    for sweep in filter(formats.is_sweep, {place.parent for place in places.values()}):
        if (sweep / RESULTS).is_file():
            with (sweep / RESULTS).open(encoding="utf-8-sig", errors="replace", newline="") as file:
                rows = [row for row in csv.DictReader(file) if row.get("status") == DIVERGED]
            diverged |= {sweep / str(row.get("run")) for row in rows}
    return {
        run: FINISHED if (run / weights.FINAL).exists() else DIVERGED if place in diverged else UNFINISHED
        for run, place in places.items()
    }


def _firsts(
    records: Mapping[Path, Record], exact: Mapping[Path, Row], statuses: Mapping[Path, str]
) -> dict[Path, Path]:
    """For each run, the one that counts among those with its settings and seed. A finished one goes first."""
    runs = sorted(records, key=lambda run: statuses[run] != FINISHED)
    identities = [(records[run]["seed"], records[run]["name"], exact[run]) for run in runs]
    return {run: runs[identities.index(each)] for run, each in zip(runs, identities, strict=True)}


def _labels(runs: Mapping[Path, Record], keys: list[Row], varied: list[str] | None) -> list[tuple[str, Row]]:
    """Each run's name and condition."""
    rows = settings.shown(runs, keys)
    columns = [name for name in differing(rows) if name != "num_devices"] if varied is None else varied
    conditions = [{name: setting(row, name) for name in columns} for row in rows]
    names = _names(list(runs), keys, conditions, is_one_sweep=varied is not None)
    if any(key["name"] for key in keys) or len(settings.distinct(conditions)) < len(set(names)):
        conditions = [{"name": name, **each} for name, each in zip(names, conditions, strict=True)]
    return list(zip(names, conditions, strict=True))


def _names(folders: list[Path], keys: list[Row], conditions: list[Row], is_one_sweep: bool) -> list[str]:
    """A name that was given to several conditions is followed by what tells them apart."""
    firsts = [keys.index(key) for key in keys]
    distinct = list(dict.fromkeys(firsts))

    def label(at: int) -> str:
        name, condition, folder = keys[at]["name"], conditions[at], folders[at].absolute()
        namesakes = [conditions[other] for other in distinct if keys[other]["name"] == name]
        telling = _telling(condition, namesakes if name or len(namesakes) > 1 else conditions)
        words = ", ".join(f"{setting} {brief(condition[setting])}" for setting in telling)
        if name and words and not is_one_sweep:
            warnings.warn(
                f"the runs named {name} differ in {', '.join(telling)}, so they are not pooled", stacklevel=2
            )
        fallback = folder.parent.name if formats.is_sweep(folder.parent) else folder.name
        return f"{name} ({words})" if name and words else name or words or fallback

    labels = settings.numbered(list(map(label, distinct)))
    return [labels[distinct.index(first)] for first in firsts]


def _telling(condition: Row, conditions: list[Row]) -> list[str]:
    """The settings that set it apart. A learner's own options count only among its conditions."""
    of_learners = {name for each in LEARNERS.values() for name in options_of(each.config_type)} - {"learner"}
    within = differing(each for each in conditions if each.get("learner") == condition.get("learner"))
    return [name for name in differing(conditions) if name in within or name not in of_learners]


def _warn_of(missing: Iterable[Member]) -> None:
    if words := ", ".join(f"{member.folder} ({member.status})" for member in missing):
        warnings.warn(f"these runs are left out: {words}", stacklevel=3)
