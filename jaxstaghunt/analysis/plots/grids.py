"""Grids of numbers: matrices between players, and maps of where they stood."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxstaghunt.analysis.plots.labels import literals, refuse_empty
from jaxstaghunt.analysis.plots.page import (
    COLUMN,
    LETTER,
    LINE,
    PAGE,
    SMALL,
    columns_for,
    height_of,
    new_figure,
    panels,
    rows_for,
    styled,
    width_of,
)
from jaxstaghunt.analysis.statistics import Row, Table, grouped

CELL, LEAST_CELL = 0.42, 0.3  # The side of a cell of a matrix if there is room, and the least with a number.
FRAME = 1.05  # What a matrix's colour bar and the names of its sides take of the width.
WALL: Row = {"facecolor": "0.7", "edgecolor": "0.45", "hatch": "/////", "linewidth": 0}
LUMA = 0.299, 0.587, 0.114, 0


@styled
def crossplay(rows: Table) -> Figure:
    """Draw each player's return beside each partner as a matrix.

    Args:
        rows: The table of `analysis.crossplay`.

    Returns:
        A figure with a row for each player. It fits a column if there is room, and otherwise a page.
    """
    refuse_empty(rows)
    sides = {side: list(dict.fromkeys(row[side] for row in rows)) for side in ("player", "partner")}
    returns = {(row["player"], row["partner"]): row["mean_return"] for row in rows}
    matrix = [[returns.get((one, other), np.nan) for other in sides["partner"]] for one in sides["player"]]
    return _matrix(matrix, sides, "the player's return")


@styled
def punishment(report: Mapping[str, Any]) -> Figure:
    """Draw how often each agent punished each other agent as a matrix.

    Args:
        report: The report of `analysis.evaluate`.

    Returns:
        A figure with a row for each punisher. It fits a column if there is room, and otherwise a page.
    """
    names = [f"{row['agent']} ({row['kind']})" for row in report["agents"]]
    return _matrix(report["punished"], {"punisher": names, "victim": names}, "hits an episode")


def _matrix(numbers: ArrayLike, sides: Mapping[str, list[str]], unit: str) -> Figure:
    """Draw a matrix. `sides` names its rows, and then its columns."""
    values, (down, across) = np.asarray(numbers, float), sides
    rows, cols = (literals(names, 22, 2 if max(values.shape) <= 12 else 1) for names in sides.values())
    rooms = {width: (width - FRAME - width_of(rows)) / len(cols) for width in (COLUMN, PAGE)}
    width = COLUMN if rooms[COLUMN] >= LEAST_CELL else PAGE
    cell = min(rooms[width], CELL * (1.5 if width == PAGE else 1), 6.5 / len(rows))
    is_level, is_lettered = width_of(cols) < cell - 0.05, cell >= LEAST_CELL
    below = height_of(cols) if is_level else width_of(cols) * (0.75 if is_lettered else 1) + 0.1
    figure = new_figure(width, max(cell * len(rows), 1.1) + below + 0.4)
    figure.set_layout_engine("compressed")
    axes = figure.add_subplot(ylabel=down, xlabel=across)
    low, high = min(np.nanmin(values), 0), np.nanmax(values)
    image = axes.imshow(
        values, "cividis", vmin=low, vmax=high if high > low else low + 1, interpolation="none"
    )
    slant: Row = {"rotation": 45} if is_lettered else {"rotation": 90, "va": "center"}
    turned: Row = {} if is_level else slant | {"ha": "right", "rotation_mode": "anchor"}
    step = int(np.ceil(LINE / cell))  # Where not every name has room, so many share one.
    axes.set_xticks(range(0, len(cols), step), cols[::step], **turned)
    axes.set_yticks(range(0, len(rows), step), rows[::step])
    axes.spines[:].set_visible(False)
    if is_lettered:
        largest = max(high, -low)
        form = ".2g" if largest >= 1e4 else "z.0f" if largest >= 100 else "z.1f" if largest >= 10 else "z.2f"
        letter_cells(axes, image, values, np.arange(len(rows)), lambda value: format(value, form))
    figure.colorbar(image, label=unit, aspect=max(8, 8 * cell * len(rows)))
    return figure


def letter_cells(
    axes: Axes, image: ScalarMappable, values: np.ndarray, heights: np.ndarray, write: Callable[[float], str]
) -> None:
    """Write each value in its cell, in whichever of black and white stands out."""
    is_dark = image.to_rgba(np.asarray(image.get_array())) @ LUMA < 0.5
    for row, col in np.argwhere(~np.isnan(values)):
        colour = "white" if is_dark[row, col] else "black"
        axes.text(col, heights[row], write(values[row, col]), ha="center", va="center_baseline", color=colour)


@styled
def occupancy(rows: Table) -> Figure:
    """Draw where each kind of agent spent its turns, with unvisited floor in white and walls hatched.

    Args:
        rows: The table of `analysis.occupancy`.

    Returns:
        A figure with a map for each kind, on one scale. One map fits a column, and several fit a page.
    """
    refuse_empty(rows)
    groups, shape = grouped(rows, ["kind"]), [max(row[axis] for row in rows) + 1 for axis in ("row", "col")]
    cols, width = columns_for(len(groups), 4), PAGE if len(groups) > 1 else COLUMN
    lines, side = rows_for(len(groups), cols), (width - 1.1) / cols
    titles = literals((f"kind {condition['kind']}" for condition, _ in groups), int(side / LETTER) - 3)
    height = min(side * shape[0] / shape[1], 6 / lines, 4) + height_of(titles) + 0.05
    figure = new_figure(width, max(lines * height, 1.4) + 0.6)
    figure.set_layout_engine("compressed")
    grid, top = panels(figure, len(groups), cols), 100 * max(row["share"] for row in rows) or 100
    # The scale starts at a clear tint, so that one visit differs from none.
    colours = ListedColormap(colormaps["YlOrRd"](np.linspace(0.08, 1, 256))).with_extremes(under="white")
    for place, (axes, (_, members), title) in enumerate(zip(grid, groups, titles, strict=True)):
        shares = np.zeros(shape)
        for row in members:
            shares[row["row"], row["col"]] = np.nan if row.get("wall") else 100 * row["share"]
        image = axes.imshow(shares, colours, vmin=1e-9, vmax=top, interpolation="none")
        axes.add_patch(
            Rectangle((0, 0), 1, 1, transform=axes.transAxes, zorder=-1, **WALL)
        )  # It shows at NaN.
        axes.set_title(title, fontsize=SMALL)
        is_first, is_lowest = place % cols == 0, place >= len(grid) - cols
        axes.set(xlabel="column" * is_lowest, ylabel="row" * is_first)
        axes.tick_params(labelleft=is_first, labelbottom=is_lowest)
        axes.spines[:].set_visible(True)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, integer=True))
    figure.colorbar(image, ax=grid, label="% of turns on the grid", aspect=20 * lines).ax.set_ylim(0, top)
    key = [Patch(facecolor="white", edgecolor="0.45", linewidth=0.5, label="never visited")]
    key += [Patch(**WALL, label="wall")] * any(row.get("wall") for row in rows)
    figure.legend(handles=key, loc="outside upper center", ncols=2, handlelength=1.5)
    return figure
