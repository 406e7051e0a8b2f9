"""One run in progress: where it starts, and what each update leaves in its folder."""

import contextlib
import math
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxstaghunt.files import folders
from jaxstaghunt.mappo import hosts
from jaxstaghunt.mappo.inheritance import inheritance, with_inheritance
from jaxstaghunt.mappo.loading import Run, newest_checkpoint
from jaxstaghunt.mappo.models import Weights
from jaxstaghunt.mappo.plans import Plan
from jaxstaghunt.mappo.policy import TrainedPolicy
from jaxstaghunt.mappo.storage import checkpoints, metrics, records, weights
from jaxstaghunt.mappo.storage.metrics import Row
from jaxstaghunt.mappo.storage.naming import Arrays, filled, named
from jaxstaghunt.mappo.training import Metrics, Training, begin
from jaxstaghunt.options import plain


def create_folder(folder: Path, plan: Plan) -> None:
    """It keeps a copy of what it inherits, so that it needs no other folder."""
    inherited = inheritance(plan)
    folders.create(folder, records.RECORD, records.to_record(plan) | records.provenance())
    if inherited:
        weights.write(folder / weights.INITIAL, inherited)


class Job:
    """A new run is one that resumes from no checkpoint. Without a folder, nothing is written."""

    def __init__(self, plan: Plan, folder: Path | None) -> None:
        self.plan, self.folder = plan, folder
        self.rows: list[Row] = []
        self.learnt: Weights | None = None  # Set when it has finished.
        self.failure: FloatingPointError | None = None
        self._out = folder if hosts.is_writer() else None
        self._board: metrics.TensorBoard | None = None
        self._clock_zero = time.monotonic()

    @property
    def is_running(self) -> bool:
        return self.learnt is None and self.failure is None

    @property
    def steps(self) -> int:
        return len(self.rows) * self.plan.config.steps_per_update

    def result(self) -> Run:
        if self.failure:
            raise self.failure
        return Run(
            self.plan.env, TrainedPolicy(self.plan.config, jax.tree.map(jnp.asarray, self.learnt)), self.rows
        )

    def lock(self, stack: contextlib.ExitStack) -> None:
        if self._out:
            stack.enter_context(folders.locked(self._out))

    def read_start(self) -> Training:
        """The newest good checkpoint, or else the beginning. It changes no file."""
        config, folder = self.plan.config, self.folder
        fresh = jax.device_get(begin(self.plan.env, config, jax.random.key(self.plan.seed)))
        if folder and (final := self._final_weights(folder)):
            self.learnt, self.rows = (
                filled(fresh.learners.weights, final, folder / weights.FINAL),
                metrics.read(folder),
            )
            return fresh
        steps, arrays = (
            newest_checkpoint(folder, metrics.count(folder) * config.steps_per_update)
            if folder
            else (0, None)
        )
        if folder and arrays:
            self.rows = metrics.read(folder, config.updates_in(steps))
            self._clock_zero -= self.rows[-1]["seconds"]
            return checkpoints.restored(arrays, fresh, folder)
        has_copy = folder and (folder / weights.INITIAL).exists()
        inherited = weights.read(folder / weights.INITIAL) if folder and has_copy else inheritance(self.plan)
        return fresh._replace(
            learners=fresh.learners._replace(weights=with_inheritance(fresh.learners.weights, inherited))
        )

    def rewind(self, start: Training, stack: contextlib.ExitStack) -> None:
        """Drop what the folder holds of updates that are about to be made again."""
        if self._out and self.is_running:
            with self._writing(self._out):
                checkpoints.set_aside_after(self._out, self.steps)
                metrics.keep_first(self._out, len(self.rows))
                if self.plan.saving.tensorboard:
                    self._board = stack.enter_context(
                        contextlib.closing(metrics.TensorBoard(self._out, self.rows))
                    )
        if self.is_running and self._is_at_end:
            self._finish(start.learners.weights)

    def record(self, measured: Metrics) -> None:
        """Take the metrics of one more update. One that diverged leaves no trace."""
        numbers = {name: plain(value) for name, value in measured.items()}
        if not numbers.pop("finite"):
            self.failure = FloatingPointError(
                f"training diverged in update {len(self.rows) + 1}: "
                f"a loss or a weight is not finite{self._kept()}"
            )
            return
        row = {
            "update": len(self.rows) + 1,
            "steps": self.steps + self.plan.config.steps_per_update,
            "seconds": round(time.monotonic() - self._clock_zero, 3),
            "timestamp": round(time.time(), 3),
            **{name: None if math.isnan(number) else number for name, number in numbers.items()},
        }
        if self._out:
            with self._writing(self._out):
                metrics.append(self._out, row)
        if self._board:
            self._board.append(row)
        self.rows.append(row)

    def wants_training(self, is_stopping: bool, minute_is_up: bool) -> bool:
        """Whether `save` has anything to do after this update."""
        keeps = self._is_due(self.plan.saving.keep_weights_every)
        return self.is_running and (keeps or self._checkpoint_is_due(is_stopping, minute_is_up))

    def save(self, training: Training, is_stopping: bool, minute_is_up: bool) -> None:
        if self._out:
            with self._writing(self._out):
                if self._is_due(self.plan.saving.keep_weights_every):
                    weights.write(weights.kept_path(self._out, self.steps), named(training.learners.weights))
                if self._checkpoint_is_due(is_stopping, minute_is_up):
                    metrics.flush(self._out)
                    checkpoints.save(self._out, self.steps, training)
        if self._is_at_end:
            self._finish(training.learners.weights)

    @property
    def _is_at_end(self) -> bool:
        return len(self.rows) == self.plan.config.num_updates

    def _is_due(self, every: int | None) -> bool:
        return every is not None and len(self.rows) % self.plan.config.updates_in(every) == 0

    def _checkpoint_is_due(self, is_stopping: bool, minute_is_up: bool) -> bool:
        every = self.plan.saving.checkpoint_every
        return is_stopping or self._is_at_end or (self._is_due(every) if every else minute_is_up)

    def _finish(self, learnt: Weights) -> None:
        if self._out:
            with self._writing(self._out):
                weights.write(self._out / weights.FINAL, named(learnt))
        self.learnt = learnt

    @staticmethod
    def _final_weights(folder: Path) -> Arrays | None:
        try:
            return weights.read(folder / weights.FINAL)
        except FileNotFoundError:
            return None
        except ValueError as error:
            warnings.warn(f"{error}; it will be made again", stacklevel=2)
            return None

    def _kept(self) -> str:
        saved = checkpoints.steps_saved(self.folder) if self.folder else []
        return f"; the checkpoint at {saved[0]:,} steps is kept" if saved else ""

    @contextlib.contextmanager
    def _writing(self, folder: Path) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                f"cannot write to {folder}: {error.strerror or error}{self._kept()}; mend that and resume"
            ) from error
