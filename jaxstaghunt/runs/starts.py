"""A run's new folder, and where it takes up its work: at its end, at a checkpoint, or at the beginning."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstaghunt.files import folders
from jaxstaghunt.memory import fetched
from jaxstaghunt.runs import checkpoints, formats, metrics, partner_runs, records, weights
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


def create_folder(folder: Path, plan: Plan, inherited: Inheritance) -> None:
    """It keeps a copy of what it inherits and of its partners, so that it needs no other folder."""
    folders.create(folder, formats.RUN, plan.record | {"origin": inherited.origin} | records.provenance())
    partner_runs.keep(folder, plan.partner_runs)
    if inherited.arrays:
        weights.write(folder / weights.INITIAL, inherited.arrays)


def find_start(plan: Plan, folder: Path | None) -> Start:
    """It changes no file."""
    setup = plan.setup
    if folder and (final := _final_weights(folder)):
        learnt = weights.for_play(weight_shapes(plan.experiment), final, folder / weights.FINAL)
        return Start(setup.num_updates, metrics.read(folder, setup.num_updates), learnt=learnt)
    fresh = fetched(begin_once(plan.experiment, jax.random.key(plan.seed)))
    if folder:
        rows = metrics.read(folder)
        steps, arrays = checkpoints.newest(folder, at_most=len(rows) * setup.steps_per_update)
        if arrays:
            updates = setup.updates_in(steps)
            return Start(updates, rows[:updates], checkpoints.restored(arrays, fresh, folder))
    first = _first_weights(plan, fresh.learners.weights, _inherited(plan, folder))
    return Start(0, [], fresh._replace(learners=fresh.learners._replace(weights=first)))


def _first_weights(plan: Plan, fresh: Any, inherited: weights.Arrays) -> Any:
    first = weights.filled(fresh, weights.named(fresh) | inherited, plan.record["init_from"])
    if plan.setup.init_agents is None:
        return first
    groups = plan.experiment.groups
    inherits = np.isin(np.unique(groups), groups[list(plan.setup.init_agents)])
    return jax.tree.map(lambda old, new: np.where(inherits, old.T, new.T).T, first, fresh)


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
