"""Conditions times seeds, in as few compilations as they allow. Each run of a sweep is a member."""

import contextlib
import itertools
import json
import math
import os
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxstaghunt._core import files, memory, progress
from jaxstaghunt._core.files import as_csv, explaining_write_errors, write_atomically, write_new
from jaxstaghunt._core.options import (
    SEED,
    ListOf,
    complaint,
    mapping,
    options_of,
    plain,
    refuse_unknown,
    subset,
)
from jaxstaghunt.acting.play import DEFAULT_EPISODES, Outcome, play_episodes
from jaxstaghunt.env import Env
from jaxstaghunt.game.build import refuse_unused
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import OWNERS
from jaxstaghunt.registry import make, remake
from jaxstaghunt.rule import is_rule_setting
from jaxstaghunt.runs import hosts
from jaxstaghunt.runs.folder import DIVERGED, FINISHED, RESULTS, SWEEP, Row, SweepFolder
from jaxstaghunt.runs.loading import keep_partners
from jaxstaghunt.runs.loop import Job, create_folder, train_loop
from jaxstaghunt.runs.plan import (
    GIGABYTES,
    Plan,
    bytes_needed,
    bytes_to_save,
    make_plan,
    room_on_host,
    stored_plan,
)
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.record import FORMAT_VERSION, Record, difference, setting
from jaxstaghunt.runs.warm_start import WarmStart, warm_starts
from jaxstaghunt.training.learner import Learner

OF_ENV = [*options_of(Game), "observation", *OWNERS, "rules"]
MAX_MEMBERS = 100_000

OnUpdate = Callable[[int, Row], None] | None


class Sweep(NamedTuple):
    folder: SweepFolder
    varied: list[str]
    plans: list[Plan]
    memory_budget: float | None

    def updates_made(self) -> list[int]:
        """Count each member's updates, as far as a glance at its folder tells."""
        runs = map(self.folder.member, range(len(self.plans)))
        return [
            plan.setup.num_updates if run.is_finished() else plan.setup.updates_in(run.steps_saved())
            for run, plan in zip(runs, self.plans, strict=True)
        ]


def train_sweep(sweep: Sweep, on_update: OnUpdate, how_to_resume: str = "") -> list[Row]:
    """Train a sweep in a new folder, or in one that holds this very sweep. Return the table of results."""
    groups = list(side_by_side(sweep.plans, *_limits(sweep.memory_budget)))
    results: dict[int, Row] = {}
    how_to_resume = how_to_resume or f"repeat the call, {hosts.or_by_command('sweep', sweep.folder.path)}"
    with contextlib.ExitStack() as stack:
        with hosts.failing_together():
            if hosts.is_writer():
                _open(sweep, stack, how_to_resume)
        for members, width in groups:
            jobs = {Job(sweep.plans[at], sweep.folder.member(at), how_to_resume): at for at in members}
            train_loop(list(jobs), width, partial(_report, on_update, jobs))
            with hosts.failing_together():  # One that left early would time out waiting for the others.
                for job, member in progress.counted("evaluating", jobs.items()):
                    results[member] = _result(sweep, member, job)
        rows = [results[member] for member in sorted(results)]
        if hosts.is_writer():
            with explaining_write_errors(sweep.folder.path, how_to_resume):
                _write_results(sweep.folder.path / RESULTS, as_csv(rows))
    return rows


# Planning


def stored_sweep(folder: SweepFolder, num_devices: int | None, memory_budget: float | None) -> Sweep:
    """Plan a sweep again from its folder alone, for this machine."""
    record = folder.record
    plans = [
        stored_plan(folder, member, num_devices)
        for member in progress.counted("reading the runs", record.members)
    ]
    return Sweep(folder, record.vary, plans, memory_budget or record.memory_budget)


def plan_members(
    learner: Learner,
    env: Env | str,
    vary: Mapping[str, Sequence],
    seeds: Sequence[int],
    options: Mapping[str, Any],
    plugins: Plugins = NO_PLUGINS,
    memory_budget: float | None = None,
) -> list[Plan]:
    """Plan every combination of values with each seed. The seed changes fastest, then the last name."""
    of_env = [*OF_ENV, *filter(is_rule_setting, [*mapping("vary", vary), *options])]
    refuse_unknown(vary, [*of_env, *learner.options, "init_from"], "name to vary")
    conditions, seeds = combinations(vary, options), ListOf(SEED)("seeds", _listed("seeds", seeds))
    if len(conditions) * len(seeds) > MAX_MEMBERS:
        raise ValueError(
            f"seeds times conditions make {len(conditions) * len(seeds):,} runs; at most {MAX_MEMBERS:,} fit"
        )
    plans = []
    for condition in progress.counted("checking the conditions", conditions):
        given = {**options, **condition}
        member_env = _member_env(env, subset(given, of_env))
        plan = make_plan(learner, member_env, 0, subset(given, given.keys() - of_env), plugins, memory_budget)
        of_tasks = {name.lower() for name in plan.setup.tasks}
        if clashes := [name for name in vary if {name.lower(), "rules" if "." in name else name} & of_tasks]:
            raise ValueError(f"{clashes[0]} is varied, but tasks would override it")
        plans += [plan._replace(record=plan.record.replace(seed=seed)) for seed in seeds]
    _refuse_repeats(plans)
    refuse_unused((plan.experiment.env.game for plan in plans[:: len(seeds)]), vary)
    return plans


def combinations(vary: Mapping[str, Sequence], fixed: Container[str] = ()) -> list[dict[str, Any]]:
    """Return every choice of one value for each name. The last name changes fastest."""
    if both := list(subset(mapping("vary", vary), fixed)):
        raise ValueError(f"{both[0]} is both varied and given one value")
    lists = {name: _listed(f"vary[{name!r}]", values) for name, values in vary.items()}
    if (count := math.prod(map(len, lists.values()))) > MAX_MEMBERS:
        raise ValueError(f"vary makes {count:,} combinations; at most {MAX_MEMBERS:,} fit")
    return [dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values())]


def _member_env(env: Env | str, changes: Mapping[str, Any]) -> Env:
    """Make a member's game. An `Env` has forgotten its defaults, so it cannot take what would move them."""
    if isinstance(env, str):
        return make(env, **changes)
    if names := sorted(changes.keys() & {"map", "observation", "num_agents"}):
        raise ValueError(
            f"{names[0]} changes other defaults, so give sweep an id and keywords in place of an Env"
        )
    roster = subset(changes, ["agent_config"])
    return remake(env.replace(**roster), None, subset(changes, changes.keys() - roster.keys()))


def _listed(name: str, values: Sequence) -> list:
    is_array = getattr(values, "ndim", 0) > 0
    if not (is_array or isinstance(values, list | tuple | range)) or not 0 < len(values) <= MAX_MEMBERS:
        raise TypeError(complaint(name, f"a list of 1 to {MAX_MEMBERS:,} values", values))
    return list(values)


def _refuse_repeats(plans: Sequence[Plan]) -> None:
    """Refuse the same run twice, which would pass for two independent results."""
    seen: dict[str, int] = {}
    for member, plan in enumerate(plans):
        if (first := seen.setdefault(json.dumps(plan.record.as_json()), member)) != member:
            raise ValueError(
                f"members {first} and {member} would be recorded alike: list each value and seed once"
            )


# Who trains side by side


def side_by_side(
    plans: Sequence[Plan], device_bytes: int, max_width: int, host_bytes: int = 2**62
) -> Iterator[tuple[list[int], int]]:
    """Yield the members that train together, and the width of their program.

    Members that differ only in leaves share a program. It has one width throughout, so it compiles once.
    """
    programs: dict[tuple, list[int]] = {}
    for member, plan in enumerate(plans):
        leaves, structure = jax.tree.flatten(plan.experiment)
        programs.setdefault((structure, tuple(map(jax.numpy.shape, leaves))), []).append(member)
    for members in programs.values():
        first = plans[members[0]].experiment
        fit = min(device_bytes // bytes_needed(first), host_bytes // bytes_to_save(first), max_width)
        count = -(-len(members) // max(fit, 1))
        width = -(-len(members) // count)
        yield from ((members[start : start + width], width) for start in range(0, len(members), width))


def _limits(memory_budget: float | None) -> tuple[int, int, int]:
    """Return the limits for `side_by_side`. Hosts may differ yet must agree, so the smallest decides."""

    def least(number: int) -> int:
        return -hosts.greatest(-number)[0]

    def in_bytes(gigabytes: float) -> int:  # They pass between hosts in kB, to fit 32 bits.
        return 1000 * least(int(min(gigabytes, GIGABYTES.high) * 1e6))

    device = memory.of_device() / 2e9 if memory_budget is None else GIGABYTES("memory_budget", memory_budget)
    # A run in progress keeps up to two files open: its lock, and TensorBoard's.
    open_files = os.sysconf("SC_OPEN_MAX") if os.name == "posix" else 512
    max_width = min(open_files % 2**31 // 4, MAX_MEMBERS)
    return in_bytes(device), least(max_width), in_bytes(room_on_host(memory_budget) / 2)


# The folder


def _open(sweep: Sweep, stack: contextlib.ExitStack, how_to_resume: str) -> None:
    """Lock the folder, and make what it lacks. Nothing is written until all has been checked."""
    folder, is_new = sweep.folder, not sweep.folder.exists()
    listed = [plan.record for plan in sweep.plans] if is_new else _stored_members(sweep)
    lacking = [member for member in range(len(listed)) if not folder.member(member).exists()]
    for member in set(range(len(listed))) - set(lacking):
        folder.checked_member(member, listed[member])
    starts = _warm_starts(sweep.plans, listed, lacking)
    if is_new:
        record = {
            "format_version": FORMAT_VERSION,
            "vary": sweep.varied,
            "members": [each.replace(origin=starts[at].origin).as_json() for at, each in enumerate(listed)],
            "memory_budget": plain(sweep.memory_budget),
        }
        with explaining_write_errors(folder.path, "start again"):
            files.create(folder.path, SWEEP, record)
    with explaining_write_errors(folder.path, how_to_resume):
        stack.enter_context(files.locked(folder.path))
        keep_partners(folder, [run for plan in sweep.plans for run in plan.partner_runs])
    for member in progress.counted("making folders", lacking):
        plan = sweep.plans[member]._replace(record=listed[member])
        create_folder(folder.member(member), plan, starts[member], how_to_resume, in_sweep=True)


def _stored_members(sweep: Sweep) -> list[Record]:
    """Return the records that the folder lists, which must be those that were planned."""
    stored, refusal = sweep.folder.record, f"{sweep.folder} holds a different sweep, and is never overwritten"
    if (stored.vary, len(stored.members)) != (sweep.varied, len(sweep.plans)):
        raise FileExistsError(
            f"{refusal}: it varies {stored.vary} in {len(stored.members)} runs, "
            f"not {sweep.varied} in {len(sweep.plans)}"
        )
    for member, plan in enumerate(sweep.plans):
        if words := difference(stored.members[member], plan.record):
            raise FileExistsError(f"{refusal}: in {sweep.folder.member(member).path.name}, {words}")
    return stored.members


def _warm_starts(
    plans: Sequence[Plan], listed: Sequence[Record], lacking: Sequence[int]
) -> dict[int, WarmStart]:
    """Read the parents of the members that lack a folder. The others have copies, so theirs may have gone.

    A parent that is given again must match the stored digest.
    """
    again = (
        at for at, plan in enumerate(plans) if plan.parent and not plan.record.origin and plan.parent.exists()
    )
    wanted = sorted({*lacking, *again})
    found = dict(zip(wanted, warm_starts([plans[member] for member in wanted]), strict=True))
    for member, warm_start in found.items():
        warm_start.refuse_other_parent(listed[member])
    return found


def _report(on_update: OnUpdate, members: Mapping[Job, int], job: Job, _: Callable) -> None:
    if on_update:
        on_update(members[job], job.rows[-1])


def _result(sweep: Sweep, member: int, job: Job) -> Row:
    """Return a member's row of results. The means are those that `evaluate` gives with its seed."""
    plan, means = job.plan, dict.fromkeys(Outcome._fields)
    if job.failure:
        warnings.warn(f"{job.folder}: {job.failure}", stacklevel=2)
    else:
        run = job.result()
        outcome = play_episodes(run.env, run.policy, plan.seed, DEFAULT_EPISODES)
        means = {name: float(np.asarray(each, np.float64).mean()) for name, each in outcome._asdict().items()}
    settings = plan.record.settings | {"init_from": plan.record.init_from}
    return {
        "run": sweep.folder.member(member).path.name,
        **{name: setting(settings, name) for name in sweep.varied},
        "seed": plan.seed,
        "status": DIVERGED if job.failure else FINISHED,
        "steps": job.steps,
        **means,
    }


def _write_results(path: Path, table: bytes) -> None:
    """Write the table. An earlier one that differs is kept, since it may hold a user's edits."""
    if path.exists() and (earlier := path.read_bytes()) != table:
        write_new(path.with_stem(f"{path.stem}-earlier"), earlier)
    write_atomically(path, table)
