"""Partners that are runs. A run keeps a copy of their actors, and needs no other folder."""

import itertools
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt._core.files import as_json, read_json, write_atomically
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import mapping, refuse_unknown
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.policies import NAMES
from jaxstaghunt.runs import checkpoints, formats, records, weights
from jaxstaghunt.runs.descriptions import is_own, is_run
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.records import PartnerRun
from jaxstaghunt.training.learner import Learner
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.setup import SELF, Absent, as_list, by_seat, is_self
from jaxstaghunt.training.updates import weight_shapes

COPIES = "partners"
LEARNERS: dict[str, Learner] = {}
"""A partner may be of any learner. The table of learners, which lies above this package, fills it."""


def found(env: Env, partners: Any, plugins: Plugins) -> tuple[dict[int, list], list[PartnerRun]]:
    """The members of each seat with runs and folders read, and those runs. A folder goes before a name."""
    seats = by_seat(env, {} if partners is None else mapping("partners", partners))

    def read(member: Any) -> Any:
        if isinstance(getattr(member, "policy", None), TrainedPolicy) and getattr(member, "record", None):
            return _able_to_play(env, _of_run(member))
        if not isinstance(member, str | os.PathLike) or is_self(member):
            return member
        if isinstance(member, str) and is_built_in(member):
            return member
        if isinstance(member, str) and member.isidentifier() and not Path(member).exists():
            refuse_unknown([member], [*NAMES, SELF], "player or run folder")
        return _able_to_play(env, _read(Path(member), str(Path(member).absolute()), plugins, trains=True))

    seats = {seat: list(map(read, members)) for seat, members in seats.items()}
    return seats, _runs_in(seats)


def is_built_in(word: str, beside: Path = Path()) -> bool:
    """A folder takes a built-in player's name only if it holds a run or a sweep."""
    return word in NAMES and not ((beside / word / formats.RUN).exists() or formats.is_sweep(beside / word))


def restored(
    record: Record, folder: Path, plugins: Plugins, given: Any = None, *, trains: bool = True
) -> tuple[Record, list[PartnerRun]]:
    """The record with a `PartnerRun` in place of each entry for one, and those runs.

    A run that is `given` again in its place brings any objects of the user's that its copy needs.
    """

    def read(entry: Any, again: Any) -> Any:
        if not is_run(entry):
            return entry
        copy, original = folder / COPIES / entry["digest"], Path(entry["run"])
        source = copy if (copy / formats.RUN).exists() else original  # A run may be stopped as it copies.
        if not source.exists():
            raise FileNotFoundError(f"{folder} lacks its copy of a partner, {copy}, and {original} has gone")
        policy = getattr(again, "policy", again)
        run = _read(
            source, entry["run"], plugins, trains, policy if isinstance(policy, TrainedPolicy) else None
        )
        if run.entry != entry:
            raise ValueError(f"{source} no longer holds the partner that {folder} was trained with")
        return run

    values = record["hyperparameters"]
    given = {str(seat): as_list(entry) for seat, entry in mapping("partners", given or {}).items()}
    seats = {
        seat: list(map(read, as_list(entry), itertools.chain(given.get(seat, ()), itertools.repeat(None))))
        for seat, entry in values["partners"].items()
    }
    return record | {"hyperparameters": values | {"partners": seats}}, _runs_in(seats)


def without_partners(record: Record, reason: str) -> Record:
    """The record with a stand-in for each partner, which refuses to play for this reason."""
    values = record["hyperparameters"]
    seats = {
        seat: [each if is_self(each) else Absent(reason) for each in as_list(entry)]
        for seat, entry in values["partners"].items()
    }
    return record | {"hyperparameters": values | {"partners": seats}}


def keep(folder: Path, runs: Iterable[PartnerRun]) -> None:
    """The record comes last, since it marks a copy as whole."""
    for run in runs:
        if not ((copy := folder / COPIES / run.entry["digest"]) / formats.RUN).exists():
            copy.mkdir(parents=True, exist_ok=True)
            weights.write(copy / weights.FINAL, run.actors)
            write_atomically(copy / formats.RUN, as_json(run.record))


def as_stored(folder: Path, steps: int | None) -> Record:
    """A run's record as a copy of it keeps that: with the `steps` of its weights, unless they are final."""
    return read_json(folder / formats.RUN) | ({} if steps is None else {"steps": steps})


def policy_in(folder: Path, plugins: Plugins) -> TrainedPolicy:
    """With its own encoder, and none of its partners. It needs only the record and the actors."""
    return _read(folder, str(folder), plugins, trains=False).policy


def _runs_in(seats: Mapping[Any, list]) -> list[PartnerRun]:
    return [each for members in seats.values() for each in members if isinstance(each, PartnerRun)]


def _read(
    folder: Path, origin: str, plugins: Plugins, trains: bool, given: TrainedPolicy | None = None
) -> PartnerRun:
    formats.read_run(folder, LEARNERS)  # It says what else the folder is.
    arrays, steps = checkpoints.stored_weights(folder)
    actors = weights.of_part("actor", arrays)
    if given is not None and weights.digest(_actors_of(given)) != weights.digest(actors):
        raise ValueError(f"partners lists a run with other weights than those in {folder}")
    return _partner(as_stored(folder, steps), actors, folder, origin, plugins, trains, given)


def _of_run(run: Any) -> PartnerRun:
    """A `Run` that was loaded or trained in Python."""
    origin = str(run.folder.absolute()) if run.folder else "a run in memory"
    return _partner(run.record, _actors_of(run.policy), Path(origin), origin, Plugins(), True, run.policy)


def _partner(
    stored: Record,
    actors: weights.Arrays,
    folder: Path,
    origin: str,
    plugins: Plugins,
    trains: bool,
    given: TrainedPolicy | None,
) -> PartnerRun:
    """The digest is of the record as it was `stored`, which stays the same when options are added."""
    record = _for_play(formats.completed(stored, folder / formats.RUN, LEARNERS))
    objects = {} if given is None else vars(given.config) | {"observation": given.encoder}
    own = {name: each for name, each in objects.items() if is_own(records.settings_of(record).get(name))}
    experiment = records.from_record(record, folder, LEARNERS, own, plugins, trains=False, is_partner=trains)
    learnt = weights.for_play(weight_shapes(experiment), actors, f"the file of weights in {folder}")
    policy = trained_policy(experiment, learnt).without_partners().replace(keeps_encoder=True)
    settings = np.frombuffer(as_json([stored["params"], stored["hyperparameters"]]), np.uint8)
    return PartnerRun(
        {"run": origin, "digest": weights.digest(actors | {"settings": settings})}, stored, actors, policy
    )


def _actors_of(policy: TrainedPolicy) -> weights.Arrays:
    return weights.of_part("actor", named_leaves(fetched(policy.weights)))


def _for_play(record: Record) -> Record:
    """Without what its actors do not need. Of its own partners, only who never learnt matters."""
    values = record["hyperparameters"]
    seats = {
        seat: "still" for seat, entry in values["partners"].items() if not any(map(is_self, as_list(entry)))
    }
    return record | {
        "params": record["params"] | {"rules": []},
        "hyperparameters": values | {"tasks": {}, "partners": seats},
    }


def _able_to_play(env: Env, run: PartnerRun) -> PartnerRun:
    def act(env: Env) -> Any:
        return run.policy.act(jax.random.key(0), env, blank_state(env), run.policy.initial_memory(env))

    try:
        jax.eval_shape(act, env)
    except ValueError as error:
        raise ValueError(f"partners: {run.entry['run']} cannot play this game: {error}") from None
    return run
