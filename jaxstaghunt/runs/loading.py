"""A run, back from its folder."""

import dataclasses
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.runs import checkpoints, formats, metrics, records, weights
from jaxstaghunt.runs.formats import Learners
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.weights import Arrays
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
    experiment = records.from_record(
        formats.read_run(folder, learners), folder, learners, own, plugins, trains=False
    )
    arrays, steps = stored_weights(folder, steps)
    learnt = weights.for_play(weight_shapes(experiment), arrays, f"the file of weights in {folder}")
    updates = experiment.setup.updates_in(experiment.setup.total_steps if steps is None else steps)
    return Run(experiment.env, trained_policy(experiment, learnt), metrics.read(folder, updates))


def stored_weights(folder: Path, steps: int | None = None) -> tuple[Arrays, int | None]:
    """The weights, and their steps unless they are final. An unfinished run gives its newest checkpoint's."""
    if steps is not None:
        if steps not in (kept := weights.kept_steps(folder)):
            raise ValueError(f"{folder} kept no weights at {steps!r} steps; keep_weights_every left {kept}")
        return weights.read(weights.kept_path(folder, int(steps))), int(steps)
    if (folder / weights.FINAL).exists():
        return weights.read(folder / weights.FINAL), None
    steps, arrays = checkpoints.newest(folder)
    if arrays is None:
        raise FileNotFoundError(f"{folder} has no weights yet: its training has not reached a checkpoint")
    warnings.warn(
        f"{folder} has not finished training; these are its weights at {steps:,} steps", stacklevel=3
    )
    return checkpoints.weights_in(arrays), steps
