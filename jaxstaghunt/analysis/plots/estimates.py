"""How a mean is drawn with its interval, and how a figure says what that interval is across."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from jaxstaghunt.analysis.plots.labels import counted_seeds
from jaxstaghunt.analysis.plots.page import FAINT
from jaxstaghunt.analysis.statistics import Bounds, Row, margins

# Student's interval from fewer seeds than this can be many times as wide as the seeds lie apart.
ENOUGH_SEEDS = 5


class Dot(NamedTuple):
    """A mean of seeds, or of one policy's episodes."""

    mean: float
    interval: list[float] | None
    seeds: int = 1
    values: Sequence[float] = ()  # Of the seeds, if they are known.

    @classmethod
    def of(cls, row: Mapping[str, Any], name: str, seeds: int = 1, values: Sequence[float] = ()) -> "Dot":
        return cls(row[name], row[f"{name}_interval"], seeds, values)

    @property
    def errors(self) -> np.ndarray:
        return np.array(margins((self.mean, self.interval)))[:, None]


def marker_of(look: Row, seeds: int) -> Row:
    """A mean of seeds is filled, and a single policy is hollow."""
    return look | {"linestyle": "none", "markerfacecolor": look["color"] if seeds > 1 else "white"}


def limits_for(dots: Sequence[Dot], anchors: Sequence[float] = ()) -> Bounds:
    """Return an axis that holds every value and interval, unless one of few seeds would dwarf the rest."""
    values = [*anchors, *(value for dot in dots for value in (dot.mean, *dot.values))] or [0, 1]
    reach = np.ptp(values) / 2 or np.inf
    near = min(values) - reach, max(values) + reach
    for dot in dots:
        ends = np.array(dot.interval or [])
        values += list(ends.clip(*near) if 1 < dot.seeds < ENOUGH_SEEDS else ends)
    margin = 0.06 * (np.ptp(values) or abs(values[0]) or 1)
    return min(values) - margin, max(values) + margin


def ends_beyond(dot: Dot, limits: Bounds) -> list[int]:
    """Return the ends of an interval that run off the axis: 0 for the low one, and 1 for the high one."""
    low, high = dot.interval or (dot.mean, dot.mean)
    return [end for end, is_beyond in enumerate((low < limits[0], high > limits[1])) if is_beyond]


def draw_dot(axes: Axes, dot: Dot, place: float, look: Row, label: str | None = None) -> None:
    """Draw a dot in a row of an axis whose limits are set, with its seeds just below it."""
    axes.errorbar(dot.mean, place, xerr=dot.errors, **marker_of(look, dot.seeds), linewidth=0.9, label=label)
    if len(dot.values) > 1:
        below = offset_copy(axes.transData, cast(Figure, axes.figure.figure), y=-3.4, units="points")
        seeds: Row = {"color": look["color"], "markersize": 2, "markeredgewidth": 0, "transform": below}
        axes.plot(dot.values, [place] * len(dot.values), "o", **seeds)
    for end in ends_beyond(dot, axes.get_xlim()):
        draw_arrowhead(axes, axes.get_xlim()[end], place, "<>"[end], look)


def draw_arrowhead(axes: Axes, x: float, y: float, direction: str, look: Row) -> None:
    """Show that an interval goes on, with strokes that no series has as its marker."""
    wings = {"<": (1, 1, 1, -1), ">": (-1, 1, -1, -1), "v": (1, 1, -1, 1), "^": (1, -1, -1, -1)}[direction]
    path = [wings[:2], (0, 0), wings[2:]]
    axes.plot(x, y, marker=path, fillstyle="none", color=look["color"], markersize=5, clip_on=False)


def name_rows(axes: Axes, labels: Sequence[str], edges: np.ndarray | None = None) -> None:
    """Give the axes a row for each label, from the top down. Without `edges`, rows lie at 0, 1 and so on."""
    edges = np.arange(len(labels) + 1) - 0.5 if edges is None else edges
    axes.set_yticks((edges[:-1] + edges[1:]) / 2, labels)
    axes.set_ylim(edges[-1], edges[0])
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    for top, bottom in zip(edges[::2], edges[1::2], strict=False):
        axes.axhspan(top, bottom, color=FAINT, linewidth=0, zorder=0)


def note_on(scales: Iterable[tuple[Sequence[Dot], Bounds]]) -> str:
    """Say what the marks mean, given the dots on each axis and its limits."""
    pairs = [(dot, limits) for dots, limits in scales for dot in dots]
    several, lone = ([dot for dot, _ in pairs if (dot.seeds > 1) == wanted] for wanted in (True, False))
    sentences = []
    if several:
        seeds = counted_seeds(dot.seeds for dot in several)
        sentences.append(f"Filled markers are means of {seeds}, with 95 % intervals across seeds.")
    if any(dot.values for dot in several):
        sentences.append("Small dots are the seeds.")
    if lone:
        interval = ", with 95 % intervals across episodes" * any(dot.interval for dot in lone)
        sentences.append(f"Hollow markers are single policies{interval}.")
    if any(ends_beyond(*pair) for pair in pairs):
        sentences.append("An arrow marks an interval that runs off the axis.")
    return " ".join(sentences)
