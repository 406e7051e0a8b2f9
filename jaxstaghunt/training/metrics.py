"""What an update reports: the episodes that ended in it, their tasks, and the learner's own tallies."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.policies.faults import CAUSES
from jaxstaghunt.policies.rollouts import Outcome, outcome
from jaxstaghunt.training import sharding
from jaxstaghunt.training.episodes import Episode
from jaxstaghunt.training.learner import Experiment, Metrics
from jaxstaghunt.training.tallies import Tallies, Tally
from jaxstaghunt.training.tasks import Task, task_numbers


class Standing(NamedTuple):
    """An episode after a turn, and before any reset. Leading axes are turns and environments."""

    ended: Bool[Array, "*batch"]
    outcome: Outcome
    returns: Float[Array, "*batch N"]
    spawned: Bool[Array, "*batch N"]
    task: Task
    fault: Int[Array, "*batch"] | None


def standing_of(episode: Episode) -> Standing:
    state, returns = episode.state, episode.returns
    return Standing(
        state.is_over, outcome(state, returns), returns, state.spawned, episode.task, episode.fault
    )


def metrics_of(experiment: Experiment, standings: Standing, tallies: Tallies, is_finite: Array) -> Metrics:
    """Tallies over all devices. If no episode has ended, the task is that of the turns played."""
    ended, outcomes, returns, spawned, task, fault = jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2), standings
    )
    learns = spawned & experiment.setup.is_learner(experiment.env)
    of_learners = Tally(jnp.sum(returns, axis=1, where=learns), learns.sum(axis=1))
    tasks = task_numbers(experiment.setup.tasks, task)
    of_episodes = {name: _tally(values, ended) for name, values in (outcomes._asdict() | tasks).items()}
    of_episodes["learner_return"] = _tally(of_learners.mean, ended & (of_learners.size > 0))
    of_episodes["return"] = _tally(returns, ended[:, None] & spawned)
    of_turns = {name: _tally(values, jnp.ones_like(ended)) for name, values in tasks.items()}
    tallies, of_turns = sharding.total((of_episodes | tallies, of_turns))
    is_finite &= jnp.isfinite(sum(each.total.sum() for each in tallies.values()))
    episodes = tallies["stags"].size
    of_ended = {name: tallies[name] for name in tasks}
    tallies |= jax.tree.map(partial(jnp.where, episodes > 0), of_ended, of_turns)
    if fault is None:
        return tallies | {"episodes": episodes, "finite": is_finite}
    counts = sharding.total(jnp.bincount(fault, length=len(CAUSES)))
    cause = jnp.argmax(counts.at[0].set(0) > 0)
    return tallies | {"episodes": episodes, "finite": is_finite & (cause == 0), "fault": cause}


def as_scalars(metrics: Metrics, leading_axes: int = 0) -> dict[str, Any]:
    """A tally becomes its mean, or NaN. A vector, such as `return`, becomes `return_0` and so on.

    This is left to the end, since `jax_debug_nans` stops any program that returns a NaN.
    """
    scalars: dict[str, Any] = {}
    for name, metric in metrics.items():
        with np.errstate(invalid="ignore"):
            values = metric.total / metric.size.astype(np.float32) if isinstance(metric, Tally) else metric
        is_vector = values.ndim > leading_axes
        scalars |= {f"{name}_{at}": each for at, each in enumerate(values.T)} if is_vector else {name: values}
    return scalars


def _tally(samples: Array, counts: Array) -> Tally:
    """Over the first axis alone."""
    counts = counts if counts.ndim == samples.ndim else counts[:, None]
    return Tally(jnp.sum(samples, axis=0, where=counts), counts.sum(axis=0, dtype=jnp.int32))
