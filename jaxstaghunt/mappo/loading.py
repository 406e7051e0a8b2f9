"""A run, back from its folder."""

import dataclasses
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.plans import outline
from jaxstaghunt.mappo.policy import TrainedPolicy
from jaxstaghunt.mappo.storage import checkpoints, metrics, records, weights
from jaxstaghunt.mappo.storage.metrics import Row
from jaxstaghunt.mappo.storage.naming import Arrays, filled
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.policies.interface import PolicyLike


@dataclasses.dataclass(frozen=True)
class Run:
    """An environment, the policy trained on it, and a row of metrics for each update that led there."""

    env: Env
    policy: TrainedPolicy = dataclasses.field(repr=False)
    metrics: list[Row] = dataclasses.field(repr=False)


def load(
    folder: str | os.PathLike,
    *,
    steps: int | None = None,
    observation: Encoder | None = None,
    net_architecture: Any = None,
    partners: Mapping[int, PolicyLike] | None = None,
) -> Run:
    """Rebuild a run from its folder: as it ended, or with the weights that it kept at `steps`.

    A run that was trained with an encoder, a network or partners of your own needs them back.
    """
    folder = Path(folder)
    record = records.read(folder)
    reward = record["hyperparameters"].get("reward")
    reward = records.NotLoaded(str(reward.get("custom"))) if isinstance(reward, dict) else None
    own = {
        "observation": observation,
        "net_architecture": net_architecture,
        "partners": partners,
        "reward": reward,
    }
    plan = records.from_record(record, folder, own)
    arrays, steps = stored_weights(folder, steps)
    learnt = filled(outline(plan.env, plan.config), arrays, f"the file of weights in {folder}")
    rows = metrics.read(folder, None if steps is None else plan.config.updates_in(steps))
    return Run(plan.env, TrainedPolicy(plan.config, jax.tree.map(jnp.asarray, learnt)), rows)


def stored_weights(folder: Path, steps: int | None = None) -> tuple[Arrays, int | None]:
    """The weights, and their steps unless they are final. An unfinished run gives its newest checkpoint's."""
    if steps is not None:
        if steps not in (kept := weights.kept_steps(folder)):
            raise ValueError(f"{folder} kept no weights at {steps!r} steps; keep_weights_every left {kept}")
        return weights.read(weights.kept_path(folder, int(steps))), int(steps)
    if (folder / weights.FINAL).exists():
        return weights.read(folder / weights.FINAL), None
    steps, arrays = newest_checkpoint(folder)
    if arrays is None:
        raise FileNotFoundError(f"{folder} has no weights yet: its training has not reached a checkpoint")
    warnings.warn(
        f"{folder} has not finished training; these are its weights at {steps:,} steps", stacklevel=3
    )
    return checkpoints.weights_in(arrays), steps


def newest_checkpoint(folder: Path, at_most: float = float("inf")) -> tuple[int, Arrays | None]:
    """The steps and the arrays of the newest that is whole, or 0 and None."""
    for steps in checkpoints.steps_saved(folder):
        if steps <= at_most and (arrays := checkpoints.read(folder, steps)):
            return steps, arrays
        fault = "is damaged" if steps <= at_most else f"is ahead of {metrics.METRICS}"
        message = f"checkpoint {steps} of {folder} {fault}; falling back to the one before, or to the start"
        warnings.warn(message, stacklevel=2)
    return 0, None


def check_fit(run: Run, env: Env) -> None:
    """Refuse an environment whose inputs the run's actors would misread."""
    if len({jax.tree.structure(env), jax.tree.structure(run.env)}) == 1:  # Only swept values differ.
        return
    trained, wanted = run.env.game.agent_config.kinds, env.game.agent_config.kinds
    if trained != wanted:
        raise ValueError(f"the run's agents are of the kinds {list(trained)}, not {list(wanted)}")
    actors = (outline(each, run.policy.config).actor for each in (run.env, env))
    if type(env.encoder) is not type(run.env.encoder) or next(actors) != next(actors):
        raise ValueError("these settings change the layout of the observation that the run was trained on")
