"""Cooperation against safety. Names stand beside the plane, so they stay legible where points coincide."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.text import Text
from scipy.optimize import linear_sum_assignment

from jaxstaghunt.analysis.plots.estimates import Dot, draw_arrowhead, ends_beyond, limits_for, marker_of
from jaxstaghunt.analysis.plots.labels import literal
from jaxstaghunt.analysis.plots.page import GREY
from jaxstaghunt.analysis.statistics import Bounds, Row
from jaxstaghunt.analysis.suites.scenarios import PARTS

GAPS = 0.065, 0.02  # From the plane to the names on its left and right, as shares of the axes' width.
BLANK = {"facecolor": "white", "linewidth": 0, "pad": 1}  # Hides the lines that pass behind a number.


class Point(NamedTuple):
    across: Dot
    up: Dot
    look: Row


def scales_of(points: Sequence[Point]) -> list[tuple[list[Dot], Bounds]]:
    """Return the dots and the limits of the two axes."""
    sides = [point.across for point in points], [point.up for point in points]
    return [(dots, limits_for(dots, anchors=(-0.02, 1.02))) for dots in sides]


def draw_plane(axes: Axes, points: Sequence[Point], mark: Mapping[str, Any] | None) -> None:
    """A score is constant along each diagonal, so better methods lie further up and to the right."""
    (_, across), (_, up) = scales_of(points)
    axes.set(xlim=across, ylim=up, xlabel=PARTS[0], ylabel=PARTS[1])
    for x, y, look in points:
        # Only what lies in the plane is drawn, since names may come to stand beside it.
        errors = [
            np.minimum(dot.errors, np.abs(np.c_[[*ends]] - dot.mean)) for dot, ends in ((y, up), (x, across))
        ]
        bars = axes.errorbar(x.mean, y.mean, *errors, **marker_of(look, x.seeds), linewidth=0.7, zorder=3)
        size = look["markersize"] + 0.5
        bars.lines[0].set(markersize=size, zorder=size)  # The user's own are larger, and lie on top.
        for end in ends_beyond(x, across):
            draw_arrowhead(axes, across[end], y.mean, "<>"[end], look)
        for end in ends_beyond(y, up):
            draw_arrowhead(axes, x.mean, up[end], "v^"[end], look)
    _draw_diagonal(axes, 0, "score 0", ":")
    if mark:
        _draw_diagonal(axes, mark["score"], f"{literal(mark['name'])},\nthe rule to beat", "--")
    axes.plot(1, 1, "+", color=GREY, markersize=6)
    axes.annotate("score 1", (1, 1), (-5, 0), textcoords="offset points", color=GREY, ha="right", va="center")


def _draw_diagonal(axes: Axes, score: float, label: str, dashes: str) -> None:
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    ends = np.array([max(left, 1 + score - top), min(right, 1 + score - bottom)])
    axes.plot(ends, 1 + score - ends, color=GREY, linestyle=dashes, linewidth=0.7, zorder=1)
    # Few policies cooperate much and are unsafe, so the lower end has room.
    along: Row = {"rotation": -45, "transform_rotates_text": True, "rotation_mode": "anchor"}
    axes.text(ends[1] - 0.04, 1.05 + score - ends[1], label, color=GREY, ha="right", va="bottom", **along)


def name_points(
    axes: Axes, points: Sequence[Point], labels: Sequence[str], slots: int, room: float
) -> list[Text]:
    """Name the points in two columns of `slots` lines. Each takes the share `room` of the axes' width."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    whole = (right - left) / (1 - 2 * room - sum(GAPS))
    places = np.array([(point.across.mean, point.up.mean) for point in points])
    heights = bottom + (top - bottom) * (np.arange(slots) + 0.5) / slots
    free = np.array([(x, y) for x in (left - GAPS[0] * whole, right + GAPS[1] * whole) for y in heights])
    texts: list[Text] = []
    for point, label, place, (x, y) in zip(points, labels, places, _nearest(places, free), strict=True):
        side = 1 if x > right else -1
        axes.plot([place[0], x], [place[1], y], color="0.75", linewidth=0.4, zorder=0.4)
        axes.plot(x, y, **marker_of(point.look, point.across.seeds))
        align: Row = {"ha": "left" if side > 0 else "right", "va": "center"}
        texts.append(axes.annotate(label, (x, y), (5 * side, 0), textcoords="offset points", **align))
    ticks = [tick for tick in axes.get_yticks() if bottom <= tick <= top]
    axes.set_xticks([tick for tick in axes.get_xticks() if left <= tick <= right])
    axes.hlines(ticks, left, right, color="0.93", linewidth=0.5, zorder=0)
    axes.vlines(axes.get_xticks(), bottom, top, color="0.93", linewidth=0.5, zorder=0)
    axes.spines["bottom"].set_bounds(left, right)
    axes.spines["left"].set_position(("data", left))
    axes.set_yticks(ticks)
    for number in axes.get_yticklabels():
        number.set_bbox(BLANK)
    axes.set(xlim=(left - (GAPS[0] + room) * whole, right + (GAPS[1] + room) * whole), ylim=(bottom, top))
    axes.set_ylabel("")  # Names stand where it would.
    axes.set_title(PARTS[1], x=GAPS[0] + room)
    return texts


def _nearest(places: Float[np.ndarray, "n 2"], free: Float[np.ndarray, "m 2"]) -> Float[np.ndarray, "n 2"]:
    """Give each point a slot of its own. Lines that are shortest in sum never cross."""
    lengths = np.linalg.norm((places[:, None] - free) / np.ptp([*places, *free], axis=0), axis=-1)
    return free[linear_sum_assignment(lengths)[1]]
