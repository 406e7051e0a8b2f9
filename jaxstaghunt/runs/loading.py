"""A run, back from its folder: to play, to resume, or as another's partner.

No code is stored. The user's own objects come back by keyword or from a plugin, and are checked here.
"""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt._core.files import as_json
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import mapping, refuse_unknown
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.scripted import PLAYERS
from jaxstaghunt.acting.tempers import Temper
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.learners import LEARNERS, learner_named
from jaxstaghunt.registry import rebuild
from jaxstaghunt.rule import Rule, read_rules
from jaxstaghunt.runs import backgrounds, migrations, weights
from jaxstaghunt.runs.folder import PRETRAINED, PRETRAINED_GAME, Folder, Row, RunFolder
from jaxstaghunt.runs.migrations import Json
from jaxstaghunt.runs.record import UNVERIFIED, Record, computes_of, match_computed
from jaxstaghunt.runs.user_code import Match, brief, is_own, is_run, match, shipped_rule
from jaxstaghunt.runs.weights import Arrays
from jaxstaghunt.training.learner import IN_TRAINING, OF_LEARNING, Experiment, experiment_of
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.setup import SELF, Absent, as_list, is_self, policy_of
from jaxstaghunt.training.updates import weight_shapes

RULE_OF_THUMB = "impatient-v0"  # It hunts stags, and gives up after so many turns with none.
PATIENCE = 12  # The best on practice-v1; `./run study suites` tunes it.
SHORT_NAMES = (*PLAYERS, *PRETRAINED, RULE_OF_THUMB, backgrounds.PRACTICE)
NAMES: tuple[str, ...] = (*SHORT_NAMES, *backgrounds.NAMES)

Given = Mapping[str, Any]  # The user's objects, under the names of their options.


@dataclasses.dataclass(frozen=True)
class Run:
    """The result of training with any learner. It can be given wherever a player is expected.

    Attributes:
        env: The environment in which it was trained.
        policy: The trained `policies.Policy`. Any partners keep their seats in it.
        metrics: A dict for each update, with `steps`, `mean_return`, the losses and more.
    """

    env: Env
    policy: TrainedPolicy = dataclasses.field(repr=False)
    metrics: list[Row] = dataclasses.field(repr=False)
    # With these, a run that is given as a partner is copied as its folder would be.
    record: Record | None = dataclasses.field(default=None, repr=False, compare=False)
    folder: RunFolder | None = dataclasses.field(default=None, repr=False, compare=False)


def load_run(folder: RunFolder, given: Given | None = None) -> Run:
    experiment, policy, record = _load(folder, given or {})
    rows = folder.metrics(experiment.setup.updates_in(record.steps or experiment.setup.total_steps))
    return Run(experiment.env, policy, rows, record, RunFolder(folder.path, steps=folder.steps))


def load_policy(folder: RunFolder) -> TrainedPolicy:
    """Return a run's policy, with its partners. It reads no metrics."""
    return _load(folder, {})[1]


def built_in(name: str) -> Policy:
    """Return the shipped player of this name, whatever plugins or folders there are."""
    refuse_unknown([name], NAMES, "player")
    if name == RULE_OF_THUMB:
        return impatient(PATIENCE)
    if name in PRETRAINED:
        return load_partner(PRETRAINED[name], trains=False).policy
    return PLAYERS[name] if name in PLAYERS else backgrounds.player(name)


def home_game(name: str) -> str | None:
    """Return the id of the game in which a shipped player has learnt, or None if it has no networks."""
    if background := backgrounds.BACKGROUNDS.get(name.partition("/")[0]):
        return background.env
    return None if name in PLAYERS else PRETRAINED_GAME


def impatient(patience: int) -> Policy:
    """Return the rule of thumb, with any patience."""
    return Temper(patience=patience).playing(built_in("cooperator-v0"), built_in("defector-v0"))


def _load(folder: RunFolder, given: Given) -> tuple[Experiment, TrainedPolicy, Record]:
    """Load a run to play. Its own weights need no partners, so those that are lost fail only in play."""
    record = folder.record
    try:
        experiment, _ = rebuilt(folder, record, given, trains=False)
    except (ValueError, FileNotFoundError) as error:
        if given.get("partners") or not record.partners:
            raise
        absent = {
            seat: [SELF if is_self(each) else Absent(str(error)) for each in members]
            for seat, members in record.partners.items()
        }
        experiment = _Rebuilder(folder, record, given).experiment(absent, trains=False)
    arrays, steps = folder.weights()
    return experiment, _policy(experiment, arrays, folder), record.replace(steps=steps)


def _policy(experiment: Experiment, arrays: Arrays, folder: Folder) -> TrainedPolicy:
    source = f"the file of weights in {folder.path}"
    return trained_policy(experiment, weights.for_play(weight_shapes(experiment), arrays, source))


# Runs as partners. A run keeps a copy of their actors, and needs no other folder.


@dataclasses.dataclass(frozen=True)
class PartnerRun:
    """A run's actors, with their own encoder and none of the run's partners."""

    source: str  # The folder, with the steps of any kept weights.
    record: Record
    actors: Arrays
    policy: TrainedPolicy

    @property
    def digest(self) -> str:
        """A digest of the actors and of the settings as they were stored, which later options leave alone."""
        stored = self.record.as_stored()
        settings = np.frombuffer(as_json([stored["params"], stored["hyperparameters"]]), np.uint8)
        return weights.digest(self.actors | {"settings": settings})

    def check_game(self, env: Env) -> None:
        def act(env: Env) -> tuple:
            return self.policy.act(jax.random.key(0), env, blank_state(env), self.policy.initial_memory(env))

        try:
            jax.eval_shape(act, env)
        except ValueError as error:
            raise ValueError(f"partners: {self.source} cannot play this game: {error}") from None


def load_partner(folder: RunFolder, *, trains: bool, again: TrainedPolicy | None = None) -> PartnerRun:
    """Read a run's record and actors. It `trains` if it plays in another's training.

    The same run's policy, given `again`, brings any objects of the user's that it needs.
    """
    record, (arrays, steps) = folder.record, folder.weights()
    actors = weights.of_part("actor", arrays)
    if again is not None and weights.digest(_actors_of(again)) != weights.digest(actors):
        raise ValueError(f"partners lists a run with other weights than those in {folder}")
    return _partner(folder.absolute(), folder, record.replace(steps=steps), actors, trains, again)


def partner_of(run: Run, record: Record) -> PartnerRun:
    """Make a partner of a `Run` that was loaded or trained in Python."""
    source = run.folder.absolute() if run.folder else "a run in memory"
    folder = Folder(Path(source), learner=run.policy.learner)
    return _partner(source, folder, record, _actors_of(run.policy), True, run.policy)


def keep_partners(folder: Folder, partners: list[PartnerRun]) -> None:
    """Make the copies that a folder lacks."""
    for partner in partners:
        if not (copy := folder.copy_of(partner.digest)).exists():
            copy.write_copy(partner.record, partner.actors)


def _partner(
    source: str, folder: Folder, record: Record, actors: Arrays, trains: bool, again: TrainedPolicy | None
) -> PartnerRun:
    """Rebuild only what the actors need. Of the run's own partners, only who never learnt matters."""
    bare = record.replace(
        params=record.params | {"rules": []}, hyperparameters=record.hyperparameters | {"tasks": {}}
    )
    objects = {} if again is None else vars(again.config) | {"observation": again.encoder}
    given = {
        name: each
        for name, each in objects.items()
        if is_own(bare.settings.get(name)) and name not in OF_LEARNING
    }
    stand_ins = {seat: [PLAYERS["still"]] for seat in record.seats_without_learner}
    experiment = _Rebuilder(folder, bare, given).experiment(stand_ins, trains=False, is_partner=trains)
    policy = _policy(experiment, actors, folder).without_partners().replace(keeps_encoder=True)
    return PartnerRun(source, record, actors, policy)


def _actors_of(policy: TrainedPolicy) -> Arrays:
    return weights.of_part("actor", named_leaves(fetched(policy.weights)))


# From a record to an experiment


def rebuilt(
    folder: Folder, record: Record, given: Given, *, trains: bool
) -> tuple[Experiment, list[PartnerRun]]:
    """Return a record's experiment, and those of its partners that are runs. `folder` has their copies."""
    rebuilder = _Rebuilder(folder, record, given)
    partners = rebuilder.partners(trains)
    runs = [each for members in partners.values() for each in members if isinstance(each, PartnerRun)]
    return rebuilder.experiment(partners, trains=trains), runs


class _Rebuilder:
    """It puts an object in the place of each of a record's descriptions, and checks that it is the same."""

    def __init__(self, folder: Folder, record: Record, given: Given) -> None:
        self.folder, self.record, self.given = folder, record, given
        self._doubts: list[tuple[Match, str]] = []  # The objects' traces may yet dispel these.

    def experiment(self, partners: dict[int, list], *, trains: bool, is_partner: bool = False) -> Experiment:
        """Build the experiment. A run that `is_partner` only plays, but does so in another's training."""
        record, given, own_learner = self.record, self.given, self.folder.learner
        known = [own_learner.name] if own_learner else list(LEARNERS)
        if record.learner not in known:
            raise ValueError(
                f"{self.folder.path} needs the learner {record.learner}, not {' or '.join(known)}"
            )
        encoder = self._own("observation", record.params["observation"], given.get("observation"))
        params = record.params | {"observation": encoder, "rules": self._rules()}
        values = self._hyperparameters(trains) | {"partners": partners}
        with self._opening():
            env = rebuild(record.env, params)
            if not env.rules:  # A partner's are left out, but its networks have their sizes.
                env = dataclasses.replace(env, channels=record.channels)
            experiment = experiment_of(own_learner or learner_named(record.learner), env, values)
        self._check_code(experiment, trains, trains or is_partner)
        return experiment

    def partners(self, trains: bool) -> dict[int, list]:
        stored, given = self.record.partners, mapping("partners", self.given.get("partners") or {})
        seats = {}
        for seat in {*stored, *given}:
            name, members = f"partners[{seat!r}]", stored.get(seat, [None])
            pairs = zip(members, self._aligned(name, members, given.get(seat)), strict=True)
            seats[seat] = [self._member(name, *pair, trains) for pair in pairs]
        return seats

    def _aligned(self, name: str, members: list, given: object) -> list:
        """Return what was given for each member of a pool. One word may have stood for several runs."""
        listed = [None] * len(members) if given is None else as_list(given)
        if len(listed) < len(members):
            names = [each for each in members if isinstance(each, str)]
            others = [each for each in listed if not isinstance(each, str | os.PathLike) or each in names]
            if len(listed) > len(others) == sum(not is_run(each) for each in members):
                listed = [None if is_run(each) else others.pop(0) for each in members]
        if len(listed) != len(members):
            raise ValueError(
                f"{name} must list as many players as {self.folder.path} was trained with, {len(members)}"
            )
        return listed

    def _member(self, name: str, stored: Any, given: object, trains: bool) -> Policy | PartnerRun | str:
        if is_run(stored):
            return self._copied_run(stored, getattr(given, "policy", given), trains)
        found = self._own(name, stored, given if isinstance(given, str | None) else policy_of(given))
        if not isinstance(found, str) or is_self(found):
            return found
        with self._opening():
            return built_in(found)

    def _copied_run(self, entry: Json, again: object, trains: bool) -> PartnerRun:
        """Read a partner's copy or else its original, since a run may be stopped as it copies."""
        folder, copy = self.folder.path, self.folder.copy_of(entry["digest"])
        source = copy if copy.exists() else RunFolder.named(Path(entry["run"]), self.folder.plugins)
        if not source.path.exists():
            raise FileNotFoundError(f"{folder} lacks its copy of a partner, {copy}, and {source} has gone")
        run = load_partner(source, trains=trains, again=again if isinstance(again, TrainedPolicy) else None)
        if run.digest != entry["digest"]:
            raise ValueError(f"{source} no longer holds the partner that {folder} was trained with")
        return run

    def _rules(self) -> list[Rule]:
        stored, given = self.record.params.get("rules", []), self.given.get("rules")
        with self._opening():
            shipped = list(map(shipped_rule, stored))
        if given is not None and len(given := read_rules(given)) != len(stored):
            raise ValueError(
                f"{self.folder.path} was trained with the rules {brief(stored)}, "
                f"so rules must list {len(stored)}"
            )
        pairs = enumerate(zip(stored, given or shipped, strict=True))
        return [self._own(f"rules[{at}]", *pair) for at, pair in pairs]

    def _hyperparameters(self, trains: bool) -> dict[str, Any]:
        values = {name: value for name, value in self.record.hyperparameters.items() if name != "partners"}
        if not trains:
            values = {at: each for at, each in values.items() if not (at in OF_LEARNING and is_own(each))}
        for name in self.given.keys() - {"observation", "rules", "partners", *values}:
            self._own(name, None, self.given[name])  # It refuses an object for an option that the run lacks.
        return {name: self._own(name, value, self.given.get(name)) for name, value in values.items()}

    def _own(self, name: str, stored: Any, given: object) -> Any:
        """Return the object that was given or that a plugin has, or else the stored plain value."""
        if given is None and is_own(stored) and (given := self.folder.plugins.recorded_as(stored)) is None:
            raise ValueError(
                f"{self.folder.path} was trained with your own {name}, {brief(stored)}; give its --plugin "
                f"or, in Python, pass it as {name.partition('[')[0]}="
            )
        if given is None:
            return stored
        self._compare(name, stored, self.folder.plugins.recorded(given))
        return given

    def _compare(self, name: str, stored: Any, given: Any) -> None:
        """Refuse other settings at once, and note any other doubt."""
        if not is_own(stored):
            if given != stored:
                raise ValueError(
                    f"{self.folder.path} was trained with no {name} of your own, so it takes none"
                )
            return
        found = match(stored, given) if is_own(given) else Match.OTHER
        complaint = f"{self.folder.path} was trained with the {name} {brief(stored)}"
        if found is Match.OTHER and not migrations.has_only_a_name(stored):
            raise ValueError(f"{complaint}, not {brief(given)}")
        if found is not Match.SAME:
            doubts = {Match.OTHER: f", not {brief(given)}", Match.EDITED: ", whose code has changed since"}
            self._doubts.append((found, complaint + doubts.get(found, f"; {UNVERIFIED}")))

    def _check_code(self, experiment: Experiment, trains: bool, refuses_edits: bool) -> None:
        """Let the traces decide. Without them an edit may be harmless, so it stops training but not play."""
        computed, edited = match_computed(self.record.computes, computes_of(experiment, trains))
        if computed is Match.EDITED:
            raise ValueError(
                f"{self.folder.path} was trained with your own {edited.removesuffix(IN_TRAINING)}, whose "
                "code has changed since, so that it computes something else; restore it and all that it reads"
            )
        if computed is Match.SAME:
            return
        for found, complaint in self._doubts:
            if found is Match.EDITED and refuses_edits:
                raise ValueError(f"{complaint}; restore it to go on")
            warnings.warn(complaint, stacklevel=2)

    @contextlib.contextmanager
    def _opening(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError) as error:
            advice = " by this jaxstaghunt, and may need a newer one" * str(error).startswith("unknown")
            raise ValueError(f"{self.folder.path} cannot be opened{advice}: {error}") from None
