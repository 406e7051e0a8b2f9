"""Conditions times seeds, in as few compilations as they allow."""

import contextlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxstaghunt._core import files, memory, progress
from jaxstaghunt._core.files import as_csv, explaining_write_errors, write_atomically, write_new
from jaxstaghunt._core.options import plain
from jaxstaghunt.acting.play import DEFAULT_EPISODES, Outcome, play_episodes
from jaxstaghunt.runs import (
    checkpoints,
    differences,
    formats,
    hosts,
    partner_runs,
    records,
    signals,
    weights,
)
from jaxstaghunt.runs.footprint import GIGABYTES, room_on_host
from jaxstaghunt.runs.formats import Learners, Record, member_folder
from jaxstaghunt.runs.inheritance import Inheritance, inheritances
from jaxstaghunt.runs.jobs import Job
from jaxstaghunt.runs.loop import work_through
from jaxstaghunt.runs.members import MAX_MEMBERS, batches
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plans import Plan, stored_plan
from jaxstaghunt.runs.plugins import Plugins
from jaxstaghunt.runs.starts import create_folder, refuse_other_parent
from jaxstaghunt.runs.stored_rules import setting
from jaxstaghunt.training.setup import Setup

RESULTS = "results.csv"

OnUpdate = Callable[[int, Row], None] | None


class Sweep(NamedTuple):
    folder: Path
    varied: list[str]
    plans: list[Plan]
    memory_budget: float | None


def stored(
    folder: Path, learners: Learners, num_devices: int | None, memory_budget: float | None, plugins: Plugins
) -> Sweep:
    """A sweep from its folder alone, for this machine."""
    record = formats.read_sweep(folder, learners)
    plans = [
        stored_plan(member, folder, learners, num_devices, {}, plugins)
        for member in progress.counted("reading the runs", record["members"])
    ]
    return Sweep(folder, record["vary"], plans, memory_budget or record.get("memory_budget"))


def start(sweep: Sweep, on_update: OnUpdate, how_to_resume: str = "") -> list[Row]:
    """In a new folder, or in one that holds this very sweep."""
    groups = list(
        batches(sweep.plans, _bytes_for_batch(sweep.memory_budget), _max_width(), _bytes_for_saving(sweep))
    )
    results: dict[int, Row] = {}
    how_to_resume = how_to_resume or f"repeat the call, {signals.or_by_command('sweep', sweep.folder)}"
    with contextlib.ExitStack() as stack:
        with hosts.failing_together():
            if hosts.is_writer():
                _open(sweep, stack, how_to_resume)
        for members, width in groups:
            jobs = {
                Job(sweep.plans[at], member_folder(sweep.folder, at), how_to_resume): at for at in members
            }
            work_through(list(jobs), width, partial(_report, on_update, jobs))
            with hosts.failing_together():  # One that left early would time out waiting for the others.
                for job, member in progress.counted("evaluating", jobs.items()):
                    results[member] = _result(sweep, member, job)
        rows = [results[member] for member in sorted(results)]
        if hosts.is_writer():
            with explaining_write_errors(sweep.folder, how_to_resume):
                _write_results(sweep.folder / RESULTS, as_csv(rows))
    return rows


def updates_made(sweep: Sweep) -> list[int]:
    """By each member, as far as a glance at its folder tells."""

    def made(folder: Path, setup: Setup) -> int:
        saved = setup.updates_in(max(checkpoints.steps_saved(folder), default=0))
        return setup.num_updates if (folder / weights.FINAL).exists() else saved

    return [made(member_folder(sweep.folder, at), plan.setup) for at, plan in enumerate(sweep.plans)]


def read_member(folder: Path, member: int, planned: Record, learners: Learners) -> Record:
    """A member's own record. Another run in its place would be reported under the wrong condition."""
    path = member_folder(folder, member)
    record = formats.read_run(path, learners)
    if difference := differences.difference(record, planned):
        raise ValueError(f"{path} is not the run that {formats.SWEEP} lists: {difference}; move it away")
    return record


def _open(sweep: Sweep, stack: contextlib.ExitStack, how_to_resume: str) -> None:
    """Lock the folder, and make what it lacks. Nothing is written until all has been checked."""
    learners = {plan.experiment.learner.name: plan.experiment.learner for plan in sweep.plans}
    is_new = not formats.is_sweep(sweep.folder)
    listed = [plan.record for plan in sweep.plans] if is_new else _same_members(sweep, learners)
    lacking = [
        at for at in range(len(listed)) if not (member_folder(sweep.folder, at) / formats.RUN).exists()
    ]
    for member in set(range(len(listed))) - set(lacking):
        read_member(sweep.folder, member, listed[member], learners)
    inherited = _inherited(sweep.plans, listed, lacking)
    if is_new:
        members = [record | {"origin": inherited[at].origin} for at, record in enumerate(listed)]
        record = {"format_version": formats.FORMAT_VERSION, "vary": sweep.varied, "members": members}
        with explaining_write_errors(sweep.folder, "start again"):
            files.create(sweep.folder, formats.SWEEP, record | {"memory_budget": plain(sweep.memory_budget)})
    with explaining_write_errors(sweep.folder, how_to_resume):
        stack.enter_context(files.locked(sweep.folder))
        partner_runs.keep(sweep.folder, (run for plan in sweep.plans for run in plan.partner_runs))
    for member in progress.counted("making folders", lacking):
        plan = sweep.plans[member]._replace(record=listed[member])
        create_folder(
            member_folder(sweep.folder, member), plan, inherited[member], how_to_resume, in_sweep=True
        )


def _same_members(sweep: Sweep, learners: Learners) -> list[Record]:
    record = formats.read_sweep(sweep.folder, learners)
    listed, refusal = record["members"], f"{sweep.folder} holds a different sweep, and is never overwritten"
    if (record["vary"], len(listed)) != (sweep.varied, len(sweep.plans)):
        raise FileExistsError(
            f"{refusal}: it varies {record['vary']} in {len(listed)} runs, "
            f"not {sweep.varied} in {len(sweep.plans)}"
        )
    for member, plan in enumerate(sweep.plans):
        if difference := differences.difference(listed[member], plan.record):
            raise FileExistsError(f"{refusal}: in {member_folder(Path(), member)}, {difference}")
    return listed


def _inherited(
    plans: Sequence[Plan], listed: Sequence[Record], lacking: Sequence[int]
) -> dict[int, Inheritance]:
    """A member that exists has its own copy, so its parent may have gone. One given anew may not differ."""

    def is_given_anew(plan: Plan) -> bool:
        parent = plan.record["init_from"]
        return bool(parent) and "origin" not in plan.record and Path(parent, formats.RUN).exists()

    wanted = sorted({*lacking, *(member for member, plan in enumerate(plans) if is_given_anew(plan))})
    found = dict(zip(wanted, inheritances([plans[member] for member in wanted]), strict=True))
    for member, inherited in found.items():
        refuse_other_parent(listed[member], inherited)
    return found


def _bytes_for_batch(memory_budget: float | None) -> int:
    given = memory_budget
    return _agreed(memory.of_device() / 2e9 if given is None else GIGABYTES("memory_budget", given))


def _bytes_for_saving(sweep: Sweep) -> int:
    return _agreed(room_on_host(sweep.memory_budget) / 2)


def _agreed(gigabytes: float) -> int:
    """In bytes. Hosts may differ in memory, yet must agree on the batches: the smallest decides."""
    return -1000 * hosts.greatest(-int(min(gigabytes, GIGABYTES.high) * 1e6))[0]


def _max_width() -> int:
    """A run in progress keeps up to two files open: its lock, and TensorBoard's."""
    open_files = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else 512
    return -hosts.greatest(-min(open_files % 2**31 // 4, MAX_MEMBERS))[0]


def _write_results(path: Path, table: bytes) -> None:
    """Another table may hold a user's edits."""
    if path.exists() and (earlier := path.read_bytes()) != table:
        write_new(path.with_stem(f"{path.stem}-earlier"), earlier)
    write_atomically(path, table)


def _report(on_update: OnUpdate, members: Mapping[Job, int], job: Job, _: Any) -> None:
    if on_update:
        on_update(members[job], job.rows[-1])


def _result(sweep: Sweep, member: int, job: Job) -> Row:
    """The means are those that `evaluate` gives with the member's seed."""
    plan, means = job.plan, dict.fromkeys(Outcome._fields)
    if job.failure:
        warnings.warn(f"{job.folder}: {job.failure}", stacklevel=2)
    else:
        run = job.result()
        outcome = play_episodes(run.env, run.policy, plan.seed, DEFAULT_EPISODES)
        means = {name: float(np.asarray(each, np.float64).mean()) for name, each in outcome._asdict().items()}
    settings = records.settings_of(plan.record) | {"init_from": plan.record["init_from"]}
    return {
        "run": member_folder(sweep.folder, member).name,
        **{name: setting(settings, name) for name in sweep.varied},
        "seed": plan.seed,
        "status": "diverged" if job.failure else "finished",
        "steps": job.steps,
        **means,
    }
