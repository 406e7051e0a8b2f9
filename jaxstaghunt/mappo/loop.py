"""Training as one plain call: a host loop that reports between compiled updates."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import runs
from jaxstaghunt.mappo.config import make_config
from jaxstaghunt.mappo.runs import Row, Run
from jaxstaghunt.mappo.training import Metrics, advance, begin
from jaxstaghunt.options import SEED, plain


def train(
    env: Env,
    *,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    on_update: Callable[[Row], None] | None = None,
    **hyperparameters: Any,
) -> Run:
    """Train as `learn(env, jax.random.key(seed), ...)` does, and write a run folder at `out` if given.

    `on_update` gets each row of metrics as it is made.
    """
    started = time.perf_counter()
    config, seed = make_config(env, hyperparameters), SEED("seed", seed)
    folder = None if out is None else Path(out)
    if folder:
        runs.create(folder, env, config, seed)
    training, rows = begin(env, config, jax.random.key(seed)), []
    for update in range(1, config.num_updates + 1):
        training, metrics = advance(env, training)
        numbers = _numbers(metrics, update)
        seconds = round(time.perf_counter() - started, 3)
        rows.append(
            {"update": update, "steps": update * config.steps_per_update, "seconds": seconds, **numbers}
        )
        if folder:
            runs.append_metrics(folder, rows[-1])
        if on_update:
            on_update(rows[-1])
    if folder:
        runs.save_weights(folder, training.policy)
    return Run(env, training.policy, rows)


def _numbers(metrics: Metrics, update: int) -> Row:
    """Plain numbers, with None for a mean of nothing."""
    numbers = {name: plain(value) for name, value in jax.device_get(metrics).items()}
    # Every sample has an agent that spawned, so the critic's loss is never a mean of nothing.
    if not math.isfinite(numbers["critic_loss"]) or any(map(math.isinf, numbers.values())):
        raise FloatingPointError(f"training diverged in update {update}; lower learning_rate")
    return {name: None if math.isnan(number) else number for name, number in numbers.items()}
