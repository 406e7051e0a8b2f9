"""A run's record, which `run.json` holds: how it is made, read and compared, and the way back to a run."""

import dataclasses
import functools
import importlib.metadata
import platform
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jaxtyping import PyTree

from jaxstaghunt._core import tracing
from jaxstaghunt._core.options import Boolean, option, subset
from jaxstaghunt.channels import Channel, Channels
from jaxstaghunt.env import IN_REPORTS
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.rule import locate_field
from jaxstaghunt.runs import migrations
from jaxstaghunt.runs.migrations import Json
from jaxstaghunt.runs.user_code import Match, brief, is_own, is_run, match, short_name
from jaxstaghunt.training.learner import IN_TRAINING, Experiment, Learner
from jaxstaghunt.training.setup import STEPS, Setup, as_list, is_self

FORMAT_VERSION = 1
PACKAGES = ("jaxstaghunt", "jax", "jaxlib", "flax", "optax", "chex", "orbax-checkpoint", "numpy")
UNVERIFIED = (
    "its code and settings cannot be compared, since an older jaxstaghunt or another Python recorded it"
)
# The types of what is read before the options' own checks see it.
REQUIRED_KEYS = {"env": str, "params": dict, "hyperparameters": dict, "seed": int, "saving": dict}
TYPES: dict[str, Any] = {
    "learner": str,
    "partners": dict,
    "channels": list,
    **dict.fromkeys(("name", "init_from"), str | None),
    **dict.fromkeys(("origin", "tasks", "computes"), dict | None),
    **dict.fromkeys(("total_steps", "num_envs", "rollout_length"), int),
}


@dataclasses.dataclass(frozen=True)
class Saving:
    """What a run writes on its way. None of it changes what is learnt."""

    checkpoint_every: int | None = option(
        None, STEPS, "environment steps between checkpoints", unset="one a minute"
    )
    keep_weights_every: int | None = option(
        None, STEPS, "environment steps between copies of the weights, kept to be played as FOLDER@STEPS"
    )
    tensorboard: bool = option(False, Boolean(), "also write the metrics for TensorBoard")


class Computes(NamedTuple):
    """Digests of what each of the user's objects computes, and one of the libraries that traced them."""

    tracer: str
    digests: Mapping[str, list]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """All that decides a run, in plain values. A user's object is its description."""

    learner: str
    env: str
    params: Json
    hyperparameters: Json
    computes: Computes | None
    seed: int
    name: str | None
    init_from: str | None
    saving: Json
    channels: Channels = ()  # With these, its actors can play as a partner without its rules.
    origin: "Record | None" = None  # The record of the parent that `init_from` names.
    steps: int | None = None  # Of the weights that the record goes with, unless they are final.
    digest: str | None = None  # Of those weights, in an origin.
    # As it was read, without newer options. Digests and seeds come from this, so that no release moves them.
    stored: Json | None = dataclasses.field(default=None, compare=False, repr=False)

    @classmethod
    def read(cls, stored: Json, path: Path, learner: Learner | None = None) -> "Record":
        """Check a stored record, and add what is newer than it. `learner` need not be in the table."""
        _refuse_damaged(stored, path)
        name = stored.get("learner", migrations.FORMER_LEARNER)
        config_type, computes, origin = (
            _config_type(name, learner),
            stored.get("computes"),
            stored.get("origin"),
        )
        return cls(
            learner=name,
            env=stored["env"],
            params=migrations.current_params(stored["params"], path),
            hyperparameters=migrations.current_hyperparameters(
                stored["hyperparameters"], name, config_type, path
            ),
            computes=Computes(computes["tracer"], computes["digests"]) if computes else None,
            seed=stored["seed"],
            name=stored.get("name"),
            init_from=stored.get("init_from"),
            saving=migrations.with_newer_options(stored["saving"], Saving, path),
            channels=tuple(Channel(*each) for each in stored.get("channels", ())),
            origin=cls.read(origin, path, learner) if origin else None,
            steps=stored.get("steps"),
            digest=stored.get("digest"),
            stored=stored,
        )

    def as_json(self) -> Json:
        return {"format_version": FORMAT_VERSION} | self._values()

    def as_stored(self) -> Json:
        """Return the record as its folder has it, with the `steps` of weights that are not final."""
        return (self.stored or self.as_json()) | ({} if self.steps is None else {"steps": self.steps})

    def _values(self) -> Json:
        origin = self.origin
        return {
            "learner": self.learner,
            "env": self.env,
            "params": self.params,
            "hyperparameters": self.hyperparameters,
            **({"computes": self.computes._asdict()} if self.computes else {}),
            **({"channels": list(map(list, self.channels))} if self.channels else {}),
            "seed": self.seed,
            "name": self.name,
            "init_from": self.init_from,
            "saving": self.saving,
            "origin": origin._values() | {"steps": origin.steps, "digest": origin.digest} if origin else None,
        }

    def replace(self, **changes: Any) -> "Record":
        return dataclasses.replace(self, **changes)

    @property
    def settings(self) -> Json:
        """The learner, the game and the options, flat. With the origin, they are all that a condition is."""
        return {"learner": self.learner, **self.params, **self.hyperparameters}

    @property
    def kinds(self) -> list[str]:
        return [agent["kind"] for agent in self.params["agent_config"]]

    @property
    def partners(self) -> dict[int, list]:
        """The members of each seat's pool: names, descriptions, and entries that stand for runs."""
        return {int(seat): as_list(entry) for seat, entry in self.hyperparameters["partners"].items()}

    @property
    def seats_without_learner(self) -> list[int]:
        return [seat for seat, members in self.partners.items() if not any(map(is_self, members))]

    @property
    def sizes(self) -> Setup:
        """A setup that has only the run's sizes, for counting its updates."""
        return Setup(**subset(self.hyperparameters, ("total_steps", "num_envs", "rollout_length")))


def _config_type(name: str, learner: Learner | None) -> type | None:
    if learner and learner.name == name:
        return learner.config_type
    return learner_named(name).config_type if name in LEARNERS else None


def refuse_other_format(stored: object, path: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if version != FORMAT_VERSION:
        advice = ", so upgrade it" if isinstance(version, int) and version > FORMAT_VERSION else ""
        raise ValueError(
            f"{path} has format_version {version!r}; this jaxstaghunt reads {FORMAT_VERSION}{advice}"
        )


def refuse_lacking(stored: Json, types: Mapping[str, type], path: Path) -> None:
    if lacking := [key for key, wanted in types.items() if not isinstance(stored.get(key), wanted)]:
        raise ValueError(f"{path} is damaged: it lacks {lacking[0]!r}")


def _refuse_damaged(stored: Json, path: Path) -> None:
    refuse_lacking(stored, REQUIRED_KEYS, path)
    values = stored["hyperparameters"] | stored
    for name, value in subset(values, TYPES).items():
        if not isinstance(value, TYPES[name]):
            raise ValueError(f"{path} is damaged: its {name} is {value!r}")
    computes = stored.get("computes")
    if computes and not ("tracer" in computes and isinstance(computes.get("digests"), dict)):
        raise ValueError(f"{path} is damaged: its computes is {computes!r}")
    for each in stored.get("channels", ()):
        if not isinstance(each, list) or list(map(type, each)) != [str, int, int]:
            raise ValueError(f"{path} is damaged: it has {each!r} among its channels")
    if not all(map(str.isdecimal, values.get("partners", ()))):
        raise ValueError(f"{path} is damaged: its partners are not listed by seat")
    members = (each for entry in values.get("partners", {}).values() for each in as_list(entry))
    for run in filter(is_run, members):
        if not isinstance(run["run"], str) or not re.fullmatch("[0-9a-f]{16}", str(run["digest"])):
            raise ValueError(f"{path} is damaged: it has {run!r} for a partner")


def setting(settings: Json, name: str) -> Any:
    """Return one of a record's flat settings, or a number of one of its rules, such as `Commons.rate`."""
    if "." not in name:
        return settings.get(name)
    place, field = locate_field(name, [(short_name(each), each["settings"]) for each in settings["rules"]])
    return settings["rules"][place]["settings"][field]


# What a user's objects compute, and where a run was started


def computes_of(experiment: Experiment, trains: bool) -> Computes | None:
    """Digest what each of the user's objects computes. Unless the run `trains`, only play counts."""
    versions = experiment.env.versions | experiment.versions
    trees: dict[str, PyTree] = {
        name: version
        for name, version in versions.items()
        if not name.endswith(IN_REPORTS) and (trains or not (name == "reward" or name.endswith(IN_TRAINING)))
    }
    trees |= {f"partners[{seat}]": each for seat, each in experiment.setup.partners.items()}
    digests = {name: found for name, tree in trees.items() if (found := digests_in(tree))}
    return Computes(tracing.short_digest(_libraries(), tracing.settings()), digests) if digests else None


def digests_in(tree: PyTree) -> list[str]:
    """Return the digests of the versions in a tree. One that cannot tell all ends in "?"."""
    return sorted(each.digest + "?" * bool(each.nonce) for each in tracing.versions_in(tree))


def match_computed(stored: Computes | None, given: Computes | None) -> tuple[Match, str]:
    """Compare the objects that `given` has, and name the first that differs.

    Equal digests prove that the objects behave alike, unless they end in "?". Unequal ones prove an edit
    only if the same versions of the libraries traced both.
    """
    if not stored or not given:
        return Match.UNKNOWN, ""
    for name, digests in given.digests.items():
        if stored.digests.get(name) != digests:
            return Match.EDITED if stored.tracer == given.tracer else Match.UNKNOWN, name
    return Match.UNKNOWN if "?" in str(given.digests) else Match.SAME, ""


def provenance() -> Json:
    """Describe the software and the hardware that start a run. Nothing reads this back."""
    versions = {"python": platform.python_version()} | {name: package_version(name) for name in PACKAGES}
    return {"versions": versions, "device": jax.devices()[0].device_kind, "devices_found": jax.device_count()}


@functools.cache
def package_version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:  # Run from a checkout, without installing.
        return None


@functools.cache
def _libraries() -> str:
    """Digest all that changes a trace. Our source counts, since our version does not follow each commit."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return tracing.short_digest(*map(package_version, PACKAGES), *map(Path.read_bytes, sources))


# Whether two runs are the same


def difference(stored: Record, given: Record) -> str | None:
    """Say in which setting two runs first differ. What cannot be compared gets a warning."""
    computed, edited = match_computed(stored.computes, given.computes)
    for name, before, now in _paired_settings(stored, given):
        found = match(before, now) if is_own(before) and is_own(now) and before != now else None
        if is_own(before) and is_run(now) and migrations.describes_a_run(before):
            found = Match.UNKNOWN
        elif computed is Match.SAME and found in (Match.UNKNOWN, Match.EDITED):
            continue
        if found is Match.UNKNOWN:
            message = f"the {name} {brief(now)} is taken to be the same, though {UNVERIFIED}"
            warnings.warn(message, stacklevel=2)
        elif found is Match.EDITED:
            return f"the code of its {name} {brief(before)} has changed"
        elif found is Match.OTHER or (found is None and without_paths(before) != without_paths(now)):
            return f"its {name} is {brief(before)}, not {brief(now)}"
    return f"the code of its {edited} has changed" if computed is Match.EDITED else None


def without_paths(value: Any) -> Any:
    """Blank the paths of partners from run folders, which are the same if their digests are."""
    if is_run(value):
        return value | {"run": ""}
    if isinstance(value, dict):
        return {name: without_paths(each) for name, each in value.items()}
    return list(map(without_paths, value)) if isinstance(value, list) else value


def _paired_settings(stored: Record, given: Record) -> Iterator[tuple[str, Any, Any]]:
    """Yield each setting's name and both values. Lists of partners and of rules go item by item."""

    def items(name: str, before: object, now: object) -> list[tuple[str, Any, Any]]:
        if isinstance(before, list) and isinstance(now, list) and len(before) == len(now):
            return [(f"{name}[{at}]", *pair) for at, pair in enumerate(zip(before, now, strict=True))]
        return [(name, before, now)]

    theirs, ours = (
        each.settings | each.saving | subset(vars(each), ("env", "seed", "name", "init_from"))
        for each in (stored, given)
    )
    for name in dict.fromkeys([*theirs, *ours]):
        before, now = theirs.get(name), ours.get(name)
        if name == "partners":
            for seat in sorted({*theirs[name], *ours[name]}):
                yield from items(f"partners[{seat}]", theirs[name].get(seat), ours[name].get(seat))
        elif name == "rules":
            yield from items(name, before, now)
        else:
            yield name, before, now
