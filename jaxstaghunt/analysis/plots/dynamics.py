"""Where a population of players ends up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from jaxstaghunt.analysis.plots.estimates import Dot, name_rows
from jaxstaghunt.analysis.plots.labels import literal, literals
from jaxstaghunt.analysis.plots.page import COLUMN, GREY, SMALL, add_legend, height_of, new_figure, styled
from jaxstaghunt.analysis.plots.palette import looks
from jaxstaghunt.analysis.populations import advantages, destinations
from jaxstaghunt.analysis.statistics import Row, Table, grouped

FILLS = {"stable": "black", "unstable": "white", "saddle": "0.65", "neutral": "#f0e442"}  # Of rest points.
CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])  # Of the simplex.
TINT = 0.3  # Of a basin.


@styled
def evolution(report: Mapping[str, Any]) -> Figure:
    """Draw which player takes over a population, from each mix that it may start with.

    Two players get the line of their mixes, and three the simplex. A basin has the colour of its player, and
    dots mark the rest points. More players get a bar for each basin.

    Args:
        report: The report of `analysis.evolution`.

    Returns:
        A figure that fits a column.
    """
    players, payoffs = report["players"], np.array(report["payoffs"], float)
    colours = [look["color"] for look in looks(row["player"] for row in players).values()]
    note = "The 95 % intervals carry the error of the payoffs." * any(
        row["basin_interval"] for row in players
    )
    if len(players) > len(CORNERS):
        return _bars(players, colours, note)
    labels = height_of(map(_basin_label, players))
    figure = new_figure(COLUMN, (1.7 if len(players) == 2 else 2.9) + 2 * labels, note)
    axes = figure.add_subplot()
    corners = (_draw_line if len(players) == 2 else _draw_simplex)(axes, payoffs, players, colours)
    for kind, rows in grouped(report["rest_points"], ["stability"]):
        points = np.array([list(row["shares"].values()) for row in rows]) @ corners
        look: Row = {"markerfacecolor": FILLS[kind["stability"]], "markersize": 5.5, "zorder": 4}
        axes.plot(*points.T, "ko", **look, clip_on=False, label=kind["stability"])
    add_legend(figure, [axes])
    return figure


def _bars(players: Table, colours: list[str], note: str) -> Figure:
    labels = literals((row["player"] for row in players), 26)
    figure = new_figure(COLUMN, 0.55 + len(labels) * (height_of(labels) + 0.07), note)
    axes = figure.add_subplot(xlim=(0, 1), xlabel="basin")
    errors = np.hstack([Dot.of(row, "basin").errors for row in players])
    basins, bars = [row["basin"] for row in players], {"ecolor": "0.5", "linewidth": 0.9}
    axes.barh(range(len(players)), basins, 0.6, xerr=errors, color=colours, error_kw=bars)
    name_rows(axes, labels)
    return figure


def _draw_line(axes: Axes, payoffs: np.ndarray, players: Table, colours: list[str]) -> np.ndarray:
    """Draw how fast the first player's share changes, and return where each player is alone."""
    share = np.linspace(0, 1, 401)
    mixes = np.stack([share, 1 - share], axis=1)
    rate, ends = share * advantages(payoffs, mixes)[:, 0], destinations(payoffs, mixes.clip(1e-9))
    axes.plot(share, rate, "k")
    axes.axhline(0, color=GREY, linewidth=0.6)
    for at, colour in enumerate(colours):
        axes.fill_between(share, rate, where=ends == at, color=colour, alpha=TINT, linewidth=0)
    for at in (at for at in range(25, len(share), 50) if rate[at]):
        axes.plot(share[at], 0, ">" if rate[at] > 0 else "<", color=GREY, markersize=3)
    for side, row in zip(("right", "left"), players, strict=True):
        axes.set_title(_basin_label(row), loc=side, fontsize=SMALL)  # type: ignore[arg-type]
    axes.set(xlim=(0, 1), xlabel=f"share of {literal(players[0]['player'], 30)}", ylabel="its rate of change")
    return np.array([[1, 0], [0, 0]])


def _draw_simplex(axes: Axes, payoffs: np.ndarray, players: Table, colours: list[str]) -> np.ndarray:
    """Draw the flow among three players, and return where each is alone."""
    x, y = np.meshgrid(np.linspace(0, 1, 240), np.linspace(0, CORNERS[2, 1], 208))
    mixes = np.stack([x, y, np.ones_like(x)], axis=-1) @ np.linalg.inv(np.c_[CORNERS, np.ones(3)])
    is_inside, ends = np.all(mixes > 0, axis=-1), np.full(x.shape, np.nan)
    ends[is_inside] = destinations(payoffs, mixes[is_inside])
    tints = ListedColormap(["white", *colours])
    axes.pcolormesh(x, y, ends, cmap=tints, vmin=-1.5, vmax=2.5, alpha=TINT, rasterized=True)
    flow = np.where(is_inside[..., None], mixes * advantages(payoffs, mixes) @ CORNERS, np.nan)
    axes.streamplot(x, y, flow[..., 0], flow[..., 1], color="0.3", linewidth=0.4, density=0.8, arrowsize=0.6)
    axes.fill(*CORNERS.T, fill=False, linewidth=0.8)
    for corner, row, side in zip(CORNERS, players, ("left", "right", "center"), strict=True):
        shift, align = ((0, 6), "bottom") if corner[1] else ((0, -6), "top")
        axes.annotate(_basin_label(row), corner, shift, textcoords="offset points", ha=side, va=align)
    axes.set(aspect="equal", xlim=(-0.03, 1.03), ylim=(-0.02, 0.89))
    axes.set_axis_off()
    return CORNERS


def _basin_label(row: Mapping[str, Any]) -> str:
    interval = " ({:.2f} to {:.2f})".format(*row["basin_interval"]) if row["basin_interval"] else ""
    return f"{literal(row['player'], 24)}\nbasin {row['basin']:.2f}{interval}"
