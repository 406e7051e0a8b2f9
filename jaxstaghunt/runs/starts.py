"""A run's new folder, and where it takes up its work: at its end, at a checkpoint, or at the beginning."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstaghunt._core import files
from jaxstaghunt._core.files import explaining_write_errors
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.runs import checkpoints, formats, hosts, metrics, partner_runs, records, weights
from jaxstaghunt.runs.inheritance import Inheritance, inheritances
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plans import Plan
from jaxstaghunt.runs.programs import begin_once
from jaxstaghunt.training.updates import Training, weight_shapes


class Start(NamedTuple):
    updates: int
    rows: list[Row]
    training: Training | None = None  # Of a run that has yet to finish.
    learnt: Any = None  # The final weights of one that has.
    inherited: weights.Arrays | None = None  # What one at its beginning took from its parent.


def create_folder(
    folder: Path, plan: Plan, inherited: Inheritance, how_to_resume: str, in_sweep: bool = False
) -> None:
    record = plan.record | {"origin": inherited.origin} | records.provenance()
    with explaining_write_errors(folder, how_to_resume if in_sweep else "start again"):
        files.create(folder, formats.RUN, record)
    with explaining_write_errors(folder, how_to_resume):
        keep_copies(folder, plan, inherited.arrays)


def keep_copies(folder: Path, plan: Plan, inherited: weights.Arrays | None) -> None:
    """Make those that the folder lacks. With its partners and what it inherits, it needs no other folder."""
    partner_runs.keep(folder, plan.partner_runs)
    if inherited and not (folder / weights.INITIAL).exists():
        weights.write(folder / weights.INITIAL, inherited)


def find_start(plan: Plan, folder: Path | None) -> Start:
    """It changes no file. All processes must call it, since they build the first state together."""
    with hosts.failing_together():
        start, saved = _read_start(plan, folder)
    most, least = hosts.greatest(start.updates, -start.updates)
    if most != -least:
        raise ValueError(f"the processes find different work in {folder}; all must read the same folder")
    if start.learnt is not None:
        return start
    fresh = hosts.to_host(begin_once(plan.experiment.of_any_length(), jax.random.key(plan.seed)))
    with hosts.failing_together():
        if folder and saved:
            return start._replace(training=checkpoints.restored(saved, fresh, folder))
        first = _first_weights(plan, fresh.learners.weights, start.inherited or {})
        return start._replace(training=fresh._replace(learners=fresh.learners._replace(weights=first)))


def _read_start(plan: Plan, folder: Path | None) -> tuple[Start, weights.Arrays | None]:
    """Without its `training`, but with the checkpoint from which that is to come."""
    setup = plan.setup
    if folder and (final := _final_weights(folder)):
        learnt = weights.for_play(weight_shapes(plan.experiment), final, folder / weights.FINAL)
        return Start(setup.num_updates, metrics.read(folder, setup.num_updates), learnt=learnt), None
    if folder:
        rows = metrics.read(folder)
        steps, arrays = checkpoints.newest(folder, at_most=len(rows) * setup.steps_per_update)
        if arrays:
            updates = setup.updates_in(steps)
            return Start(updates, rows[:updates]), arrays
    return Start(0, [], inherited=_inherited(plan, folder)), None


def _first_weights(plan: Plan, fresh: Any, inherited: weights.Arrays) -> Any:
    own, source, groups = (
        weights.storable(named_leaves(fresh)),
        plan.record["init_from"],
        plan.experiment.groups,
    )
    first = weights.filled(fresh, own | inherited, source)
    if plan.setup.init_agents is None:
        return first
    inherits = np.isin(np.unique(groups), groups[list(plan.setup.init_agents)])
    mixed = {
        at: np.where(inherits, old.T, own[at].T).T
        for at, old in weights.storable(named_leaves(first)).items()
    }
    return weights.filled(fresh, mixed, source)


def _inherited(plan: Plan, folder: Path | None) -> weights.Arrays:
    if folder and (folder / weights.INITIAL).exists():
        return weights.read(folder / weights.INITIAL)
    (inherited,) = inheritances([plan])
    refuse_other_parent(plan.record, inherited)
    return inherited.arrays


def refuse_other_parent(record: formats.Record, inherited: Inheritance) -> None:
    if record.get("origin") and inherited.origin and record["origin"]["digest"] != inherited.origin["digest"]:
        raise ValueError(
            f"init_from: {record['init_from']} no longer holds the weights that were started from"
        )


def _final_weights(folder: Path) -> weights.Arrays | None:
    try:
        return weights.read(folder / weights.FINAL)
    except FileNotFoundError:
        return None
    except ValueError as error:
        warnings.warn(f"{error}; it will be made again", stacklevel=2)
        return None
