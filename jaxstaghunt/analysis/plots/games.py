"""The payoffs that the dilemma test measures."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxstaghunt.analysis.plots.estimates import Dot
from jaxstaghunt.analysis.plots.labels import literal, literals, names_of, other_columns
from jaxstaghunt.analysis.plots.page import (
    COLUMN,
    LETTER,
    PAGE,
    SMALL,
    add_legend,
    columns_for,
    height_of,
    new_figure,
    panels,
    rows_for,
    styled,
)
from jaxstaghunt.analysis.plots.palette import look_at
from jaxstaghunt.analysis.statistics import Row, Table, grouped

CHOICES = {"cooperator": "hunts stags", "defector": "hunts hares"}
PAYOFFS = {
    "R": "R: stag with stag",
    "T": "T: hare with stag",
    "P": "P: hare with hare",
    "S": "S: stag with hare",
}
OF_TEST = *PAYOFFS, "episodes", "players", "is_stag_hunt", "game", "risk_dominant", "schelling"
# The shading between two values that were tried, by how many of the two make a stag hunt.
SHADES: dict[int, Row] = {
    2: {"facecolor": "0.88", "label": "a stag hunt"},
    1: {"facecolor": "none", "edgecolor": "0.75", "hatch": "////", "label": "its border is in here"},
}
INTERVALS = "Bars are 95 % intervals across episodes."


@styled
def schelling(report: Mapping[str, Any]) -> Figure:
    """Draw what hunting stags and hunting hares earn, by how many of the other players hunt stags.

    Args:
        report: The report of `analysis.dilemma`.

    Returns:
        A Schelling diagram that fits a column, with the name of the game as its title.
    """
    figure = new_figure(COLUMN, 2.3, INTERVALS)
    axes = figure.add_subplot(xlabel="other players who hunt stags", ylabel="return")
    _draw_returns(axes, report["schelling"], "other_cooperators", CHOICES)
    axes.set_title(literal(report["game"]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(figure, [axes])
    return figure


@styled
def payoffs(rows: Table) -> Figure:
    """Draw the payoffs R, T, P and S against a parameter, and shade the range where they make a stag hunt.

    The range between two neighbouring values is shaded if the test found a stag hunt at both. It is hatched
    if the test found one at only one of them, since the border lies somewhere between.

    Args:
        rows: The table of `analysis.dilemma_sweep`. The last varied parameter, a number, runs along the axis.

    Returns:
        A figure that fits a column. If other parameters vary, it fits a page, with a panel for each value.
    """
    if not (varying := other_columns(rows, *OF_TEST)):
        raise ValueError("no parameter varies in these rows; draw one game with schelling")
    *by, varied = varying
    if not all(isinstance(row[varied], int | float) for row in rows):
        raise ValueError(f"{varied} is not a number, so payoffs cannot be drawn against it")
    groups = grouped(sorted(rows, key=lambda row: row[varied]), by)
    cols, width = columns_for(len(groups), 4), PAGE if len(groups) > 1 else COLUMN
    letters = int((width - 0.5) / cols / LETTER) - 3
    titles = literals(names_of([condition for condition, _ in groups]), letters)
    height = height_of(titles) + (1.8 if cols < 3 else 1.25)
    note = f"Markers are the values that were tried. {INTERVALS}"
    figure = new_figure(width, 0.3 + rows_for(len(groups), cols) * height, note)
    grid = panels(figure, len(groups), cols)
    for place, (axes, (_, members), title) in enumerate(zip(grid, groups, titles, strict=True)):
        _draw_returns(axes, members, varied, PAYOFFS)
        _shade_stag_hunts(axes, members, varied)
        axes.set_title(title, fontsize=SMALL)
        axes.set_xlabel(literal(varied, letters - 4) if place >= len(grid) - cols else "")
        axes.set_ylabel("return" if place % cols == 0 else "")
    add_legend(figure, grid, [*PAYOFFS.values(), *(shade["label"] for shade in SHADES.values())])
    return figure


def _shade_stag_hunts(axes: Axes, rows: Table, x: str) -> None:
    for low, high in itertools.pairwise(rows):
        if shade := SHADES.get(low["is_stag_hunt"] + high["is_stag_hunt"]):
            axes.axvspan(low[x], high[x], **shade, linewidth=0, antialiased=False, zorder=0)
    # A stag hunt without another beside it has no range to shade.
    for at, row in enumerate(rows):
        if row["is_stag_hunt"] and sum(each["is_stag_hunt"] for each in rows[max(at - 1, 0) : at + 2]) == 1:
            axes.axvline(
                row[x], color=SHADES[2]["facecolor"], linewidth=5, zorder=0.1, label=SHADES[2]["label"]
            )


def _draw_returns(axes: Axes, rows: Table, x: str, labels: Mapping[str, str]) -> None:
    for series, (name, label) in enumerate(labels.items()):
        errors = np.hstack([Dot.of(row, name).errors for row in rows])
        xs, ys = ([row[key] for row in rows] for key in (x, name))
        axes.errorbar(xs, ys, errors, **look_at(series), markersize=3, elinewidth=0.7, label=label)
