"""The runs in some folders, each with its seed and its condition: all else that affects what it learns."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jaxstaghunt.learners import LEARNERS
from jaxstaghunt.options import options_of, take
from jaxstaghunt.runs import formats, weights
from jaxstaghunt.runs.descriptions import brief, is_own, without_paths
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.inheritance import origin_of
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.records import settings_of
from jaxstaghunt.runs.stored_rules import setting
from jaxstaghunt.runs.sweeps import read_member

Folders = Sequence[str | os.PathLike] | str | os.PathLike


class Member(NamedTuple):
    folder: Path
    record: Record
    name: str  # Of its condition, and of no other.
    condition: Row  # The settings that tell the conditions apart, and `name` if any run was given one.

    @property
    def labels(self) -> Row:
        return {"run": str(self.folder), **self.condition, "seed": self.record["seed"]}

    @property
    def is_finished(self) -> bool:
        return (self.folder / weights.FINAL).exists()


def members(folders: Folders) -> list[Member]:
    """The runs in run and sweep folders. The columns of a condition are what one sweep varies, or else
    what differs.
    """
    paths = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    if not paths:
        raise ValueError("folders must list at least one run or sweep")
    contents = list(map(_runs_in, paths))
    found, varied = {run: record for runs, _ in contents for run, record in runs.items()}, contents[0][1]
    settings = _settings(found)
    columns = varied if len(paths) == 1 else [name for name in differing(settings) if name != "num_devices"]
    conditions = [{name: setting(each, name) for name in columns} for each in settings]
    names = _names(found, conditions, is_one_sweep=len(paths) == 1)
    if any(record["name"] for record in found.values()):
        conditions = [{"name": name, **each} for name, each in zip(names, conditions, strict=True)]
    listed = list(map(Member, found, found.values(), names, conditions))
    _warn_of_doubtful_seeds(listed)
    return listed


def trained_members(folders: Folders) -> list[Member]:
    """Those that have finished. A half-trained run would pass for a seed of its condition."""
    found = members(folders)
    if not any(member.is_finished for member in found):
        raise ValueError(f"no run has finished in {found[0].folder.parent}; resume the training first")
    if unfinished := [str(member.folder) for member in found if not member.is_finished]:
        warnings.warn(
            f"these runs have not finished, and are left out: {', '.join(unfinished)}", stacklevel=2
        )
    return [member for member in found if member.is_finished]


def differing(settings: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose value is not the same in all."""
    settings = list(settings)
    names = dict.fromkeys(name for each in settings for name in each)
    return [name for name in names if any(each.get(name) != settings[0].get(name) for each in settings)]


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


def _settings(found: Mapping[Path, Record]) -> list[Row]:
    """`init_from` names the origin. Equal values, such as 1 and 1.0, are written alike."""
    origins = [origin_of(folder, record, LEARNERS) for folder, record in found.items()]
    keys = [_origin_key(record, origin) for record, origin in zip(found.values(), origins, strict=True)]
    parents = [record["init_from"] for record in found.values()]

    def label(key: Any) -> str:
        alike = [at for at in range(len(keys)) if keys[at] == key]
        first, count = Path(parents[alike[0]]), len({parents[at] for at in alike})
        folder = f"{first.parent.name}/{first.name}" if first.name.startswith("run-") else first.name
        return (origins[alike[0]] or {}).get("name") or folder + (f" and {count - 1} more" * (count > 1))

    distinct = _distinct(key for key in keys if key)
    labels = _numbered(list(map(label, distinct)))
    rows = [
        _comparable(settings_of(record)) | {"init_from": labels[distinct.index(key)] if key else None}
        for record, key in zip(found.values(), keys, strict=True)
    ]
    keys = list(map(without_paths, rows))
    return [rows[keys.index(key)] for key in keys]


def _origin_key(record: Record, origin: Record | None) -> Any:
    """All that made the first weights but the seeds. An origin that is not known is its path."""
    if origin is None:
        return record["init_from"]
    settings = without_paths(_comparable(settings_of(origin))) | {"num_devices": None}
    return settings, origin["steps"], _origin_key(origin, origin.get("origin"))


def _comparable(value: Any) -> Any:
    """Without the words from which an object was made, which can be written in several ways."""
    if not isinstance(value, dict):
        return list(map(_comparable, value)) if isinstance(value, list) else value
    return (
        take(value, value.keys() - {"call"})
        if is_own(value)
        else {at: _comparable(value[at]) for at in value}
    )


def _names(found: Mapping[Path, Record], conditions: list[Row], is_one_sweep: bool) -> list[str]:
    """A name that was given to several conditions is followed by what tells them apart."""
    keys = [(record["name"], condition) for record, condition in zip(found.values(), conditions, strict=True)]
    distinct, folders = _distinct(keys), list(found)

    def label(name: str | None, condition: Row) -> str:
        namesakes = [each for other, each in distinct if other == name]
        telling = _telling(condition, namesakes if name or len(namesakes) > 1 else conditions)
        words = ", ".join(f"{setting} {brief(condition[setting])}" for setting in telling)
        if name and words and not is_one_sweep:
            warnings.warn(
                f"the runs named {name} differ in {', '.join(telling)}, so they are not pooled", stacklevel=2
            )
        folder = folders[keys.index((name, condition))].absolute()
        fallback = folder.parent.name if formats.is_sweep(folder.parent) else folder.name
        return f"{name} ({words})" if name and words else name or words or fallback

    labels = _numbered([label(*key) for key in distinct])
    return [labels[distinct.index(key)] for key in keys]


def _telling(condition: Row, conditions: list[Row]) -> list[str]:
    """The settings that set it apart. A learner's own options count only among its conditions."""
    of_learners = {name for each in LEARNERS.values() for name in options_of(each.config_type)} - {"learner"}
    within = differing(each for each in conditions if each.get("learner") == condition.get("learner"))
    return [name for name in differing(conditions) if name in within or name not in of_learners]


def _warn_of_doubtful_seeds(listed: Sequence[Member]) -> None:
    seeds: dict[tuple, Path] = {}
    firsts: dict[str, Path] = {}
    for folder, record, name, _ in listed:
        parent = (record.get("origin") or {}).get("digest", record["init_from"])
        if (first := seeds.setdefault((name, record["seed"], parent), folder)) != folder:
            warnings.warn(
                f"{first} and {folder} have the same settings and seed, yet count as two", stacklevel=2
            )
        values = [*settings_of(record).values(), *record["hyperparameters"]["partners"].values()]
        unrecorded = [brief(value) for value in values if is_own(value) and "settings" not in value]
        if unrecorded and (first := firsts.setdefault(name, folder)) != folder:
            message = (
                f"{first} and {folder} are pooled, though they recorded only the name of {unrecorded[0]}"
            )
            warnings.warn(message, stacklevel=2)


def _distinct(values: Iterable[Any]) -> list[Any]:
    """In order of appearance. They need not hash."""
    found: list[Any] = []
    for value in values:
        found += [] if value in found else [value]
    return found


def _numbered(labels: list[str]) -> list[str]:
    """Labels that read alike get a number each."""
    return [
        f"{label} #{labels[: at + 1].count(label)}" if labels.count(label) > 1 else label
        for at, label in enumerate(labels)
    ]
