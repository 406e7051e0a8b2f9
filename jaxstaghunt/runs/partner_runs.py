"""Partners that come from run folders. A run keeps a copy of their actors, and needs no other folder."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.files.reading import read_json
from jaxstaghunt.files.writing import as_json, write_atomically
from jaxstaghunt.options import mapping, refuse_unknown
from jaxstaghunt.policies.interface import NAMES, RESERVED
from jaxstaghunt.runs import checkpoints, formats, records, weights
from jaxstaghunt.runs.descriptions import is_run
from jaxstaghunt.runs.formats import Record
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.records import PartnerRun
from jaxstaghunt.training.learner import Learner
from jaxstaghunt.training.partners import SELF, as_list, by_seat, is_self
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.updates import weight_shapes

COPIES = "partners"
LEARNERS: dict[str, Learner] = {}
"""A partner may be of any learner. The table of learners, which lies above this package, fills it."""


def found(env: Env, partners: Any, plugins: Plugins) -> tuple[dict[int, list], list[PartnerRun]]:
    """The members of each seat with folders read, and those runs. A reserved name goes before a folder."""
    seats = by_seat(env, {} if partners is None else mapping("partners", partners))

    def read(member: Any) -> Any:
        if not isinstance(member, str | os.PathLike) or member in (SELF, *RESERVED):
            return member
        if member in NAMES and not Path(member).is_dir():
            return member
        if isinstance(member, str) and member.isidentifier() and not Path(member).exists():
            refuse_unknown([member], [*NAMES, SELF], "player or run folder")
        return _able_to_play(env, _read(Path(member), str(Path(member).absolute()), plugins))

    return _each_member(read, seats)


def restored(record: Record, folder: Path, plugins: Plugins) -> tuple[Record, list[PartnerRun]]:
    """The record with a `PartnerRun` in place of each entry for one, and those runs."""

    def read(entry: Any) -> Any:
        if not is_run(entry):
            return entry
        copy, original = folder / COPIES / entry["digest"], Path(entry["run"])
        source = copy if (copy / formats.RUN).exists() else original  # A run may be stopped as it copies.
        if not source.exists():
            raise FileNotFoundError(f"{folder} lacks its copy of a partner, {copy}, and {original} has gone")
        run = _read(source, entry["run"], plugins)
        if run.entry != entry:
            raise ValueError(f"{source} no longer holds the partner that {folder} was trained with")
        return run

    values = record["hyperparameters"]
    seats, runs = _each_member(read, values["partners"])
    return record | {"hyperparameters": values | {"partners": seats}}, runs


def keep(folder: Path, runs: Iterable[PartnerRun]) -> None:
    """The record comes last, since it marks a copy as whole."""
    for run in runs:
        if not ((copy := folder / COPIES / run.entry["digest"]) / formats.RUN).exists():
            copy.mkdir(parents=True, exist_ok=True)
            weights.write(copy / weights.FINAL, run.actors)
            write_atomically(copy / formats.RUN, as_json(run.record))


def policy_in(folder: Path, plugins: Plugins) -> TrainedPolicy:
    """With its own encoder, and none of its partners. It needs only the record and the actors."""
    return _read(folder, str(folder), plugins).policy


def _each_member(function: Callable, seats: Mapping) -> tuple[dict, list[PartnerRun]]:
    seats = {seat: list(map(function, as_list(entry))) for seat, entry in seats.items()}
    return seats, [each for members in seats.values() for each in members if isinstance(each, PartnerRun)]


def _read(folder: Path, origin: str, plugins: Plugins) -> PartnerRun:
    record = _for_play(formats.read_run(folder, LEARNERS))
    experiment = records.from_record(record, folder, LEARNERS, {}, plugins, trains=False)
    actors = weights.of_part("actor", checkpoints.stored_weights(folder)[0])
    learnt = weights.for_play(weight_shapes(experiment), actors, f"the file of weights in {folder}")
    policy = trained_policy(experiment, learnt).without_partners().replace(keeps_encoder=True)
    stored = read_json(folder / formats.RUN)  # Unlike `record`, it stays the same when options are added.
    settings = np.frombuffer(as_json([stored["params"], stored["hyperparameters"]]), np.uint8)
    return PartnerRun(
        {"run": origin, "digest": weights.digest(actors | {"settings": settings})}, stored, actors, policy
    )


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
