"""When a run first reaches a return."""

import contextlib
from typing import Any

import jaxstaghunt as jsh
from jaxstaghunt import mappo

WINDOW = 512  # Episodes over which a return must be reached, so that one lucky batch does not count.


def first_to_reach(rows: list[dict[str, Any]], target: float) -> dict[str, Any] | None:
    recent: list[float] = []
    for row in rows:
        recent = (recent + [row["mean_return"]] * row["episodes"])[-WINDOW:]
        if len(recent) == WINDOW and sum(recent) / WINDOW >= target:
            return row
    return None


def train_until(target: float, seed: int, **options: Any) -> dict[str, Any] | None:
    """The row at which `StagHunt-Pair-v0` first reaches the target. The run stops there."""
    rows: list[dict[str, Any]] = []

    def note(row: dict[str, Any]) -> None:
        rows.append(row)
        if row["episodes"] and row["mean_return"] >= target and first_to_reach(rows, target):
            raise StopIteration

    with contextlib.suppress(StopIteration):
        mappo.train(jsh.make("StagHunt-Pair-v0"), seed=seed, on_update=note, **options)
    return first_to_reach(rows, target)
