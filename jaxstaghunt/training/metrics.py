"""The metrics of an update. Each is a sum and a count, so that parts of unequal size pool rightly."""

from functools import partial
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.indexing import merged
from jaxstaghunt.acting.play import Outcome
from jaxstaghunt.acting.turns import FAULTS
from jaxstaghunt.env import Env
from jaxstaghunt.training import sharding
from jaxstaghunt.training.setup import Setup
from jaxstaghunt.training.tasks import Task, task_numbers


class SumCount(NamedTuple):
    total: Float[Array, "*batch"]
    size: Int[Array, "*batch"]

    @property
    def mean(self) -> Float[Array, "*batch"]:
        """The mean, or 0 if nothing counted."""
        return self.total / jnp.maximum(self.size, 1)


Metrics = dict[str, SumCount | Array]  # A `SumCount` is reported as its mean over all devices.


class EpisodeStats(NamedTuple):
    """An episode after a turn, and before any reset. Leading axes are turns and environments."""

    ended: Bool[Array, "*batch"]
    outcome: Outcome
    returns: Float[Array, "*batch N"]
    spawned: Bool[Array, "*batch N"]
    task: Task
    fault: Int[Array, "*batch"] | None


def sum_count(samples: Array, counts: Bool[Array, "*samples"]) -> SumCount:
    """Sum the samples that count, on this device."""
    chex.assert_equal_shape([samples, counts])
    samples, counts = samples.ravel(), counts.ravel()  # A CPU is slow to sum over short last axes.
    return SumCount(jnp.sum(samples, where=counts, dtype=jnp.float32), counts.sum(dtype=jnp.int32))


def metrics_of(env: Env, setup: Setup, stats: EpisodeStats, of_learner: Metrics, is_finite: Array) -> Metrics:
    """Pool a rollout's ended episodes, their tasks and the learner's own metrics over all devices.

    If no episode has ended, the task reported is that of the turns played.
    """
    ended, outcomes, returns, spawned, task, fault = merged(stats, 2)
    learns = spawned & setup.is_learner(env)
    learner_return = SumCount(jnp.sum(returns, axis=1, where=learns), learns.sum(axis=1))
    tasks = task_numbers(setup.tasks, task)
    sums = {name: _over_turns(values, ended) for name, values in (outcomes._asdict() | tasks).items()}
    sums["learner_return"] = _over_turns(learner_return.mean, ended & (learner_return.size > 0))
    sums["return"] = _over_turns(returns, ended[:, None] & spawned)
    sums |= {name: each for name, each in of_learner.items() if isinstance(each, SumCount)}
    of_turns = {name: _over_turns(values, jnp.ones_like(ended)) for name, values in tasks.items()}
    sums, of_turns = sharding.total((sums, of_turns))

    is_finite &= jnp.isfinite(sum(each.total.sum() for each in sums.values()))
    episodes = sums["stags"].size
    sums |= jax.tree.map(partial(jnp.where, episodes > 0), {name: sums[name] for name in tasks}, of_turns)
    metrics: Metrics = {**of_learner, **sums, "episodes": episodes, "finite": is_finite}
    if fault is None:
        return metrics
    counts = sharding.total(jnp.bincount(fault, length=len(FAULTS)))
    cause = jnp.argmax(counts.at[0].set(0) > 0)
    cause = jnp.where(cause > 0, cause, jnp.asarray(of_learner.get("fault", 0)))
    return metrics | {"finite": is_finite & (cause == 0), "fault": cause}


def is_reserved(name: str) -> bool:
    """Tell whether a row of metrics, or a table of such rows, may have this column for any learner."""
    ours = "update steps seconds timestamp episodes finite fault learner_return return run seed name status"
    return name in (*ours.split(), *Outcome._fields) or name.startswith(("return_", "task_"))


def as_scalars(metrics: Metrics, leading_axes: int = 0) -> dict[str, Array]:
    """Turn each `SumCount` into its mean, or NaN, and a vector such as `return` into `return_0` and so on.

    This is left to the end, since `jax_debug_nans` stops any program that returns a NaN.
    """
    scalars: dict[str, Array] = {}
    for name, metric in metrics.items():
        with np.errstate(invalid="ignore"):
            values = metric.total / metric.size.astype(np.float32) if isinstance(metric, SumCount) else metric
        is_vector = values.ndim > leading_axes
        scalars |= {f"{name}_{at}": each for at, each in enumerate(values.T)} if is_vector else {name: values}
    return scalars


def _over_turns(samples: Array, counts: Array) -> SumCount:
    """Sum over the first axis alone."""
    counts = counts if counts.ndim == samples.ndim else counts[:, None]
    return SumCount(jnp.sum(samples, axis=0, where=counts), counts.sum(axis=0, dtype=jnp.int32))
