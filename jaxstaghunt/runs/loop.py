"""From a plan to a trained run: where it starts, the loop of compiled updates, and what each one saves.

Writes are ordered so that a kill can come at any moment: the row of metrics, kept weights, a flush of the
metrics, the checkpoint, the removal of an old one, and last the final weights.
"""

import contextlib
import dataclasses
import math
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import PyTree

from jaxstaghunt._core import files, progress
from jaxstaghunt._core.files import explaining_write_errors
from jaxstaghunt._core.options import plain
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting.turns import FAULTS
from jaxstaghunt.runs import checkpoints, hosts, weights
from jaxstaghunt.runs.folder import FINAL, INITIAL, RUN, Row, RunFolder
from jaxstaghunt.runs.loading import Run, keep_partners
from jaxstaghunt.runs.plan import Plan, require_tensorboard
from jaxstaghunt.runs.record import provenance
from jaxstaghunt.runs.warm_start import WarmStart, first_weights, warm_starts
from jaxstaghunt.runs.weights import Arrays
from jaxstaghunt.training.learner import Experiment
from jaxstaghunt.training.metrics import Metrics, as_scalars
from jaxstaghunt.training.policy import trained_policy
from jaxstaghunt.training.sharding import REPLICATED
from jaxstaghunt.training.updates import LAYOUT, Training, advance, begin, weight_shapes

CHECKPOINT_SECONDS = 60

Report = Callable[["Job", Callable[[], PyTree]], None]
"""It takes a job that has made an update, and a function that fetches its weights in case they are wanted."""


@dataclasses.dataclass
class _Stack:
    """Runs that one call of the program advances. Their arrays have a leading axis of places."""

    jobs: Sequence["Job"]
    experiments: Experiment
    trainings: Training

    @property
    def running(self) -> dict[int, "Job"]:
        return {place: job for place, job in enumerate(self.jobs) if job.is_running}

    def advance(self, program: Callable) -> Metrics:
        self.trainings, measured = program(self.experiments, self.trainings)
        return hosts.to_host(measured)


def train_loop(jobs: Sequence["Job"], width: int, on_update: Report) -> None:
    """Train runs that share a program, side by side, until each has finished or diverged.

    They need not be equally far on. A program has `width` places; what spare ones compute is dropped.
    """
    must_wait = jax.process_count() > 1  # They have to stop together. One alone waits once it has trained.
    has_folder, how_to_resume = jobs[0].folder is not None, jobs[0].how_to_resume
    with contextlib.ExitStack() as exits:
        caught = exits.enter_context(
            hosts.deferred_signals(has_folder, lambda: must_wait, f"stopped; {how_to_resume}")
        )
        stacks = _start(jobs, 1 if takes_a_core_each(jobs[0].plan) else width, exits)
        advance_each = _on_all_cores(stacks[0], exits) if len(stacks) > 1 else _on_this_thread
        minute_began = time.monotonic()
        while going := [(stack, stack.running) for stack in stacks if stack.running]:
            measured, must_wait = advance_each([stack for stack, _ in going]), True
            is_late = time.monotonic() > minute_began + CHECKPOINT_SECONDS
            signal, minute_is_up = hosts.greatest(max(caught, default=0), is_late)
            minute_began = time.monotonic() if minute_is_up else minute_began
            for (stack, running), metrics in zip(going, measured, strict=True):
                _save(running, metrics, stack.trainings, bool(signal), bool(minute_is_up))
            for stack, running in going:
                _report(running, stack.trainings, on_update)
            if signal:
                caught.append(signal)
                break
    if caught:  # Even one that came too late to stop this work must stop whatever is next.
        raise hosts.interruption(caught[0], f"stopped and saved; {how_to_resume}")


def takes_a_core_each(plan: Plan) -> bool:
    """Tell whether runs go on threads, and not under `vmap`, whose small kernels a CPU spreads badly."""
    return jax.default_backend() == "cpu" and plan.setup.device_count == 1


def _on_this_thread(stacks: Sequence[_Stack]) -> list[Metrics]:
    return [stack.advance(advance_all) for stack in stacks]


def _on_all_cores(
    example: _Stack, exits: contextlib.ExitStack
) -> Callable[[Sequence[_Stack]], list[Metrics]]:
    """The program is compiled here, since JAX's settings can belong to the calling thread."""
    program = advance_all.lower(example.experiments, example.trainings).compile()
    threads = ThreadPoolExecutor(hosts.num_cores())
    exits.callback(threads.shutdown, cancel_futures=True)
    return lambda stacks: list(threads.map(partial(_Stack.advance, program=program), stacks))


def _start(jobs: Sequence["Job"], width: int, exits: contextlib.ExitStack) -> list[_Stack]:
    """Put the runs that have work left on the devices. All processes read before the first writes."""
    with hosts.failing_together():
        for job in jobs:
            job.lock(exits)
    if not all(job.folder and job.folder.is_finished() for job in jobs):
        with progress.stage("compiling"):
            warm_up(jobs[0].plan.experiment.of_any_length(), width)
    starts = [find_start(job.plan, job.folder) for job in progress.counted("finding where to start", jobs)]
    with hosts.failing_together():
        for job, start in zip(jobs, starts, strict=True):
            job.take_up(start, exits)

    def stacked(places: Sequence[tuple[Job, Start]]) -> _Stack:
        own = [(job.plan.experiment.of_any_length(), start.training) for job, start in places]
        filled = own + own[:1] * (width - len(own))
        arrays = hosts.to_devices(jobs[0].plan.setup.device_count, (REPLICATED, LAYOUT), filled)
        return _Stack([job for job, _ in places], *arrays)

    left = [(job, start) for job, start in zip(jobs, starts, strict=True) if start.training]
    return [stacked(left[first : first + width]) for first in range(0, len(left), width)]


def _save(
    jobs: dict[int, "Job"], measured: Metrics, trainings: Training, is_stopping: bool, minute_is_up: bool
) -> None:
    """Log each job's metrics. The states leave the devices only if a job has something to save."""
    with hosts.failing_together():
        for place, job in jobs.items():
            job.log(_pick(measured, place))
    if saving := {place: job for place, job in jobs.items() if job.must_save(is_stopping, minute_is_up)}:
        whole = hosts.to_host(trainings)
        with hosts.failing_together():
            for place, job in progress.counted("saving", saving.items()):
                job.save(_pick(whole, place), is_stopping, minute_is_up)


def _report(jobs: dict[int, "Job"], trainings: Training, on_update: Report) -> None:
    def copy_weights(place: int) -> PyTree:  # The next update overwrites their buffers.
        return _pick(hosts.to_host(trainings.learners.weights, copy=True), place)

    with hosts.failing_together():
        for place, job in jobs.items():
            if not job.failure:
                on_update(job, partial(copy_weights, place))


# The two compiled programs. They get `experiment.of_any_length()`, so that all lengths share them.

# It runs once, so compiling it well would cost more than that saves.
begin_once = jit(begin, compiler_options={"xla_backend_optimization_level": 0})


@partial(jit, donate_argnames="trainings")
def advance_all(experiments: Experiment, trainings: Training) -> tuple[Training, Metrics]:
    """Make one update of each run on the leading axis. A lone run is spared the selects that `vmap` adds."""
    if len(trainings.updates) > 1:
        return jax.vmap(advance)(experiments, trainings)
    return jax.tree.map(lambda leaf: leaf[None], advance(*_pick((experiments, trainings), 0)))


def warm_up(experiment: Experiment, width: int) -> None:
    """Fill JAX's caches. Tracing the update of `width` runs takes one core, so another compiles the start."""
    if experiment.setup.device_count > 1:  # Shapes alone would not give the trace that sharded arrays do.
        return

    def stacked(leaf: ArrayLike) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((width, *getattr(leaf, "shape", ())), jnp.result_type(leaf))

    start = begin_once.lower(experiment, jax.random.key(0))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(start.compile)
        advance_all.lower(*jax.tree.map(stacked, (experiment, start.out_info)))


def _pick(tree: PyTree, place: int) -> PyTree:
    return jax.tree.map(lambda leaf: leaf[place, ...], tree)


# Where a run starts: at its end, at a checkpoint, or at the beginning


class Start(NamedTuple):
    updates: int
    rows: list[Row]
    training: Training | None = None  # Of a run that has yet to finish.
    final_weights: PyTree = None  # Of one that has.
    from_parent: Arrays | None = None  # Of a warm start that is at its beginning.


def create_folder(
    folder: RunFolder, plan: Plan, warm_start: WarmStart, how_to_resume: str, in_sweep: bool = False
) -> None:
    record = plan.record.replace(origin=warm_start.origin).as_json() | provenance()
    with explaining_write_errors(folder.path, how_to_resume if in_sweep else "start again"):
        files.create(folder.path, RUN, record)
    with explaining_write_errors(folder.path, how_to_resume):
        _keep_copies(folder, plan, warm_start.arrays)


def find_start(plan: Plan, folder: RunFolder | None) -> Start:
    """Read where to go on, and change no file. All processes must call it: they build the state together."""
    with hosts.failing_together():
        start, checkpoint = _read_start(plan, folder)
    most, least = hosts.greatest(start.updates, -start.updates)
    if most != -least:
        raise ValueError(f"the processes find different work in {folder}; all must read the same folder")
    if start.final_weights is not None:
        return start
    fresh = hosts.to_host(begin_once(plan.experiment.of_any_length(), jax.random.key(plan.seed)))
    with hosts.failing_together():
        if folder and checkpoint:
            return start._replace(training=checkpoints.restored(checkpoint, fresh, folder.path))
        first = first_weights(plan, fresh.learners.weights, start.from_parent or {})
        return start._replace(training=fresh._replace(learners=fresh.learners._replace(weights=first)))


def _read_start(plan: Plan, folder: RunFolder | None) -> tuple[Start, Arrays | None]:
    """Return the start without its `training`, and any checkpoint from which that is to come."""
    setup = plan.setup
    if folder and (arrays := _final_arrays(folder)):
        final = weights.for_play(weight_shapes(plan.experiment), arrays, folder.path / FINAL)
        return Start(setup.num_updates, folder.metrics(setup.num_updates), final_weights=final), None
    if folder:
        rows = folder.metrics()
        steps, checkpoint = checkpoints.newest(folder.path, at_most=len(rows) * setup.steps_per_update)
        if checkpoint:
            return Start(setup.updates_in(steps), rows[: setup.updates_in(steps)]), checkpoint
        if (folder.path / INITIAL).exists():
            return Start(0, [], from_parent=weights.read(folder.path / INITIAL)), None
    (warm_start,) = warm_starts([plan])
    warm_start.refuse_other_parent(plan.record)
    return Start(0, [], from_parent=warm_start.arrays), None


def _final_arrays(folder: RunFolder) -> Arrays | None:
    try:
        return weights.read(folder.path / FINAL)
    except FileNotFoundError:
        return None
    except ValueError as error:
        warnings.warn(f"{error}; it will be made again", stacklevel=2)
        return None


def _keep_copies(folder: RunFolder, plan: Plan, from_parent: Arrays | None) -> None:
    """Copy the partners and the first weights, unless the folder has them. It then needs no other folder."""
    keep_partners(folder, plan.partner_runs)
    if from_parent and not (folder.path / INITIAL).exists():
        weights.write(folder.path / INITIAL, from_parent)


class Job:
    """One run in progress. A new one resumes from no checkpoint. Without a folder, nothing is written."""

    def __init__(self, plan: Plan, folder: RunFolder | None, how_to_resume: str) -> None:
        self.plan, self.folder, self.how_to_resume = plan, folder, how_to_resume
        self.updates = 0
        self.rows: list[Row] = []
        self.final_weights: PyTree = None
        self.failure: FloatingPointError | None = None
        self._out = folder if hosts.is_writer() else None
        self._board: _TensorBoard | None = None
        self._clock_zero = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self.final_weights is None and self.failure is None

    @property
    def steps(self) -> int:
        return self.updates * self.plan.setup.steps_per_update

    def result(self) -> Run:
        if self.failure:
            raise self.failure
        return self.run_with(self.final_weights)

    def run_with(self, learnt: PyTree) -> Run:
        """Return the run so far, given its weights."""
        experiment, record = self.plan.experiment, self.plan.record
        record = record if self._is_at_end else record.replace(steps=self.steps)
        folder = RunFolder(self.folder.path) if self.folder else None
        return Run(experiment.env, trained_policy(experiment, learnt), list(self.rows), record, folder)

    def lock(self, stack: contextlib.ExitStack) -> None:
        if self._out:
            with self._writing():
                stack.enter_context(files.locked(self._out.path))

    def take_up(self, start: Start, stack: contextlib.ExitStack) -> None:
        """Make the copies that a stop left unmade, and drop the updates that are about to be made again."""
        self.updates, self.rows, self.final_weights = start.updates, start.rows, start.final_weights
        if self._out:
            with self._writing():
                _keep_copies(self._out, self.plan, start.from_parent)
        if start.training is None:
            return
        self._clock_zero -= self.rows[-1]["seconds"] if self.rows else 0
        if self._out:
            with self._writing():
                checkpoints.set_aside_after(self._out.path, self.steps)
                self._out.rewrite_metrics(self.rows)
                if self.plan.saving.tensorboard:
                    self._board = _TensorBoard(self._out.path, self.rows)
                    stack.callback(self._board.close)
        if self._is_at_end:
            self._finish(start.training.learners.weights)

    def log(self, measured: Metrics) -> None:
        """Add the row of one more update. A non-finite update writes no row, and ends the job."""
        numbers = {name: plain(value) for name, value in sorted(as_scalars(measured).items())}
        cause = FAULTS[numbers.pop("fault", 0)]
        if not numbers.pop("finite"):
            self.failure = FloatingPointError(
                f"training {'stopped' if cause else 'diverged'} in update {self.updates + 1}: "
                f"{cause or 'a loss or a weight is not finite'}{self._what_is_kept()}"
            )
            return
        row = {
            "update": self.updates + 1,
            "steps": self.steps + self.plan.setup.steps_per_update,
            "seconds": round(time.monotonic() - self._clock_zero, 3),
            "timestamp": round(time.time(), 3),
            **{name: None if math.isnan(number) else number for name, number in numbers.items()},
        }
        if self._out:
            with self._writing():
                self._out.append_metrics(row)
        if self._board:
            self._board.append(row)
        self.rows.append(row)
        self.updates += 1

    def must_save(self, is_stopping: bool, minute_is_up: bool) -> bool:
        keeps = self._is_due(self.plan.saving.keep_weights_every)
        return self.is_running and (keeps or self._checkpoint_is_due(is_stopping, minute_is_up))

    def save(self, training: Training, is_stopping: bool, minute_is_up: bool) -> None:
        if self._out:
            with self._writing():
                if self._is_due(self.plan.saving.keep_weights_every):
                    kept = self._out.at(self.steps).weights_file()
                    weights.write(kept, named_leaves(training.learners.weights))
                if self._checkpoint_is_due(is_stopping, minute_is_up):
                    self._out.flush_metrics()  # The rows that lead up to a checkpoint reach the disk first.
                    checkpoints.save(self._out.path, self.steps, training)
        if self._is_at_end:
            self._finish(training.learners.weights)

    @property
    def _is_at_end(self) -> bool:
        return self.updates == self.plan.setup.num_updates

    def _is_due(self, every: int | None) -> bool:
        return every is not None and self.updates % self.plan.setup.updates_in(every) == 0

    def _checkpoint_is_due(self, is_stopping: bool, minute_is_up: bool) -> bool:
        every = self.plan.saving.checkpoint_every
        return is_stopping or self._is_at_end or (self._is_due(every) if every else minute_is_up)

    def _finish(self, learnt: PyTree) -> None:
        if self._out:
            with self._writing():
                weights.write(self._out.path / FINAL, named_leaves(learnt))
        self.final_weights = learnt

    def _what_is_kept(self) -> str:
        saved = checkpoints.steps_saved(self.folder.path) if self.folder else []
        return f"; the checkpoint at {saved[0]:,} steps is kept" if saved else ""

    def _writing(self) -> contextlib.AbstractContextManager:
        path = self.folder.path if self.folder else Path()
        return explaining_write_errors(path, self.how_to_resume, self._what_is_kept)


class _TensorBoard:
    """A copy of the rows. It is written anew when a run resumes, so that the two always agree."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        require_tensorboard()
        from tensorboardX import SummaryWriter

        for earlier in (folder / "tensorboard").glob("events.out.tfevents.*"):
            earlier.unlink()
        self._writer = SummaryWriter(str(folder.absolute() / "tensorboard"), flush_secs=10)
        for row in rows:
            self.append(row)

    def append(self, row: Row) -> None:
        for name, value in row.items():
            if value is not None and name not in ("update", "steps", "timestamp"):
                self._writer.add_scalar(name, value, row["steps"], row["timestamp"])

    def close(self) -> None:
        self._writer.close()
