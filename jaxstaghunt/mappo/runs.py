"""Training as one plain call, and going on with a run that was stopped."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.mappo import hosts
from jaxstaghunt.mappo.config import Config, check_devices
from jaxstaghunt.mappo.jobs import Job, create_folder
from jaxstaghunt.mappo.loading import Run
from jaxstaghunt.mappo.loop import work_through
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.mappo.plans import Plan, Saving, advise_on_size, make_plan
from jaxstaghunt.mappo.storage import records
from jaxstaghunt.mappo.storage.metrics import Row
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.options import checked, options_of
from jaxstaghunt.policies.interface import PolicyLike

OnUpdate = Callable[[Row], None] | None
Watch = Callable[[Run], None] | None


def train(
    env: Env,
    *,
    seed: int = 0,
    out: str | os.PathLike | None = None,
    init_from: str | os.PathLike | None = None,
    on_update: OnUpdate = None,
    watch: Watch = None,
    **options: Any,
) -> Run:
    """Train as `learn(env, jax.random.key(seed), ...)` does, and write a run folder at `out` if given.

    `init_from` is a run folder whose weights to start from. After each update, `on_update` gets its row of
    metrics, and `watch` the `Run` so far.
    """
    plan = make_plan(env, seed, init_from, options)
    advise_on_size(options)
    if out is None:
        for name in options_of(Saving):
            if getattr(plan.saving, name):
                raise ValueError(f"{name} needs a run folder: give out")
        return finish(plan, None, on_update, watch)
    claim(Path(out), plan)
    return finish(plan, Path(out), on_update, watch)


def resume(
    folder: str | os.PathLike,
    *,
    num_devices: int | None = None,
    on_update: OnUpdate = None,
    watch: Watch = None,
    observation: Encoder | None = None,
    net_architecture: Any = None,
    reward: Callable | None = None,
    partners: Mapping[int, PolicyLike] | None = None,
) -> Run:
    """Train a run to its end from its newest checkpoint. Objects of your own must be given back."""
    own = {
        "observation": observation,
        "net_architecture": net_architecture,
        "reward": reward,
        "partners": partners,
    }
    return finish(stored_plan(Path(folder), num_devices, own), Path(folder), on_update, watch)


def claim(folder: Path, plan: Plan) -> None:
    with hosts.failing_together():
        if hosts.is_writer():
            create_folder(folder, plan)


def stored_plan(folder: Path, num_devices: int | None, own: Mapping[str, Any]) -> Plan:
    return on_devices(records.from_record(records.read(folder), folder, own), num_devices)


def on_devices(plan: Plan, num_devices: int | None) -> Plan:
    """A stored plan, for this machine."""
    config = plan.config.replace(**checked(Config, {"num_devices": num_devices or plan.config.num_devices}))
    check_devices(config)
    return dataclasses.replace(plan, config=config)


def finish(plan: Plan, folder: Path | None, on_update: OnUpdate, watch: Watch = None) -> Run:
    def report(job: Job, weights: Callable[[], Weights]) -> None:
        if on_update:
            on_update(job.rows[-1])
        if watch:
            watch(job.with_weights(weights()))

    job, command = Job(plan, folder), f"jaxstaghunt train --resume {shlex.quote(str(folder))}"
    work_through([job], 1, report, f"go on with mappo.resume, or: {command}")
    return job.result()
