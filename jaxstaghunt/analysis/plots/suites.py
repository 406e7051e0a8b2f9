"""Scores on a suite: by condition, by scenario, and by part."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxstaghunt.analysis.plots.estimates import Dot, draw_dot, limits_for, name_rows, note_on
from jaxstaghunt.analysis.plots.grids import letter_cells
from jaxstaghunt.analysis.plots.labels import literal, literals, losses, refuse_empty
from jaxstaghunt.analysis.plots.page import (
    COLUMN,
    GREY,
    PAGE,
    add_legend,
    height_of,
    new_figure,
    rows_for,
    styled,
    width_of,
)
from jaxstaghunt.analysis.plots.palette import looks
from jaxstaghunt.analysis.plots.plane import Point, draw_plane, name_points, scales_of
from jaxstaghunt.analysis.statistics import Row, Table, grouped
from jaxstaghunt.analysis.suites.scenarios import PARTS

PUBLISHED = " (published)"
MAX_DOTTED = 4  # More conditions have no room for an interval in each scenario.
CELL = 0.27  # The width of a number in the table of scenarios.
ANCHORS = 0, 1


class _Entry(NamedTuple):
    """A condition as it is drawn."""

    results: Mapping[str, Any]
    name: str
    look: Row
    stands_out: bool  # It is the user's own, among published ones.

    runs: Table  # Its seeds, if the report has them.

    def dot(self, name: str = "score") -> Dot:
        values = self.results.get("values", ()) if name == "score" else ()
        return Dot.of(self.results, name, self.results.get("seeds", 1), values)

    def scenario_dots(self) -> list[Dot]:
        return [
            Dot.of(
                row,
                "score",
                self.results.get("seeds", 1),
                [run["scenarios"][at]["score"] for run in self.runs],
            )
            for at, row in enumerate(self.results["scenarios"])
        ]


@styled
def scores(report: Mapping[str, Any]) -> Figure:
    """Draw each condition's score on a suite and in each scenario, and its cooperation against its safety.

    A filled marker is a mean of seeds, with its interval across seeds. A hollow one is a single policy, with
    its interval across episodes. More than four conditions are ranked, beside a table of their scenarios.

    Args:
        report: The report of `analysis.score`. With `baselines`, the names of your own conditions are bold.

    Returns:
        A figure that fits a page, or a column for a few conditions on a suite without the two parts.
    """
    refuse_empty(conditions := report.get("conditions", [report]))
    entries = _entries(conditions, report.get("runs", []))
    has_parts = all(conditions[0].get(part) is not None for part in PARTS)
    points = [Point(each.dot(PARTS[0]), each.dot(PARTS[1]), each.look) for each in entries if has_parts]
    return (_by_scenario if len(entries) <= MAX_DOTTED else _ranked)(report, entries, points)


def _entries(conditions: Table, runs: Table) -> list[_Entry]:
    """A published condition looks as it does in other figures, unless one of the user's has its name."""
    own = [each["name"] for each in conditions if not each.get("published")]
    names = [each["name"] for each in conditions]
    names = [
        name if name in own or (plain := name.removesuffix(PUBLISHED)) in own else plain for name in names
    ]
    look_of = looks(own) | looks(names)  # The user's own choose first, as if they were drawn alone.
    entries = []
    for each, name in zip(conditions, names, strict=True):
        stands_out = name in own and len(own) < len(names)
        look = look_of[name] | {"markersize": 5.5 if stands_out else 4}
        entries.append(
            _Entry(each, name, look, stands_out, [run for run in runs if run["name"] == each["name"]])
        )
    return entries


def _labels(names: Sequence[str], entries: Sequence[_Entry], width: int) -> list[str]:
    return [
        label + losses(each.results) for label, each in zip(literals(names, width, 2), entries, strict=True)
    ]


def _draw_scale(axes: Axes, suite: str, limits: tuple[float, float]) -> None:
    axes.set(xlim=limits, xlabel=f"score on {literal(suite, 18)}")
    axes.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    for anchor in ANCHORS:
        axes.axvline(anchor, color=GREY, linestyle=":", linewidth=0.7, zorder=1)


def _by_scenario(report: Mapping[str, Any], entries: list[_Entry], points: list[Point]) -> Figure:
    """Draw a few conditions, with a row of dots for each scenario."""
    names = [*literals((row["scenario"] for row in entries[0].results["scenarios"]), 22, 2), "score"]
    dots = [[*each.scenario_dots(), each.dot()] for each in entries]
    limits = limits_for(every := [dot for own in dots for dot in own], ANCHORS)
    note = note_on([(every, limits), *(scales_of(points) if points else ())])
    note += " Published scenarios have no intervals." * any(each.results.get("published") for each in entries)
    height = 0.5 + len(names) * max(height_of(names) + 0.05, 0.05 + 0.08 * len(entries))
    figure = new_figure(PAGE, max(height, 3.2), note) if points else new_figure(COLUMN, height, note)
    if points:
        draw_plane(plane := figure.add_subplot(1, 2, 1), points, report.get("mark"))
        plane.set_box_aspect(1)
    axes = figure.add_subplot(1, 2, 2) if points else figure.add_subplot()
    _draw_scale(axes, report["suite"], limits)
    offsets = np.linspace(-0.55, 0.45, len(entries) + 2)[1:-1]  # Seeds need room below their mean.
    labels = _labels([each.results["name"] for each in entries], entries, 44)
    for entry, own, offset, label in zip(entries, dots, offsets, labels, strict=True):
        for place, dot in enumerate(own):
            draw_dot(axes, dot, place + offset, entry.look | {"markersize": 4}, None if place else label)
    name_rows(axes, names)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    add_legend(figure, [axes])
    return figure


def _ranked(report: Mapping[str, Any], entries: list[_Entry], points: list[Point]) -> Figure:
    """Draw many conditions: the plane, and below it a ranking beside a table of the scenarios."""
    labels = _labels([each.name for each in entries], entries, 24)
    order = sorted(range(len(entries)), key=lambda at: -entries[at].results["score"])
    limits = limits_for(dots := [each.dot() for each in entries], ANCHORS)
    note = note_on([(dots, limits), *(scales_of(points) if points else ())])
    note += " The table has means, where 0 is the floor and 1 the ceiling."
    note += " Names that are not bold are published baselines." * any(each.stands_out for each in entries)
    columns = [_columns(entries[at].results) for at in order]
    headings = [literal(name, 22, 1) for name, _, _ in columns[0]]
    edges = np.cumsum([0, *(height_of([labels[at]]) + 0.035 for at in order)])
    pitch = height_of(labels) + 0.02
    slots = max(rows_for(len(entries), 2), int(2.6 / pitch))
    heights = [0.6 + slots * pitch] * bool(points) + [0.2 + 0.75 * width_of(headings) + edges[-1]]
    figure = new_figure(PAGE, sum(heights), note)
    *upper, lower = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    texts: list[tuple[_Entry, Text]] = []
    if points:
        draw_plane(plane := upper[0].add_subplot(), points, report.get("mark"))
        share = max(0.15 + 1.15 * width_of(labels), 1.2) / PAGE
        texts += zip(entries, name_points(plane, points, labels, slots, share), strict=True)
    room = PAGE - width_of(labels) - 0.25
    table_width = min(CELL * len(headings), room - 0.95)
    ranking, table = lower.subplots(1, 2, width_ratios=[room - table_width, table_width])
    _draw_scale(ranking, report["suite"], limits)
    name_rows(ranking, [labels[at] for at in order], edges)
    for place, at in zip(ranking.get_yticks(), order, strict=True):
        draw_dot(ranking, dots[at], place, entries[at].look)
    texts += zip((entries[at] for at in order), ranking.get_yticklabels(), strict=True)
    for entry, text in texts:
        text.set_fontweight("bold" if entry.stands_out else "normal")
    _draw_table(table, columns, headings, edges, is_lettered=table_width / len(headings) > 0.9 * CELL)
    return figure


def _columns(results: Mapping[str, Any]) -> list[tuple[str, float, bool]]:
    """Return the name and the score of each column, and whether it is a total, which leads its scenarios."""
    found = [("score", results["score"], True)]
    parts = grouped(({"part": None} | row for row in results["scenarios"]), ["part"])
    for label, rows in parts:
        found += [(part, results[part], True)] if len(parts) > 1 and (part := label["part"]) else []
        found += [(row["scenario"], row["score"], False) for row in rows]
    return found


def _draw_table(
    axes: Axes,
    columns: list[list[tuple[str, float, bool]]],
    headings: list[str],
    edges: np.ndarray,
    is_lettered: bool,
) -> None:
    values = np.array([[score for _, score, _ in row] for row in columns])
    # The colours stop at -1 and 1, and the scale runs further only so that the darkest stay legible.
    sides = np.arange(len(headings) + 1) - 0.5
    image = axes.pcolormesh(sides, edges, values.clip(-1, 1), cmap="RdBu", vmin=-1.8, vmax=1.8)
    slant: Row = (
        {"rotation": 45, "ha": "right"} if is_lettered else {"rotation": 90, "ha": "right", "va": "center"}
    )
    axes.set_xticks(range(len(headings)), headings, rotation_mode="anchor", **slant)
    axes.set(yticks=[], ylim=(edges[-1], edges[0]))
    axes.spines[:].set_visible(False)
    for place in (place for place, (_, _, is_total) in enumerate(columns[0]) if is_total):
        axes.get_xticklabels()[place].set_fontweight("bold")
        axes.axvline(max(place - 0.5, 0.5), color="white", linewidth=2.5)
    if is_lettered:
        letter_cells(axes, image, values, (edges[:-1] + edges[1:]) / 2, _short)
    else:
        axes.figure.colorbar(image, ax=axes, extend="both", aspect=40).ax.set_ylim(-1, 1)


def _short(score: float) -> str:
    """Write a score in about four characters."""
    digits = 2 if -0.995 < score < 9.995 else 1 if -9.95 < score < 99.95 else 0
    return re.sub(r"\b0\.", ".", f"{score:z.{digits}f}").replace("-", "\N{MINUS SIGN}")
