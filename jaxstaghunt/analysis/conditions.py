"""The runs in some folders, each with its seed and its condition: all else that affects what it learns."""

import csv
import hashlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jaxstaghunt._core.options import SEED, options_of, subset
from jaxstaghunt.analysis import settings
from jaxstaghunt.analysis.statistics import labelled
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.runs.folder import RESULTS, Folder, Row, RunFolder, SweepFolder, folder_named, is_sweep
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.record import Record, setting, without_paths
from jaxstaghunt.runs.user_code import brief

OneFolder = str | os.PathLike | RunFolder | SweepFolder
Folders = Sequence[OneFolder] | OneFolder
AnyFolder = TypeVar("AnyFolder", bound=Folder)

FINISHED, UNFINISHED, DIVERGED = "finished", "unfinished", "diverged"
REPEAT = "repeat"  # A run with the settings and the seed of another, such as a copy of its folder.


class Member(NamedTuple):
    folder: RunFolder
    name: str  # Of its condition, and of no other.
    condition: Row  # The settings that tell the conditions apart, and `name` if they do not say it.
    status: str

    @property
    def record(self) -> Record:
        return self.folder.record

    @property
    def labels(self) -> Row:
        return {"run": str(self.folder), **self.condition, "seed": self.record.seed}

    @property
    def is_finished(self) -> bool:
        return self.status == FINISHED


def opened(folders: Folders, plugins: Plugins = NO_PLUGINS) -> list[RunFolder | SweepFolder]:
    """The run and sweep folders, each of which may end in `@STEPS` or `@all`."""
    given = [folders] if isinstance(folders, OneFolder) else list(folders)
    if not given:
        raise ValueError("folders must list at least one run or sweep")
    return [
        each if isinstance(each, RunFolder | SweepFolder) else folder_named(Path(each), plugins)
        for each in given
    ]


def listed(folders: Folders) -> list[Member]:
    """The runs in run and sweep folders, each once, by whatever paths it is named.

    The columns of a condition are what one sweep varies, or else what differs.
    """
    given = _each_once(opened(folders))
    found = _each_once(run for folder in given for run in folder.runs())
    statuses, varied = _statuses(found), _varied(given[0]) if len(given) == 1 else None
    ignored = {} if varied else {"num_devices": None}
    exact = {run: settings.exactly(run) | ignored for run in found}
    firsts = _firsts(exact, statuses)
    runs = [run for run in found if firsts[run] == run]
    keys = [key | ignored for key in settings.keys_of(runs, [exact[run] for run in runs])]
    labels = dict(zip(runs, _labels(runs, keys, varied), strict=True))
    return [Member(run, *labels[firsts[run]], statuses[run] if run in labels else REPEAT) for run in found]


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
        raise ValueError(f"no run has finished in {found[0].folder.path.parent}; {advice}")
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


def own_seed(folder: RunFolder, seed: int) -> int:
    """A seed for this run alone. On shared episodes, the spread of runs would hide those episodes' luck.

    It follows from the record as it was stored, which neither a move nor a later release changes.
    """
    stored = folder.record.as_stored()
    parent = (stored.get("origin") or {}).get("digest", stored.get("init_from"))
    made_by = without_paths(
        subset(stored, ("learner", "params", "hyperparameters", "seed", "name", "computes"))
    )
    words = json.dumps([seed, made_by, parent], sort_keys=True)
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:4])


def status_of(folder: RunFolder) -> str:
    return _statuses([folder])[folder]


def differing(values: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose value is not the same in all."""
    values = list(values)
    names = dict.fromkeys(name for each in values for name in each)
    return [name for name in names if any(each.get(name) != values[0].get(name) for each in values)]


def _each_once(folders: Iterable[AnyFolder]) -> list[AnyFolder]:
    firsts: dict[tuple, AnyFolder] = {}
    for folder in folders:
        firsts.setdefault((os.path.realpath(folder.path), folder.steps, folder.all_steps), folder)
    return list(firsts.values())


def _varied(folder: RunFolder | SweepFolder) -> list[str]:
    names = folder.record.vary if isinstance(folder, SweepFolder) else []
    return [*names, settings.WEIGHTS_AT] if folder.all_steps else names


def _statuses(runs: Iterable[RunFolder]) -> dict[RunFolder, str]:
    """Only a sweep's table of results tells a run that diverged from one that was stopped."""
    places = {run: run.path.resolve() for run in runs}
    diverged = set()
    for sweep in filter(is_sweep, {place.parent for place in places.values()}):
        if (sweep / RESULTS).is_file():
            with (sweep / RESULTS).open(encoding="utf-8-sig", errors="replace", newline="") as file:
                rows = [row for row in csv.DictReader(file) if row.get("status") == DIVERGED]
            diverged |= {sweep / str(row.get("run")) for row in rows}
    return {
        run: FINISHED if run.is_finished() else DIVERGED if place in diverged else UNFINISHED
        for run, place in places.items()
    }


def _firsts(exact: Mapping[RunFolder, Row], statuses: Mapping[RunFolder, str]) -> dict[RunFolder, RunFolder]:
    """For each run, the one that counts among those with its settings and seed. A finished one goes first."""
    runs = sorted(exact, key=lambda run: statuses[run] != FINISHED)
    identities = [(run.record.seed, run.record.name, exact[run]) for run in runs]
    return {run: runs[identities.index(each)] for run, each in zip(runs, identities, strict=True)}


def _labels(runs: list[RunFolder], keys: list[Row], varied: list[str] | None) -> list[tuple[str, Row]]:
    """Each run's name and condition."""
    rows = settings.shown(runs, keys)
    columns = [name for name in differing(rows) if name != "num_devices"] if varied is None else varied
    conditions = [{name: setting(row, name) for name in columns} for row in rows]
    names = _names([run.path for run in runs], keys, conditions, is_one_sweep=varied is not None)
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
        fallback = folder.parent.name if is_sweep(folder.parent) else folder.name
        return f"{name} ({words})" if name and words else name or words or fallback

    labels = settings.numbered(list(map(label, distinct)))
    return [labels[distinct.index(first)] for first in firsts]


def _telling(condition: Row, conditions: list[Row]) -> list[str]:
    """The settings that set it apart. A learner's own options count only among its conditions."""
    of_learners = {name for each in map(learner_named, LEARNERS) for name in options_of(each.config_type)}
    of_learners -= {"learner"}
    within = differing(each for each in conditions if each.get("learner") == condition.get("learner"))
    return [name for name in differing(conditions) if name in within or name not in of_learners]


def _warn_of(missing: Iterable[Member]) -> None:
    if words := ", ".join(f"{member.folder} ({member.status})" for member in missing):
        warnings.warn(f"these runs are left out: {words}", stacklevel=3)
