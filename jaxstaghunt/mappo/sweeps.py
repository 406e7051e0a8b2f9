"""Conditions times seeds, in as few compilations as they allow."""

import contextlib
import os
import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxstaghunt.env import Env
from jaxstaghunt.files import folders
from jaxstaghunt.files.writing import write_csv
from jaxstaghunt.mappo import footprint, hosts
from jaxstaghunt.mappo.inheritance import inheritance
from jaxstaghunt.mappo.jobs import Job, create_folder
from jaxstaghunt.mappo.loop import work_through
from jaxstaghunt.mappo.members import Batch, batches, plan_members
from jaxstaghunt.mappo.plans import Plan
from jaxstaghunt.mappo.runs import on_devices
from jaxstaghunt.mappo.storage import records
from jaxstaghunt.mappo.storage.metrics import Row
from jaxstaghunt.options import Real, plain, take
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, Outcome, episode_keys, play_episodes

RECORD, RESULTS = "sweep.json", "results.csv"
FIELDS = {"vary": list, "members": list}
GIGABYTES = Real(1e-6, 2000)

OnUpdate = Callable[[int, Row], None] | None


class Sweep(NamedTuple):
    folder: Path
    varied: list[str]
    plans: list[Plan]
    memory_budget: float | None

    def folder_of(self, member: int) -> Path:
        return member_folder(self.folder, member)


def member_folder(folder: Path, member: int) -> Path:
    return folder / f"run-{member:03}"


def sweep(
    env: Env | str,
    vary: Mapping[str, Sequence[Any]],
    *,
    out: str | os.PathLike,
    seeds: Sequence[int] = (0,),
    memory_budget: float | None = None,
    init_from: str | os.PathLike | None = None,
    on_update: OnUpdate = None,
    **options: Any,
) -> list[Row]:
    """Train every combination of the values in `vary`, with each seed. Returns the rows of `results.csv`.

    With an id as `env`, a member plays `make(id, ...)` with its values and the `options` that `make` takes.
    `memory_budget` is in GB for each device. `on_update` gets a member's number and its row of metrics.
    The same call again goes on from wherever the last one was stopped.
    """
    plans = plan_members(env, vary, seeds, init_from, options)
    return start(Sweep(Path(out), list(vary), plans, memory_budget), on_update)


def start(sweep: Sweep, on_update: OnUpdate) -> list[Row]:
    """In a new folder, or in one that holds this very sweep."""
    groups, members = _batches(sweep), list(map(records.to_record, sweep.plans))
    record = {"format_version": records.FORMAT_VERSION, "vary": sweep.varied, "members": members}
    with hosts.failing_together():
        if hosts.is_writer() and not (sweep.folder / RECORD).exists():
            for plan in sweep.plans:
                inheritance(plan)  # It refuses weights that do not fit, before anything is written.
            folders.create(sweep.folder, RECORD, record | {"memory_budget": plain(sweep.memory_budget)})
        elif hosts.is_writer() and take(records.read(sweep.folder, RECORD, FIELDS), record) != record:
            raise FileExistsError(f"{sweep.folder} holds a different sweep, and is never overwritten")
    return _finish(sweep, groups, on_update)


def stored(folder: Path, num_devices: int | None, memory_budget: float | None) -> Sweep:
    """A sweep from its folder alone, for this machine."""
    record = records.read(folder, RECORD, FIELDS)
    members = (records.checked_record(member, folder / RECORD) for member in record["members"])
    plans = [on_devices(records.from_record(member, folder, {}), num_devices) for member in members]
    return Sweep(folder, record["vary"], plans, memory_budget or record.get("memory_budget"))


def resume(sweep: Sweep, on_update: OnUpdate) -> list[Row]:
    return _finish(sweep, _batches(sweep), on_update)


def _batches(sweep: Sweep) -> list[Batch]:
    """Hosts may differ in memory, yet must agree on the batches: the smallest decides."""
    given = sweep.memory_budget
    gigabytes = footprint.device_memory() / 2e9 if given is None else GIGABYTES("memory_budget", given)
    return list(batches(sweep.plans, -1000 * hosts.greatest(-int(min(gigabytes, GIGABYTES.high) * 1e6))[0]))


def _finish(sweep: Sweep, groups: list[Batch], on_update: OnUpdate) -> list[Row]:
    results: dict[int, Row] = {}
    how_to_resume = f"repeat the call, or: jaxstaghunt sweep --resume {shlex.quote(str(sweep.folder))}"
    with contextlib.ExitStack() as stack:
        with hosts.failing_together():
            if hosts.is_writer():
                stack.enter_context(folders.locked(sweep.folder))
                _create_members(sweep)
        for members, width in groups:
            jobs = {Job(sweep.plans[member], sweep.folder_of(member)): member for member in members}
            work_through(list(jobs), width, partial(_report, on_update, jobs), how_to_resume)
            results |= {member: _result(sweep, member, job) for job, member in jobs.items()}
        rows = [results[member] for member in sorted(results)]
        if hosts.is_writer():
            write_csv(sweep.folder / RESULTS, rows)
    return rows


def _create_members(sweep: Sweep) -> None:
    for member, plan in enumerate(sweep.plans):
        if not (sweep.folder_of(member) / records.RECORD).exists():
            create_folder(sweep.folder_of(member), plan)


def _report(on_update: OnUpdate, members: Mapping[Job, int], job: Job, _: Any) -> None:
    if on_update:
        on_update(members[job], job.rows[-1])


def _result(sweep: Sweep, member: int, job: Job) -> Row:
    """The means are those that `evaluate` gives with the member's seed."""
    plan, means = job.plan, dict.fromkeys(Outcome._fields)
    if job.failure:
        warnings.warn(f"{job.folder}: {job.failure}", stacklevel=2)
    else:
        outcome = play_episodes(plan.env, job.result().policy, episode_keys(plan.seed, DEFAULT_EPISODES))
        means = {name: float(np.asarray(each, np.float64).mean()) for name, each in outcome._asdict().items()}
    record = records.to_record(plan)
    return {
        "run": sweep.folder_of(member).name,
        **{name: (record["params"] | record["hyperparameters"])[name] for name in sweep.varied},
        "seed": plan.seed,
        "status": "diverged" if job.failure else "finished",
        "steps": job.steps,
        **means,
    }
