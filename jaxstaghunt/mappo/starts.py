"""Where a run takes up its work: at its end, at its newest good checkpoint, or at the beginning."""

import warnings
from pathlib import Path
from typing import NamedTuple

import jax

from jaxstaghunt.mappo.inheritance import inheritance
from jaxstaghunt.mappo.loading import newest_checkpoint
from jaxstaghunt.mappo.plans import Plan
from jaxstaghunt.mappo.programs import begin_once
from jaxstaghunt.mappo.storage import checkpoints, metrics, weights
from jaxstaghunt.mappo.storage.metrics import Row
from jaxstaghunt.mappo.storage.naming import Arrays, filled, named
from jaxstaghunt.mappo.training import Training


class Start(NamedTuple):
    training: Training  # Of a finished run, only the weights mean anything.
    rows: list[Row]
    is_finished: bool = False


def find_start(plan: Plan, folder: Path | None) -> Start:
    """It changes no file."""
    fresh = jax.device_get(begin_once(plan.env, plan.config, jax.random.key(plan.seed)))
    if folder is None:
        return _beginning(fresh, inheritance(plan), plan.init_from)
    if final := _final_weights(folder):
        return Start(
            _with_weights(fresh, final, folder / weights.FINAL), metrics.read(folder), is_finished=True
        )
    steps, arrays = newest_checkpoint(folder, at_most=metrics.count(folder) * plan.config.steps_per_update)
    if arrays:
        return Start(
            checkpoints.restored(arrays, fresh, folder), metrics.read(folder, plan.config.updates_in(steps))
        )
    copy = folder / weights.INITIAL
    inherited = weights.read(copy) if copy.exists() else inheritance(plan)
    return _beginning(fresh, inherited, copy)


def _beginning(fresh: Training, inherited: Arrays, source: object) -> Start:
    """What is not inherited starts afresh."""
    return Start(_with_weights(fresh, named(fresh.learners.weights) | inherited, source), [])


def _with_weights(training: Training, arrays: Arrays, source: object) -> Training:
    learners = training.learners._replace(weights=filled(training.learners.weights, arrays, source))
    return training._replace(learners=learners)


def _final_weights(folder: Path) -> Arrays | None:
    try:
        return weights.read(folder / weights.FINAL)
    except FileNotFoundError:
        return None
    except ValueError as error:
        warnings.warn(f"{error}; it will be made again", stacklevel=2)
        return None
