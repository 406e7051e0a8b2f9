"""How seeds are drawn: each by itself, and their mean with its interval."""

from typing import Any

import numpy as np
from matplotlib.ticker import EngFormatter

from jaxstaghunt.analysis.plots import style
from jaxstaghunt.analysis.plots.style import Table
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    bounds_of,
    episode_margins,
    grouped,
    have_own_episodes,
    mean_with_interval,
    with_luck,
    within,
)

POINTS = 100  # A curve is averaged in this many bins of steps at most.
OF_RUN = ("run", "seed", EVALUATION_SEED)
RING = {"marker": "o", "facecolors": "none", "edgecolors": style.COLOURS[0], "s": 22, "clip_on": False}


def draw_dots(axes: Any, summaries: Table, labels: list[str]) -> None:
    for place, row in enumerate(summaries):
        if values := row["values"]:
            axes.scatter(place - 0.12 + np.linspace(-0.08, 0.08, len(values)), values, **RING)
            errors = np.reshape(style.margins(row, "mean"), (2, 1))
            axes.errorbar(place + 0.12, row["mean"], errors, fmt="ks", markersize=5, capsize=3)
    axes.plot([], [], "o", fillstyle="none", color=style.COLOURS[0], label="one seed")
    axes.plot([], [], "ks-", markersize=5, label="mean, with 95 % interval")
    axes.set_xticks(range(len(labels)), labels, fontsize="small")
    axes.set_xlim(-0.6, len(labels) - 0.4)


def draw_curves(axes: Any, rows: Table, metric: str, series: int, label: str) -> None:
    """A thin line for each seed, and their mean with its band for as far as all have come."""
    look = style.look(series)
    runs = [own for _, own in grouped(rows, [name for name in OF_RUN if name in rows[0]])]
    curves = [_binned(own, metric) for own in runs]
    steps = min((curve[0] for curve in curves), key=max)
    bounds = bounds_of(metric, [row[metric] for row in rows])
    are_independent = have_own_episodes([own[0] for own in runs])
    at_steps = np.array([[np.interp(steps, curve[0], line) for line in curve[1:]] for curve in curves])
    estimates = [
        within(bounds, with_luck(mean_with_interval(values), values, np.transpose(luck), are_independent))
        for values, *luck in at_steps.T
    ]
    if len(curves) > 1:
        for curve in curves:
            axes.plot(*curve[:2], color=look["color"], linestyle=look["linestyle"], linewidth=0.5, alpha=0.6)
        band = np.transpose([interval or [] for _, interval in estimates])
        axes.fill_between(steps, *band, color=look["color"], alpha=0.12, linewidth=0)
    marks = {"markevery": max(len(steps) // 8, 1), "markersize": 5}
    axes.plot(steps, [mean for mean, _ in estimates], **look, **marks, linewidth=1.8, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("environment steps")
    axes.grid(alpha=0.25)


def _binned(rows: Table, metric: str) -> np.ndarray:
    """Four lines: the steps, the metric, and the two margins of any interval that it has."""
    points = np.column_stack([[(row["steps"], row[metric]) for row in rows], episode_margins(rows, metric)])
    size = -(-len(points) // POINTS)  # One for all, or the noise would seem to change along the curve.
    return np.transpose([points[start : start + size].mean(axis=0) for start in range(0, len(points), size)])
