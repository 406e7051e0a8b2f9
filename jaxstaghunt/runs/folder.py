"""The folders of runs and of sweeps, and the files in them. `docs/runs.md` gives the format."""

import dataclasses
import functools
import json
import os
import shlex
import warnings
from pathlib import Path
from typing import Any, Self

from jaxstaghunt._core.files import as_json, parse_json, read_json, refuse_address, write_atomically
from jaxstaghunt._core.options import Word
from jaxstaghunt.runs import checkpoints, migrations, weights
from jaxstaghunt.runs.migrations import Json
from jaxstaghunt.runs.plugins import NO_PLUGINS, Plugins
from jaxstaghunt.runs.record import Record, difference, refuse_lacking, refuse_other_format
from jaxstaghunt.runs.weights import Arrays
from jaxstaghunt.training.learner import Learner
from jaxstaghunt.training.setup import STEPS

RUN, SWEEP, METRICS, RESULTS = "run.json", "sweep.json", "metrics.jsonl", "results.csv"
FINAL, INITIAL, KEPT, PARTNERS = "weights.npz", "initial_weights.npz", "earlier_weights", "partners"
FINISHED, UNFINISHED, DIVERGED = "finished", "unfinished", "diverged"  # A run's `status` in tables.
CLOCKS = {"update", "steps", "seconds", "timestamp"}  # Every row of metrics has these.

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Folder:
    """The folder of a run or a sweep, what is needed to open it, and which of its weights are meant."""

    path: Path
    plugins: Plugins = dataclasses.field(default=NO_PLUGINS, compare=False, repr=False)
    # The learner that its runs must have. Without one, the table of learners has theirs.
    learner: Learner | None = dataclasses.field(default=None, compare=False, repr=False)
    steps: int | None = None  # `FOLDER@STEPS`: the weights kept then, in place of the final ones.
    all_steps: bool = False  # `FOLDER@all`: all kept weights, and the final ones.

    @classmethod
    def named(cls, path: Path, plugins: Plugins = NO_PLUGINS) -> Self:
        """Read `FOLDER`, `FOLDER@STEPS` or `FOLDER@all`. A run whose own name has an `@` is left whole."""
        name, _, suffix = str(path).rpartition("@")
        if not name or os.sep in suffix or holds_runs(path) or not holds_runs(Path(name)):
            return cls(path, plugins)
        if suffix == "all":
            return cls(Path(name), plugins, all_steps=True)
        if Word(suffix).number is None:
            raise ValueError(f"{path} is not a run folder; after the @, write a number of steps, or all")
        return cls(Path(name), plugins, steps=STEPS(f"the steps in {path}", Word(suffix)))

    def __str__(self) -> str:
        return f"{self.path}{self._suffix}"

    def absolute(self) -> str:
        """Return the word for it that means the same in any working directory."""
        return f"{self.path.absolute()}{self._suffix}"

    @property
    def _suffix(self) -> str:
        return "@all" if self.all_steps else "" if self.steps is None else f"@{self.steps}"

    def at(self, steps: int | None) -> Self:
        """Apply the option `steps`, if it was given."""
        if steps is None:
            return self
        if self._suffix:
            raise ValueError(f"steps cannot be given with {self}, which names its own; leave out either")
        return dataclasses.replace(self, steps=steps)

    def copy_of(self, digest: str) -> "RunFolder":
        """Return where this folder keeps the partner with that digest."""
        return RunFolder(self.path / PARTNERS / digest, self.plugins)

    def _read(self, name: str) -> Json:
        if not (self.path / name).is_file():
            refuse_address(self.path)
            raise FileNotFoundError(_what_it_is(self.path, name))
        refuse_other_format(stored := read_json(self.path / name), self.path / name)
        return stored


class RunFolder(Folder):
    def exists(self) -> bool:
        return (self.path / RUN).exists()

    @functools.cached_property
    def record(self) -> Record:
        return Record.read(self._read(RUN), self.path / RUN, self.learner)

    def runs(self) -> list["RunFolder"]:
        """Return itself or, for `@all`, one for each set of weights. The final ones come last, and once."""
        if not self.all_steps:
            return [self]
        whole, sizes = dataclasses.replace(self, all_steps=False), self.record.sizes
        last = self.steps_saved() if not self.is_finished() else sizes.num_updates * sizes.steps_per_update
        return [*(whole.at(steps) for steps in self.kept_steps() if steps != last), whole]

    # Weights

    def is_finished(self) -> bool:
        return (self.path / FINAL).exists()

    def steps_saved(self) -> int:
        """Return the steps of the newest checkpoint, or 0."""
        return max(checkpoints.steps_saved(self.path), default=0)

    def kept_steps(self) -> list[int]:
        return sorted(int(path.stem) for path in (self.path / KEPT).glob("*.npz") if path.stem.isdecimal())

    def weights_file(self) -> Path:
        return self.path / FINAL if self.steps is None else self.path / KEPT / f"{int(self.steps)}.npz"

    def weights(self) -> tuple[Arrays, int | None]:
        """Return the weights, and their steps unless they are final. An unfinished run has a checkpoint's."""
        if self.steps is not None:
            self._refuse_unkept()
            return weights.read(self.weights_file()), int(self.steps)
        if self.is_finished():
            return weights.read(self.weights_file()), self.record.steps  # A partner's copy may have steps.
        steps, arrays = checkpoints.newest(self.path)
        if arrays is None:
            raise FileNotFoundError(f"{self} has no weights yet: its training has not reached a checkpoint")
        message = f"{self} has not finished training; these are its weights at {steps:,} steps"
        warnings.warn(message, stacklevel=3)
        return checkpoints.weights_in(arrays), steps

    def write_copy(self, record: Record, actors: Arrays) -> None:
        """Write a partner's copy here. The record comes last, since it marks the copy as whole."""
        self.path.mkdir(parents=True, exist_ok=True)
        weights.write(self.path / FINAL, actors)
        write_atomically(self.path / RUN, as_json(record.as_stored()))

    def _refuse_unkept(self) -> None:
        if self.steps not in (kept := self.kept_steps()):
            other = f"so write {self.path}@{kept[-1]}" if kept else "so train it with that option"
            raise ValueError(
                f"{self.path} kept no weights at {self.steps!r} steps; keep_weights_every left {kept}, "
                f"{other}, or write {self.path} for its final weights"
            )

    # Its parent

    def as_origin(self) -> tuple[Record, Arrays]:
        """Return the weights, with the record of them that a run keeps which starts from them."""
        record, (arrays, steps) = self.record, self.weights()
        return record.replace(steps=steps, digest=weights.digest(arrays)), arrays

    def origin_of(self, record: Record) -> Record | None:
        """Return the origin of this run's record. An older record has none, so its parent is read."""
        if record.origin or not (parent := parent_of(record)):
            return record.origin
        try:
            origin, arrays = parent.as_origin()
            initial = weights.of_part("actor", weights.read(self.path / INITIAL))
        except (OSError, ValueError):
            return None
        return origin if migrations.is_copy_of(initial, arrays) else None

    # Metrics

    def metrics(self, expected: int | None = None) -> list[Row]:
        """Return the rows of updates 1, 2 and so on, up to `expected` or the first damaged one."""
        path, rows = self.path / METRICS, list[Row]()
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # A kill may cut the last short.
        for line in list(filter(bytes.strip, lines))[:expected]:
            if (row := _parsed(line)).get("update") != len(rows) + 1 or not row.keys() >= CLOCKS:
                warnings.warn(f"{path} is damaged at row {len(rows) + 1}, and read no further", stacklevel=2)
                return rows
            rows.append(row)
        if len(rows) < (expected or 0):
            warnings.warn(f"{path} has only {len(rows):,} of its {expected:,} rows", stacklevel=2)
        return rows

    def append_metrics(self, row: Row) -> None:
        with (self.path / METRICS).open("ab") as file:
            file.write(_line(row))

    def flush_metrics(self) -> None:
        with (self.path / METRICS).open("ab") as file:
            os.fsync(file.fileno())

    def rewrite_metrics(self, rows: list[Row]) -> None:
        write_atomically(self.path / METRICS, b"".join(map(_line, rows)))


@dataclasses.dataclass(frozen=True)
class SweepRecord:
    """What `sweep.json` holds."""

    vary: list[str]
    members: list[Record]
    memory_budget: float | None


class SweepFolder(Folder):
    def exists(self) -> bool:
        return is_sweep(self.path)

    @functools.cached_property
    def record(self) -> SweepRecord:
        stored, path = self._read(SWEEP), self.path / SWEEP
        refuse_lacking(stored, {"vary": list, "members": list}, path)
        for member in stored["members"]:
            refuse_other_format(member, path)
        members = [Record.read(member, path, self.learner) for member in stored["members"]]
        return SweepRecord(stored["vary"], members, stored.get("memory_budget"))

    def member(self, number: int) -> RunFolder:
        return RunFolder(
            self.path / f"run-{number:03}", self.plugins, self.learner, self.steps, self.all_steps
        )

    def checked_member(self, number: int, planned: Record) -> RunFolder:
        """Refuse another run in a member's place, which would be reported under the wrong condition."""
        run = self.member(number)
        if words := difference(run.record, planned):
            raise ValueError(f"{run.path} is not the run that {SWEEP} lists: {words}; move it away")
        return run

    def runs(self) -> list[RunFolder]:
        """Return the members, finished or not, with this folder's suffix applied to each."""
        members = (self.checked_member(*each) for each in enumerate(self.record.members))
        return [run for member in members for run in member.runs()]


PRETRAINED_FOLDER = Path(__file__).parents[1] / "policies" / "pretrained"
PRETRAINED = {
    name: RunFolder(PRETRAINED_FOLDER / name)
    for name in ("cooperator-v0", "defector-v0", "generalist-v0", "generalist-v1")
}
PRETRAINED_GAME = "StagHunt-Dilemma-v0"


def folder_named(path: Path, plugins: Plugins = NO_PLUGINS) -> RunFolder | SweepFolder:
    """Return the run or the sweep that a path stands for, with any suffix. It need not exist."""
    run = RunFolder.named(path, plugins)
    return SweepFolder.named(path, plugins) if is_sweep(run.path) else run


def parent_of(record: Record) -> RunFolder | None:
    """Return the run that a stored `init_from` meant.

    A pretrained player is stored as its name in the working directory. The digest tells it from a run there.
    """
    if not record.init_from:
        return None
    folder = RunFolder.named(Path(record.init_from))
    if not (shipped := PRETRAINED.get(Path(record.init_from).name)):
        return folder
    if record.origin:
        return shipped if record.origin.digest == weights.digest(shipped.weights()[0]) else folder
    return folder if folder.exists() else shipped


def is_sweep(path: Path) -> bool:
    return os.path.isfile(path / SWEEP)  # noqa: PTH113 (a word may be too long for a path, which `Path` raises)


def holds_runs(path: Path) -> bool:
    return os.path.isfile(path / RUN) or is_sweep(path)  # noqa: PTH113


def _what_it_is(path: Path, lacking: str) -> str:
    """Say what a folder is that lacks the record that was looked for, and what to do."""

    def resume(command: str, path: Path) -> str:
        return f"jaxstaghunt {command} --resume {shlex.quote(str(path))}"

    if is_sweep(path):
        return f"{path} is a sweep; name a run in it, such as run-000, or use {resume('sweep', path)}"
    if (path / RUN).is_file():
        return f"{path} is one run, not a sweep; use {resume('train', path)}"
    if is_sweep(path.parent) and lacking == RUN:
        return f"the sweep {path.parent} lacks {path.name}; use {resume('sweep', path.parent)}"
    return f"{path} is not a {Path(lacking).stem} folder: it has no {lacking}"


def _line(row: Row) -> bytes:
    return json.dumps(row, allow_nan=False).encode() + b"\n"


def _parsed(line: bytes) -> Row:
    try:
        return dict(parse_json(line, METRICS))
    except (ValueError, TypeError):
        return {}
