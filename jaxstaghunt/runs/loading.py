"""A run, back from its folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.runs import checkpoints, formats, metrics, partner_runs, records, weights
from jaxstaghunt.runs.formats import Learners, Record
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.updates import weight_shapes


@dataclasses.dataclass(frozen=True)
class Run:
    """An environment, the policy trained on it, and a row of metrics for each update that led there."""

    env: Env
    policy: TrainedPolicy = dataclasses.field(repr=False)
    metrics: list[Row] = dataclasses.field(repr=False)
    # With these, a run that is given as a partner is copied as its folder would be.
    record: Record | None = dataclasses.field(default=None, repr=False, compare=False)
    folder: Path | None = dataclasses.field(default=None, repr=False, compare=False)


def load(
    folder: Path, learners: Learners, steps: int | None, own: Mapping[str, Any], plugins: Plugins
) -> Run:
    experiment = _for_play(formats.read_run(folder, learners), folder, learners, own, plugins)
    arrays, steps = checkpoints.stored_weights(folder, steps)
    learnt = weights.for_play(weight_shapes(experiment), arrays, f"the file of weights in {folder}")
    updates = experiment.setup.updates_in(experiment.setup.total_steps if steps is None else steps)
    policy, rows = trained_policy(experiment, learnt), metrics.read(folder, updates)
    return Run(experiment.env, policy, rows, partner_runs.as_stored(folder, steps), folder)


def _for_play(
    record: Record, folder: Path, learners: Learners, own: Mapping[str, Any], plugins: Plugins
) -> Experiment:
    """A run's own weights play without its partners, so those that cannot be had are refused only in play."""
    try:
        whole, _ = partner_runs.restored(record, folder, plugins, own.get("partners"), trains=False)
        return records.from_record(whole, folder, learners, own, plugins, trains=False)
    except (ValueError, FileNotFoundError) as error:
        if own.get("partners") or not record["hyperparameters"]["partners"]:
            raise
        alone = partner_runs.without_partners(record, str(error))
    return records.from_record(alone, folder, learners, own, plugins, trains=False)
