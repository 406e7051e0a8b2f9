"""One run in progress: what each update leaves in its folder."""

import contextlib
import math
import time
from pathlib import Path
from typing import Any

from jaxstaghunt._core import files
from jaxstaghunt._core.files import explaining_write_errors
from jaxstaghunt._core.options import plain
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.acting import turns
from jaxstaghunt.runs import checkpoints, hosts, metrics, weights
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.metrics import Row
from jaxstaghunt.runs.plans import Plan
from jaxstaghunt.runs.starts import Start, keep_copies
from jaxstaghunt.training.metrics import Metrics, as_scalars
from jaxstaghunt.training.policy import trained_policy
from jaxstaghunt.training.updates import Training


class Job:
    """A new run is one that resumes from no checkpoint. Without a folder, nothing is written."""

    def __init__(self, plan: Plan, folder: Path | None, how_to_resume: str) -> None:
        self.plan, self.folder, self.how_to_resume = plan, folder, how_to_resume
        self.updates = 0
        self.rows: list[Row] = []
        self.learnt: Any = None  # Set when it has finished.
        self.failure: FloatingPointError | None = None
        self._out = folder if hosts.is_writer() else None
        self._board: metrics.TensorBoard | None = None
        self._clock_zero = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self.learnt is None and self.failure is None

    @property
    def steps(self) -> int:
        return self.updates * self.plan.setup.steps_per_update

    def result(self) -> Run:
        if self.failure:
            raise self.failure
        return self.with_weights(self.learnt)

    def with_weights(self, learnt: Any) -> Run:
        experiment, record = (
            self.plan.experiment,
            self.plan.record | ({} if self._is_at_end else {"steps": self.steps}),
        )
        return Run(experiment.env, trained_policy(experiment, learnt), list(self.rows), record, self.folder)

    def lock(self, stack: contextlib.ExitStack) -> None:
        if self._out:
            with self._writing():
                stack.enter_context(files.locked(self._out))

    def take_up(self, start: Start, stack: contextlib.ExitStack) -> None:
        """Make the copies that a stop left unmade, and drop the updates that are about to be made again."""
        self.updates, self.rows, self.learnt = start.updates, start.rows, start.learnt
        if self._out:
            with self._writing():
                keep_copies(self._out, self.plan, start.inherited)
        if start.training is None:
            return
        self._clock_zero -= self.rows[-1]["seconds"] if self.rows else 0
        if self._out:
            with self._writing():
                checkpoints.set_aside_after(self._out, self.steps)
                metrics.rewrite(self._out, self.rows)
                if self.plan.saving.tensorboard:
                    self._board = metrics.TensorBoard(self._out, self.rows)
                    stack.callback(self._board.close)
        if self._is_at_end:
            self._finish(start.training.learners.weights)

    def record(self, measured: Metrics) -> None:
        """Take the metrics of one more update. One that diverged leaves no trace."""
        numbers = {name: plain(value) for name, value in sorted(as_scalars(measured).items())}
        cause = turns.FAULTS[numbers.pop("fault", 0)]
        if not numbers.pop("finite"):
            self.failure = FloatingPointError(
                f"training {'stopped' if cause else 'diverged'} in update {self.updates + 1}: "
                f"{cause or 'a loss or a weight is not finite'}{self._kept()}"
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
                metrics.append(self._out, row)
        if self._board:
            self._board.append(row)
        self.rows.append(row)
        self.updates += 1

    def wants_training(self, is_stopping: bool, minute_is_up: bool) -> bool:
        """Whether `save` has anything to do after this update."""
        keeps = self._is_due(self.plan.saving.keep_weights_every)
        return self.is_running and (keeps or self._checkpoint_is_due(is_stopping, minute_is_up))

    def save(self, training: Training, is_stopping: bool, minute_is_up: bool) -> None:
        if self._out:
            with self._writing():
                if self._is_due(self.plan.saving.keep_weights_every):
                    weights.write(
                        weights.kept_path(self._out, self.steps), named_leaves(training.learners.weights)
                    )
                if self._checkpoint_is_due(is_stopping, minute_is_up):
                    metrics.flush(self._out)
                    checkpoints.save(self._out, self.steps, training)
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

    def _finish(self, learnt: Any) -> None:
        if self._out:
            with self._writing():
                weights.write(self._out / weights.FINAL, named_leaves(learnt))
        self.learnt = learnt

    def _kept(self) -> str:
        saved = checkpoints.steps_saved(self.folder) if self.folder else []
        return f"; the checkpoint at {saved[0]:,} steps is kept" if saved else ""

    def _writing(self) -> contextlib.AbstractContextManager:
        return explaining_write_errors(self.folder or Path(), self.how_to_resume, self._kept)
