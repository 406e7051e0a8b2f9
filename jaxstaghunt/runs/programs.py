"""The two compiled programs that the host calls: a run's start, and an update of runs side by side."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt._core.tracing import jit
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.metrics import Metrics
from jaxstaghunt.training.updates import Training, advance, begin

# It runs once, so compiling it well would cost more than that saves.
begin_once = jit(begin, compiler_options={"xla_backend_optimization_level": 0})


@partial(jit, donate_argnames="trainings")
def advance_all(experiments: Experiment, trainings: Training) -> tuple[Training, Metrics]:
    """One update of each run on the leading axis. A lone run is spared the selects that `vmap` adds."""
    if len(trainings.updates) > 1:
        return jax.vmap(advance)(experiments, trainings)
    return jax.tree.map(lambda leaf: leaf[None], advance(*pick((experiments, trainings), 0)))


def warm_up(experiment: Experiment, width: int) -> None:
    """Fill JAX's caches. Tracing the update of `width` runs takes one core, so another compiles the start."""
    if experiment.setup.device_count > 1:  # Shapes alone would not give the trace that sharded arrays do.
        return

    def stacked(leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((width, *getattr(leaf, "shape", ())), jnp.result_type(leaf))

    start = begin_once.lower(experiment, jax.random.key(0))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(start.compile)
        advance_all.lower(*jax.tree.map(stacked, (experiment, start.out_info)))


def pick(tree: Any, place: int) -> Any:
    """One run's part."""
    return jax.tree.map(lambda leaf: leaf[place, ...], tree)
