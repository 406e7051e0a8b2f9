"""How far long work has come. The library only keeps count; whoever is `watching` shows it."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")


@dataclasses.dataclass(eq=False)
class Stage:
    """Work in `total` equal parts. A stage within another is the part that the outer one is at."""

    name: str
    total: int
    done: int = 0


Display = Callable[[list[Stage]], contextlib.AbstractContextManager]
"""A display is open while any stage is, and reads the list, outermost first, as that changes."""

_WATCHED: contextvars.ContextVar[tuple[Display, list[Stage]]] = contextvars.ContextVar("watched")


@contextlib.contextmanager
def watching(display: Display) -> Iterator[None]:
    """Show the stages of any work in this block on `display`."""
    token = _WATCHED.set((display, []))
    try:
        yield
    finally:
        _WATCHED.reset(token)


@contextlib.contextmanager
def stage(name: str, total: int = 1, done: int = 0) -> Iterator[Stage]:
    """Open a stage for this block, which raises its `done` as it goes."""
    display, stages = _WATCHED.get((contextlib.nullcontext, []))
    stages.append(own := Stage(name, total, done))
    try:
        with display(stages) if len(stages) == 1 else contextlib.nullcontext():
            yield own
    finally:
        stages.remove(own)


def counted(name: str, items: Collection[Item]) -> Iterator[Item]:
    """Iterate over `items` as a stage with a part for each."""
    with stage(name, len(items)) as own:
        for item in items:
            yield item
            own.done += 1


def share_done(stages: list[Stage]) -> float:
    """The finished fraction of the outermost stage, counting the progress of those within it."""
    share = 0.0
    for each in reversed(stages):
        share = min((each.done + share) / max(each.total, 1), 1)
    return share
