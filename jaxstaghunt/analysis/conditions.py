"""Which runs are seeds of one condition. A condition is all that affects what a run learns, but its seed.

A run's parent or partner is known either *exactly*, by its weights, or *by its condition*.
"""

import csv
import hashlib
import json
import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jaxstaghunt._core.options import SEED, options_of, subset
from jaxstaghunt.analysis.statistics import Row, labelled
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.runs.folder import (
    DIVERGED,
    FINISHED,
    RESULTS,
    UNFINISHED,
    Folder,
    RunFolder,
    SweepFolder,
    folder_named,
    is_sweep,
    parent_of,
)
from jaxstaghunt.runs.migrations import Json, has_only_a_name
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.record import Record, setting, without_paths
from jaxstaghunt.runs.user_code import brief, is_own, is_run
from jaxstaghunt.training.setup import as_list

OneFolder = str | os.PathLike | RunFolder | SweepFolder
Folders = Sequence[OneFolder] | OneFolder
AnyFolder = TypeVar("AnyFolder", bound=Folder)
Value = TypeVar("Value")

REPEAT = "repeat"  # A run with the settings and the seed of another, such as a copy of its folder.
WEIGHTS_AT = "weights_at"  # The setting that tells a run's kept weights apart.


class Replicate(NamedTuple):
    """A run, as one seed of its condition."""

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


def replicates(folders: Folders, plugins: Plugins = NO_PLUGINS) -> list[Replicate]:
    """List the runs in run and sweep folders, each once, by whatever paths it is named.

    A path may end in `@STEPS` or `@all`. A condition's columns are what one sweep varies, or what differs.
    """
    named = [folders] if isinstance(folders, OneFolder) else list(folders)
    if not named:
        raise ValueError("folders must list at least one run or sweep")
    given = _each_once(
        each if isinstance(each, RunFolder | SweepFolder) else folder_named(Path(each), plugins)
        for each in named
    )
    found = _each_once(run for folder in given for run in folder.runs())
    statuses, varied = statuses_of(found), _varied(given[0]) if len(given) == 1 else None
    ignored = {} if varied else {"num_devices": None}
    exact = {run: _exact_key(run) | ignored for run in found}
    originals = _originals(exact, statuses)
    runs = [run for run in found if originals[run] == run]
    keys = [key | ignored for key in _condition_keys(runs, [exact[run] for run in runs])]
    labels = dict(zip(runs, _labels(runs, keys, varied), strict=True))
    return [
        Replicate(run, *labels[originals[run]], statuses[run] if run in labels else REPEAT) for run in found
    ]


def without_repeats(found: Sequence[Replicate]) -> list[Replicate]:
    """Keep the runs that count as seeds, however far they have come, and warn of the others."""
    _warn_of(each for each in found if each.status == REPEAT)
    return [each for each in found if each.status != REPEAT]


def finished(found: Sequence[Replicate]) -> list[Replicate]:
    """Keep the finished runs, and warn of the others: a half-trained one would pass for a seed."""
    if not any(each.is_finished for each in found):
        is_lost = all(each.status in (DIVERGED, REPEAT) for each in found)
        advice = "their training diverged" if is_lost else "resume the training first"
        raise ValueError(f"no run has finished in {found[0].folder.path.parent}; {advice}")
    _warn_of(each for each in found if not each.is_finished)
    return [each for each in found if each.is_finished]


def left_out(found: Sequence[Replicate]) -> list[Row]:
    """Return a row for each run that `finished` leaves out, with its `status`."""
    others = (each for each in found if not each.is_finished)
    return [labelled(each.labels, {"status": each.status}) | {"name": each.name} for each in others]


def lost_seeds(found: Sequence[Replicate], name: str) -> Row:
    """Count the seeds that are missing from a condition's figures, by their status."""
    counts = Counter(each.status for each in found if each.name == name)
    return {status: counts[status] for status in (DIVERGED, UNFINISHED)}


def with_evaluation_seeds(found: Sequence[Replicate], seed: int) -> list[tuple[Replicate, int]]:
    """Pair each run with the seed of its episodes. One that is alone in its condition takes the caller's."""
    seed, sizes = SEED("seed", seed), Counter(each.name for each in found)
    return [(each, own_seed(each.folder, seed) if sizes[each.name] > 1 else seed) for each in found]


def own_seed(folder: RunFolder, seed: int) -> int:
    """Return a seed for this run alone. On shared episodes, the spread of runs would hide their luck.

    It follows from the record as it was stored, which neither a move nor a later release changes.
    """
    stored = folder.record.as_stored()
    parent = (stored.get("origin") or {}).get("digest", stored.get("init_from"))
    made_by = subset(stored, ("learner", "params", "hyperparameters", "seed", "name", "computes"))
    words = json.dumps([seed, without_paths(made_by), parent], sort_keys=True)
    return int.from_bytes(hashlib.sha256(words.encode()).digest()[:4])


def statuses_of(runs: Iterable[RunFolder]) -> dict[RunFolder, str]:
    """Return each run's status. Only a sweep's table tells a run that diverged from one that was stopped."""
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


def differing(values: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the names whose value is not the same in all of these dicts."""
    values = list(values)
    names = dict.fromkeys(name for each in values for name in each)
    return [name for name in names if any(each.get(name) != values[0].get(name) for each in values)]


def copy_of(partner: Json, holders: Iterable[Folder]) -> RunFolder | None:
    """Return the copy of a recorded partner that one of these run folders keeps."""
    copies = (holder.copy_of(partner["digest"]) for holder in holders)
    return next((copy for copy in copies if copy.exists()), None)


def _each_once(folders: Iterable[AnyFolder]) -> list[AnyFolder]:
    firsts: dict[tuple, AnyFolder] = {}
    for folder in folders:
        firsts.setdefault((os.path.realpath(folder.path), folder.steps, folder.all_steps), folder)
    return list(firsts.values())


def _varied(folder: RunFolder | SweepFolder) -> list[str]:
    names = folder.record.vary if isinstance(folder, SweepFolder) else []
    return [*names, WEIGHTS_AT] if folder.all_steps else names


def _originals(exact: dict[RunFolder, Row], statuses: dict[RunFolder, str]) -> dict[RunFolder, RunFolder]:
    """Map each run to the one that counts for its settings and seed, if possible a finished one."""
    runs = sorted(exact, key=lambda run: statuses[run] != FINISHED)
    identities = [(run.record.seed, run.record.name, exact[run]) for run in runs]
    return {run: runs[identities.index(each)] for run, each in zip(runs, identities, strict=True)}


def _warn_of(missing: Iterable[Replicate]) -> None:
    if words := ", ".join(f"{each.folder} ({each.status})" for each in missing):
        warnings.warn(f"these runs are left out: {words}", stacklevel=3)


# Keys: settings, written so that those of one condition are equal and those of two are not.


def _exact_key(run: RunFolder) -> Row:
    """Return all that made a run but its seed. A parent whose weights are not known is its path."""
    origin = run.origin_of(run.record)
    return _key(run.record, []) | {"init_from": origin.digest if origin else run.record.init_from} | _own(run)


def _condition_keys(runs: Sequence[RunFolder], exact: Sequence[Row]) -> list[Row]:
    """Return keys that are equal for the runs that are independent seeds of one condition.

    Parents or partners of one condition are alike only while each run has its own. Runs that share one
    share its luck, so beside runs that have another, they are a condition of their own.
    """
    general = [
        _with_parents(run.record.replace(origin=run.origin_of(run.record)), [run])
        | _own(run)
        | {"name": run.record.name}
        for run in runs
    ]
    keys = [dict(each) for each in general]
    for at, key in enumerate(keys):
        for name in ("init_from", "partners"):
            sources = [ours[name] for ours, other in zip(exact, general, strict=True) if other == general[at]]
            if 1 < len(_distinct(sources)) < len(sources):
                key[name] = exact[at][name]
    return keys


def _key(record: Record, holders: list[Folder]) -> Row:
    """Return a record's settings. A partner is known by its condition if any of the `holders` copied it."""
    settings = _without_calls(record.settings)
    pools = {seat: _pool_key(as_list(entry), holders) for seat, entry in settings["partners"].items()}
    digests = record.computes.digests if record.computes else {}  # Of what a user's objects compute.
    computes = {name: sorted(set(each)) if "partners" in name else each for name, each in digests.items()}
    return without_paths(settings) | {"partners": pools, "computes": computes}


def _with_parents(record: Record, holders: list[Folder]) -> Row:
    """Return a record's key, with the condition of its parent in the place of that parent."""
    if record.origin and (parent := parent_of(record)):
        return _key(record, holders) | {"init_from": _key_of_other(record.origin, [*holders, parent])}
    return _key(record, holders) | {"init_from": record.init_from}


def _key_of_other(record: Record, holders: list[Folder]) -> Row:
    return _with_parents(record, holders) | {"num_devices": None, "steps": record.steps}


def _pool_key(members: list, holders: list[Folder]) -> list:
    """Return each member of a pool with its odds, sorted, since their order makes no difference to a draw."""

    def known(member: Json | str) -> Json | str:
        if isinstance(member, dict) and is_run(member) and (copy := copy_of(member, holders)):
            return _key_of_other(copy.record, [*holders, RunFolder.named(Path(member["run"]))])
        return without_paths(member)

    entries = without_paths(members)
    counts = {entries.index(entry): entries.count(entry) for entry in entries}
    odds = [[known(members[at]), count // math.gcd(*counts.values())] for at, count in counts.items()]
    return sorted(odds, key=lambda each: json.dumps(each, sort_keys=True))


def _without_calls(value: Any) -> Any:
    """Remove the words from which a user's object was made, which can be written in several ways."""
    if is_own(value):
        return subset(value, value.keys() - {"call"})
    if isinstance(value, dict):
        return {name: _without_calls(each) for name, each in value.items()}
    return list(map(_without_calls, value)) if isinstance(value, list) else value


def _own(run: RunFolder) -> Row:
    return {"source": _source(run), WEIGHTS_AT: run.steps or "final"}


def _source(run: RunFolder) -> str | tuple[str, int] | None:
    """Set apart a run that recorded only the name of a user's object, which is too little to pool it.

    Such a run stands for its own folder, or for the seeds of one condition of its sweep.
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


# Labels: how tables name the conditions.


def _labels(runs: list[RunFolder], keys: list[Row], varied: list[str] | None) -> list[tuple[str, Row]]:
    """Return the name and the columns of each run's condition."""
    rows = _shown_settings(runs, keys)
    columns = [name for name in differing(rows) if name != "num_devices"] if varied is None else varied
    conditions = [{name: setting(row, name) for name in columns} for row in rows]
    names = _names([run.path for run in runs], keys, conditions, is_one_sweep=varied is not None)
    if any(key["name"] for key in keys) or len(_distinct(conditions)) < len(set(names)):
        conditions = [{"name": name, **each} for name, each in zip(names, conditions, strict=True)]
    return list(zip(names, conditions, strict=True))


def _shown_settings(runs: Sequence[RunFolder], keys: Sequence[Row]) -> list[Row]:
    """Return each run's settings, with equal keys written alike, and the parent's name as `init_from`."""
    records = [run.record for run in runs]
    rows = [_without_calls(record.settings) for record in records]

    def alike(name: str, value: object) -> list[int]:
        return [at for at, key in enumerate(keys) if key[name] == value]

    def origin(places: list[int]) -> str:
        first, parent = places[0], Path(records[places[0]].init_from or "")
        folder = f"{parent.parent.name}/{parent.name}" if parent.name.startswith("run-") else parent.name
        others = len({records[at].init_from for at in places}) - 1
        found = runs[first].origin_of(records[first])
        return (found and found.name) or folder + f" and {others} more" * (others > 0)

    def partners(places: list[int]) -> Json | str:
        others = len(_distinct(_key(records[at], [])["partners"] for at in places)) - 1
        first = rows[places[0]]["partners"]
        return f"{_in_words('partners', first)} and {others} more" if others else first

    origins = _distinct(key["init_from"] for key in keys if key["init_from"])
    labels = numbered([origin(alike("init_from", each)) for each in origins])
    return [
        rows[keys.index(key)]
        | {"partners": partners(alike("partners", key["partners"])), WEIGHTS_AT: key[WEIGHTS_AT]}
        | {"init_from": labels[origins.index(key["init_from"])] if key["init_from"] else None}
        for key in keys
    ]


def _names(folders: list[Path], keys: list[Row], conditions: list[Row], is_one_sweep: bool) -> list[str]:
    """Name each run's condition. A name that was given to several is followed by what tells them apart."""
    firsts = [keys.index(key) for key in keys]
    distinct = list(dict.fromkeys(firsts))

    def label(at: int) -> str:
        name, condition, folder = keys[at]["name"], conditions[at], folders[at].absolute()
        namesakes = [conditions[other] for other in distinct if keys[other]["name"] == name]
        among = namesakes if name or len(namesakes) > 1 else conditions
        telling = _telling(condition, among)
        words = described(condition, among) if telling else ""
        if name and words and not is_one_sweep:
            message = f"the runs named {name} differ in {', '.join(telling)}, so they are not pooled"
            warnings.warn(message, stacklevel=2)
        fallback = folder.parent.name if is_sweep(folder.parent) else folder.name
        return f"{name} ({words})" if name and words else name or words or fallback

    labels = numbered(list(map(label, distinct)))
    return [labels[distinct.index(first)] for first in firsts]


def described(condition: Mapping[str, Any], among: Sequence[Mapping[str, Any]]) -> str:
    """Write the settings that set a condition apart from the others, or all of them if none does."""
    words = []
    for name in _telling(condition, among) or condition:
        value, others = _by_trait(condition[name]), [_by_trait(each.get(name)) for each in among]
        if name == "agent_config" and all(isinstance(each, dict) for each in others):
            value = subset(value, differing(others) or value)  # A whole roster would fill the figure.
        words.append(f"{name} {_in_words(name, value)}")
    return ", ".join(words)


def _by_trait(value: Any) -> Any:
    """Turn a list of agents into a list for each of their traits, and leave any other value as it is."""
    if not (
        value and isinstance(value, list) and all(isinstance(each, dict) and "kind" in each for each in value)
    ):
        return value
    return {trait: [each.get(trait) for each in value] for trait in value[0]}


def _in_words(name: str, value: Any) -> str:
    """Write the value of a setting as a legend would, without the brackets of its JSON."""
    if is_own(value) or is_run(value) or not isinstance(value, dict | list):
        return brief(value)
    if not value:
        return "none"
    if isinstance(value, list):
        items = [_in_words("", each) for each in value]
        is_nested = any(isinstance(each, list) for each in value)
        return ("; " if is_nested else "/" if isinstance(value[0], int | float) else "+").join(items)
    if name == "partners":
        return " and ".join(f"{_in_words('', pool)} in seat {seat}" for seat, pool in value.items())
    return " and ".join(f"{key} {_in_words(key, each)}" for key, each in value.items())


def _telling(condition: Mapping[str, Any], conditions: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the settings that set a condition apart. A learner's options count only among its conditions."""
    of_learners = {name for each in map(learner_named, LEARNERS) for name in options_of(each.config_type)}
    of_learners -= {"learner"}
    within = differing(each for each in conditions if each.get("learner") == condition.get("learner"))
    return [name for name in differing(conditions) if name in within or name not in of_learners]


def _distinct(values: Iterable[Value]) -> list[Value]:
    """Return each value once, in order of appearance. They need not hash."""
    listed = list(values)
    return [value for at, value in enumerate(listed) if listed.index(value) == at]


def numbered(labels: list[str]) -> list[str]:
    """Give a number to each of the labels that read alike."""
    return [
        f"{label} #{labels[: at + 1].count(label)}" if labels.count(label) > 1 else label
        for at, label in enumerate(labels)
    ]
