"""A run, back from its folder."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.runs import checkpoints, formats, metrics, partner_runs, records, weights
from jaxstaghunt.runs.formats import Learners
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.training.policy import TrainedPolicy, trained_policy
from jaxstaghunt.training.updates import weight_shapes


@dataclasses.dataclass(frozen=True)
class Run:
    """An environment, the policy trained on it, and a row of metrics for each update that led there."""

    env: Env
    policy: TrainedPolicy = dataclasses.field(repr=False)
    metrics: list[Row] = dataclasses.field(repr=False)


def load(
    folder: Path, learners: Learners, steps: int | None, own: Mapping[str, Any], plugins: Plugins
) -> Run:
    record, _ = partner_runs.restored(formats.read_run(folder, learners), folder, plugins)
    experiment = records.from_record(record, folder, learners, own, plugins, trains=False)
    arrays, steps = checkpoints.stored_weights(folder, steps)
    learnt = weights.for_play(weight_shapes(experiment), arrays, f"the file of weights in {folder}")
    updates = experiment.setup.updates_in(experiment.setup.total_steps if steps is None else steps)
    return Run(experiment.env, trained_policy(experiment, learnt), metrics.read(folder, updates))
