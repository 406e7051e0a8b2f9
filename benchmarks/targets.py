"""When a run first reaches a return."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import jaxstaghunt as jsh
from jaxstaghunt import mappo

GAME = "StagHunt-Pair-v0"
WINDOW = 512  # Episodes over which a return must be reached, so that one lucky batch does not count.


Row = dict[str, Any]  # It has at least `steps`, `episodes`, and their `mean_return`.
Trainer = Callable[[int, Callable[[Row], None]], object]  # It takes a seed, and a function to call with rows.


def recent_return(rows: list[Row]) -> float:
    """Return the mean over the last episodes, or NaN if there have been too few."""
    returns = (row["mean_return"] for row in reversed(rows) for _ in range(row["episodes"]))
    recent = list(itertools.islice(returns, WINDOW))
    return sum(recent) / WINDOW if len(recent) == WINDOW else math.nan


def first_to_reach(rows: list[Row], target: float) -> Row | None:
    return next((row for at, row in enumerate(rows) if recent_return(rows[: at + 1]) >= target), None)


def ours(preset: str, seed: int, note: Callable[[Row], None]) -> None:
    mappo.train(jsh.make(GAME), seed=seed, preset=preset, on_update=note)


def race(train: Trainer, seed: int, target: float, started: float, seconds: float = math.inf) -> Row:
    """Train until the target is reached, the time is up, or the run ends. `started` is a `time.time()`."""
    rows: list[Row] = []

    def note(row: Row) -> None:
        rows.append(row | {"seconds": time.time() - started})
        if recent_return(rows) >= target or rows[-1]["seconds"] > seconds:
            raise StopIteration

    with contextlib.suppress(StopIteration):
        train(seed, note)
    return rows[-1] | {"return": recent_return(rows)}
