"""An experiment as the plain values of `run.json`, and the way back."""

import dataclasses
import functools
import importlib.metadata
import platform
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax

from jaxstaghunt._core import tracing
from jaxstaghunt._core.options import ChoiceOrOwn, mapping, plain_options, subset
from jaxstaghunt._core.tracing import short_digest, versions_in
from jaxstaghunt.acting.interface import UsersPolicy
from jaxstaghunt.acting.scripted import Plain, Scripted
from jaxstaghunt.registry import rebuild
from jaxstaghunt.rule import Rule, read_rules
from jaxstaghunt.runs import descriptions, objects
from jaxstaghunt.runs.descriptions import Match, brief, is_own
from jaxstaghunt.runs.formats import FORMAT_VERSION, Learners, Record
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.stored_rules import described_rule, shipped_rule
from jaxstaghunt.runs.weights import Arrays
from jaxstaghunt.training.learner import IN_TRAINING, Experiment, Learner, experiment_of
from jaxstaghunt.training.policy import TrainedPolicy
from jaxstaghunt.training.setup import as_list, policy_of
from jaxstaghunt.training.tasks import plain_tasks

PACKAGES = ("jaxstaghunt", "jax", "jaxlib", "flax", "optax", "chex", "orbax-checkpoint", "numpy")
UNVERIFIED = (
    "its code and settings cannot be compared, since an older jaxstaghunt or another Python recorded it"
)


@dataclasses.dataclass(frozen=True)
class PartnerRun:
    """A partner that was read from a run folder."""

    entry: Record  # What stands for it in a record: the `run` folder and a `digest`.
    record: Record  # Its own, as it was stored.
    actors: Arrays
    policy: TrainedPolicy


def described(learner: Learner, settings: Mapping[str, Any], plugins: Plugins) -> Record:
    """The partners and the user's objects among the settings. `partners` lists each seat's members."""
    own = {
        name: _recorded(value, plugins)
        for name, value in subset(settings, learner.options).items()
        if isinstance(check := learner.options[name].metadata["check"], ChoiceOrOwn) and check.is_own(value)
    }
    seats = {str(seat): _recorded_seat(members, plugins) for seat, members in settings["partners"].items()}
    return own | {"partners": seats}


def to_record(experiment: Experiment, described: Record, plugins: Plugins) -> Record:
    learner, env, setup = experiment.learner, experiment.env, experiment.setup
    values = plain_options(setup) | plain_options(experiment.config)
    values |= {name: values[name][0] for name in setup.reward_weights if len(set(values[name])) == 1}
    rules = {"rules": list(map(described_rule, env.rules))} if env.rules else {}
    computes = _computes(experiment, trains=True)
    return {
        "format_version": FORMAT_VERSION,
        "learner": learner.name,
        "env": env.id,
        "params": env.params | {"observation": _recorded(env.params["observation"], plugins)} | rules,
        "hyperparameters": values | described | {"tasks": plain_tasks(setup.tasks)},
    } | ({"computes": computes} if computes else {})


def provenance() -> Record:
    """Where a run was started. Nothing reads it back."""
    versions = {"python": platform.python_version()} | {name: _version(name) for name in PACKAGES}
    return {"versions": versions, "device": jax.devices()[0].device_kind, "devices_found": jax.device_count()}


def from_record(
    record: Record,
    folder: Path,
    learners: Learners,
    own: Mapping[str, Any],
    plugins: Plugins,
    *,
    trains: bool,
    is_partner: bool = False,
) -> Experiment:
    """A user's objects come from `own`, by their option's name, or else from `plugins`.

    A run that `is_partner` only plays, but does so in another's training.
    """
    doubts: list[tuple[Match, str]] = []
    if record["learner"] not in learners:
        raise ValueError(f"{folder} needs the learner {record['learner']}, not {' or '.join(learners)}")

    def given_back(name: str, stored: Any, given: Any) -> Any:
        if given is None and is_own(stored) and (given := plugins.recorded_as(stored)) is None:
            raise ValueError(
                f"{folder} was trained with your own {name}, {brief(stored)}; give its --plugin "
                f"or, in Python, pass it as {name.partition('[')[0]}="
            )
        if given is not None:
            doubts.append(_compared(folder, name, stored, _recorded(given, plugins)))
        return stored if given is None else given

    params, values = dict(record["params"]), dict(record["hyperparameters"])
    params["observation"] = given_back("observation", params["observation"], own.get("observation"))
    params["rules"] = [
        given_back(*each) for each in _paired_rules(folder, params.get("rules", []), own.get("rules"))
    ]
    partners = {
        seat: [given_back(*each) for each in members]
        for seat, members in _paired_partners(folder, values.pop("partners"), own.get("partners") or {})
    }
    if not trains and is_own(values["reward"]):
        del values["reward"]  # A policy plays without it.
    for name in own.keys() - {"observation", "rules", "partners", *values}:
        given_back(name, None, own[name])
    values = {name: given_back(name, value, own.get(name)) for name, value in values.items()}
    try:
        env = rebuild(record["env"], params)
        experiment = experiment_of(learners[record["learner"]], env, values | {"partners": partners})
    except (ValueError, TypeError) as error:
        advice = " by this jaxstaghunt, and may need a newer one" if str(error).startswith("unknown") else ""
        raise ValueError(f"{folder} cannot be opened{advice}: {error}") from None
    computed, edited = descriptions.match_computed(record.get("computes"), _computes(experiment, trains))
    if computed is Match.EDITED:
        raise ValueError(
            f"{folder} was trained with your own {edited.removesuffix(IN_TRAINING)}, whose code has changed "
            "since, so that it computes something else; restore it and all that it reads"
        )
    if computed is not Match.SAME:
        _settle(doubts, trains or is_partner)
    return experiment


def _paired_rules(folder: Path, stored: Any, given: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each rule's name, its record, and the object that was given or that we ship."""
    try:
        shipped = list(map(shipped_rule, stored))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder} cannot be opened: {error}") from None
    if given is not None and len(given := read_rules(given)) != len(stored):
        raise ValueError(
            f"{folder} was trained with the rules {brief(stored)}, so rules must list {len(stored)}"
        )
    return zip((f"rules[{at}]" for at in range(len(stored))), stored, given or shipped, strict=True)


def _paired_partners(folder: Path, stored: Any, given: Any) -> Iterator[tuple[Any, list[tuple]]]:
    """For each member of each seat: its name, its record, and what was given. Runs come from their copies."""
    stored = {int(seat): as_list(entry) for seat, entry in mapping("partners", stored).items()}
    for seat in {*stored, *mapping("partners", given)}:
        name, members = f"partners[{seat!r}]", stored.get(seat, [None])
        ours = [None] * len(members) if given.get(seat) is None else as_list(given[seat])
        if len(ours) != len(members):
            raise ValueError(f"{name} must list as many players as {folder} was trained with, {len(members)}")
        pairs = zip(members, ours, strict=True)
        yield (
            seat,
            [(name, old, None if isinstance(old, PartnerRun) else _as_partner(new)) for old, new in pairs],
        )


def settings_of(record: Record) -> Record:
    """The learner, the game and the options, flat. With the origin, they are all that a condition is."""
    return {"learner": record["learner"], **record["params"], **record["hyperparameters"]}


def _recorded_seat(members: list, plugins: Plugins) -> Any:
    entries = [
        each.entry if isinstance(each, PartnerRun) else _recorded(_as_partner(each), plugins)
        for each in members
    ]
    return entries if len(entries) > 1 else entries[0]


def _as_partner(member: Any) -> Any:
    return member if member is None or isinstance(member, str) else policy_of(member)


def _recorded(value: Any, plugins: Plugins) -> Any:
    if isinstance(value, Scripted | Plain):
        return value.__name__
    if isinstance(value, Rule):
        return described_rule(value)
    if isinstance(value, str):
        return value
    call = plugins.call_of(objects.unwrapped(value) if isinstance(value, UsersPolicy) else value)
    return objects.describe(value) | ({"call": call} if call else {})


def _compared(folder: Path, name: str, stored: Any, given: Any) -> tuple[Match, str]:
    """Other settings are refused at once. Any other doubt is returned, since the traces may dispel it."""
    if not is_own(stored):
        if given != stored:
            raise ValueError(f"{folder} was trained with no {name} of your own, so it takes none")
        return Match.SAME, ""
    found = descriptions.match(stored, given) if is_own(given) else Match.OTHER
    complaint = f"{folder} was trained with the {name} {brief(stored)}"
    if found is Match.OTHER and "settings" in stored:
        raise ValueError(f"{complaint}, not {brief(given)}")
    doubts = {Match.OTHER: f", not {brief(given)}", Match.EDITED: ", whose code has changed since"}
    return found, complaint + doubts.get(found, f"; {UNVERIFIED}")


def _settle(doubts: list[tuple[Match, str]], trains: bool) -> None:
    """Where traces cannot be compared, an edit may be harmless. It stops only training, so that stored
    weights can always be opened.
    """
    for found, complaint in doubts:
        if found is Match.EDITED and trains:
            raise ValueError(f"{complaint}; restore it to go on")
        if found is not Match.SAME:
            warnings.warn(complaint, stacklevel=2)


def recorded_digests(tree: Any) -> list[str]:
    """Of the versions in it. One that cannot tell all ends in "?"."""
    return sorted(each.digest + "?" * bool(each.nonce) for each in versions_in(tree))


def _computes(experiment: Experiment, trains: bool) -> Record | None:
    """A digest of what each of the user's objects computes. Unless it `trains`, of those that play needs."""
    own = experiment.env.versions | experiment.versions
    own = {name: own[name] for name in own if trains or not (name == "reward" or name.endswith(IN_TRAINING))}
    trees = own | {f"partners[{seat}]": each for seat, each in experiment.setup.partners.items()}
    digests = {name: found for name, tree in trees.items() if (found := recorded_digests(tree))}
    return {"tracer": short_digest(_libraries(), tracing.settings()), "digests": digests} if digests else None


@functools.cache
def _libraries() -> str:
    """Traces change with these. Our source counts, since our version number does not follow each commit."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return short_digest(*map(_version, PACKAGES), *map(Path.read_bytes, sources))


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # Run from a checkout, without installing.
        return None
