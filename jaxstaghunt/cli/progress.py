"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import contextlib
import datetime
import itertools
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from jaxstaghunt._core import progress
from jaxstaghunt._core.progress import Stage
from jaxstaghunt.cli import output
from jaxstaghunt.runs.folder import Row

PAUSES = 5, 10, 15, 30, 60, 180  # Seconds before each line of a log. The last repeats.


def display(stages: list[Stage]) -> contextlib.AbstractContextManager:
    return _Bar(stages) if sys.stderr.isatty() else _lines(stages)


@contextlib.contextmanager
def of_training(num_updates: list[int], done: list[int]) -> Iterator[Callable[[int, Row], None]]:
    """Open a stage over some runs, and give the callback that moves it. A log gets a line at each tenth."""
    score = ""
    with progress.stage("training", sum(num_updates), sum(done)) as stage:

        def show(run: int, row: Row) -> None:
            nonlocal score
            if row["episodes"] and len(done) == 1:
                score = f", return {row['mean_return']:,.1f}, stags {row['stags']:.1f}"
            stage.name = f"{row['steps']:,} steps{score}" + (f" of run {run}" if len(done) > 1 else "")
            before, stage.done, done[run] = stage.done, stage.done + row["update"] - done[run], row["update"]
            if not sys.stderr.isatty() and 10 * stage.done // stage.total > 10 * before // stage.total:
                output.say(_line([stage]))

        yield show


class _Bar(Progress):
    """A progress bar. Its own thread redraws it, so it moves while the compiler works too."""

    def __init__(self, stages: list[Stage]) -> None:
        self._stages = stages
        text = TextColumn("{task.description}", markup=False)
        columns = BarColumn(20), TaskProgressColumn(), TimeRemainingColumn(), text
        super().__init__(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self.add_task("", total=1, completed=progress.share_done(stages))  # type: ignore[arg-type]

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.task_ids:
            self.update(task, completed=progress.share_done(self._stages), description=_words(self._stages))
        return super().get_renderables()


@contextlib.contextmanager
def _lines(stages: list[Stage]) -> Iterator[None]:
    has_ended, began = threading.Event(), time.monotonic()

    def report() -> None:
        for pause in itertools.chain(PAUSES, itertools.repeat(PAUSES[-1])):
            if has_ended.wait(pause):
                return
            output.say(
                f"{_line(stages)}, after {datetime.timedelta(seconds=round(time.monotonic() - began))}"
            )

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


def _line(stages: list[Stage]) -> str:
    return f"{int(100 * progress.share_done(stages)):3}%  {_words(stages)}"


def _words(stages: list[Stage]) -> str:
    return output.printable(", ".join(stage.name for stage in list(stages) if stage.name))
