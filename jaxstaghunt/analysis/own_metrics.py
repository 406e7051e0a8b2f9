"""A user's metric: a function of a `Turn`, summed over the episode."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array

from jaxstaghunt._core import tracing
from jaxstaghunt._core.options import complaint, hashable, text
from jaxstaghunt._core.tracing import Version
from jaxstaghunt.env import Env
from jaxstaghunt.runs.user_code import describe, short_name
from jaxstaghunt.training.rewards import Turn, example_turn

Metric = Callable[[Turn], Any]
Metrics = Mapping[str, Metric] | Sequence[Metric] | None


def name_of(metric: Metric) -> str:
    return short_name(describe(metric))


def read_metrics(metrics: Any, taken: Container[str], env: Env) -> dict[str, Partial]:
    """As pytrees, which can be passed into `jit` and say what the metrics now compute in this game."""

    def versioned(name: str, metric: Metric) -> Partial:
        version = tracing.version(f"metric {name}", partial(own_value, name, metric), example_turn(env))
        return Partial(_measured, Partial(metric), version)

    return {name: versioned(name, metric) for name, metric in by_name(metrics, taken).items()}


def by_name(metrics: Any, taken: Container[str]) -> dict[str, Metric]:
    """Under the names given, or else their own."""
    if not isinstance(metrics, Mapping | list | tuple | None):
        raise TypeError(complaint("metrics", "a list of functions, or a dict of them", metrics))
    pairs = metrics.items() if isinstance(metrics, Mapping) else [(None, each) for each in metrics or ()]
    found: dict[str, Metric] = {}
    for given, metric in pairs:
        if not callable(metric):
            raise TypeError(complaint("metrics", "functions of a Turn", metric))
        name = name_of(metric) if given is None else text("the name of a metric", given)
        if name in taken or name in found or name.endswith(("_interval", "_low", "_high")):
            raise ValueError(
                f"metrics cannot have the name {name}, since the report has such a column already"
            )
        found[name] = hashable(f"the metric {name}", metric)
    return found


def _measured(metric: Metric, version: Version, turn: Turn) -> Any:
    """The version is bound only so that it is part of the pytree."""
    return metric(turn)


def own_value(name: str, metric: Metric, turn: Turn) -> Array:
    value = jnp.asarray(metric(turn), jnp.float32)
    if value.shape not in ((), turn.reward.shape):
        raise ValueError(
            f"the metric {name} must give one number, or one for each agent, not the shape {value.shape}"
        )
    return value
