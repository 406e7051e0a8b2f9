"""Figures that are grids of numbers. The scale runs from dark to light, so it survives in grey."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxstaghunt.analysis.plots import style
from jaxstaghunt.analysis.statistics import grouped

MAX_LETTERED = 12  # A larger matrix has no room for its numbers.


def crossplay(rows: style.Table) -> Figure:
    """From `analysis.crossplay`."""
    sides = {side: list(dict.fromkeys(row[side] for row in rows)) for side in ("player", "partner")}
    returns = {(row["player"], row["partner"]): row["mean_return"] for row in rows}
    matrix = [[returns.get((one, other), np.nan) for other in sides["partner"]] for one in sides["player"]]
    return _matrix(matrix, sides, "the player's return")


def punishment(report: Mapping[str, Any]) -> Figure:
    """From `analysis.evaluate`: who punished whom."""
    names = [f"{row['agent']} ({row['kind']})" for row in report["agents"]]
    return _matrix(report["punished"], {"punisher": names, "victim": names}, "hits an episode")


def occupancy(rows: style.Table) -> Figure:
    """From `analysis.occupancy`: a map for each kind. Cells on which it never stood are left white."""
    groups = grouped(rows, ["kind"])
    figure, grid = style.panels(len(groups), 4, size=(3.9, 3.4))
    for axes, (condition, members) in zip(grid, groups, strict=True):
        shares = np.zeros([max(row[axis] for row in members) + 1 for axis in ("row", "col")])
        for row in members:
            shares[row["row"], row["col"]] = 100 * row["share"]
        image = axes.imshow(
            np.ma.masked_equal(shares, 0), "cividis", vmin=0, vmax=100 * max(row["share"] for row in rows)
        )
        axes.set(title=style.described(condition), xlabel="column", ylabel="row")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(image, ax=grid, label="% of turns on the grid", shrink=0.8)
    return figure


def _matrix(values: Any, sides: Mapping[str, list[str]], unit: str) -> Figure:
    """`sides` names the rows, and then the columns."""
    values, (down, across) = np.asarray(values, float), sides
    height, width = (min(3 + 0.45 * count, 14) for count in values.shape)
    figure, (axes,) = style.panels(size=(width + 1.2, height))
    low, high = min(np.nanmin(values), 0), np.nanmax(values)
    image = axes.imshow(values, "cividis", vmin=low, vmax=high if high > low else low + 1)
    rows, cols = ([style.literal(name, 28) for name in names] for names in sides.values())
    axes.set_xticks(range(len(cols)), cols, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylabel=down, xlabel=across)
    if max(values.shape) <= MAX_LETTERED:
        for (row, col), value in np.ndenumerate(values):
            colour = "white" if image.norm(value) < 0.5 else "black"
            axes.text(
                col,
                row,
                f"{value:,.{0 if high >= 100 else 1 if high >= 10 else 2}f}",
                ha="center",
                va="center",
                color=colour,
            )
    figure.colorbar(image, label=unit, shrink=0.8)
    return figure
