"""Figures of the dilemma test."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxstaghunt.analysis.plots import style
from jaxstaghunt.analysis.statistics import grouped

CHOICES = {"cooperator": "hunts stags", "defector": "hunts hares"}
BAND = {"colors": "0.85", "linewidth": 8, "zorder": 0, "label": "a stag hunt"}
PAYOFFS = {
    "R": "R: stag with stag",
    "T": "T: hare with stag",
    "P": "P: hare with hare",
    "S": "S: stag with hare",
}


def schelling(report: Mapping[str, Any]) -> Figure:
    """From `analysis.dilemma`: what each choice earns, by how many of the others hunt stags."""
    figure, (axes,) = style.panels(size=(5, 3.6))
    _draw(axes, report["schelling"], "other_cooperators", CHOICES)
    axes.set(xlabel="other players who hunt stags", title=style.literal(report["game"]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def payoffs(rows: style.Table) -> Figure:
    """From `analysis.dilemma_sweep`: payoffs over the last varied parameter, in panels by the others."""
    known = *PAYOFFS, "episodes", "players", "is_stag_hunt", "game", "risk_dominant", "schelling"
    *by, varied = style.other_columns(rows, *known)
    if not all(isinstance(row[varied], int | float) for row in rows):
        raise ValueError(f"{varied} is not a number, so payoffs cannot be drawn against it")
    groups = grouped(sorted(rows, key=lambda row: row[varied]), by)
    figure, grid = style.panels(len(groups), size=(7.5, 3.6))
    for axes, (condition, members) in zip(grid, groups, strict=True):
        _draw(axes, members, varied, PAYOFFS)
        hunts = [row[varied] for row in members if row["is_stag_hunt"]]
        axes.vlines(hunts, 0, 1, transform=axes.get_xaxis_transform(), **BAND)
        axes.set(xlabel=style.literal(varied), title=style.described(condition))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _draw(axes: Any, rows: style.Table, x: str, labels: Mapping[str, str]) -> None:
    for series, (name, label) in enumerate(labels.items()):
        errors = np.transpose([style.margins(row, name) for row in rows])
        xs, ys = ([row[key] for row in rows] for key in (x, name))
        axes.errorbar(xs, ys, errors, **style.look(series), markersize=5, capsize=3, label=label)
    axes.set_ylabel("return, with 95 % interval")
