"""Curves over training. Every seed is drawn, and bands are across seeds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxstaghunt._core.options import refuse_unknown
from jaxstaghunt.analysis.plots.estimates import ENOUGH_SEEDS
from jaxstaghunt.analysis.plots.labels import (
    OF_RUN,
    axis_label,
    counted_seeds,
    literals,
    names_of,
    other_columns,
    refuse_empty,
)
from jaxstaghunt.analysis.plots.page import (
    COLUMN,
    LETTER,
    NORMAL,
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
from jaxstaghunt.analysis.plots.palette import look_at, looks
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    Row,
    Table,
    evaluation_seed_of,
    grouped,
    margins_in,
    summarise,
)

POINTS = 100  # A curve is averaged in this many bins of steps at most.
RETURNS = "learner_return", "mean_return"
MAX_OVERLAID = 6  # More conditions would hide one another, so each gets a panel.
STEPS = "environment steps"


class Curve(NamedTuple):
    """A condition's seeds, and their mean for as far as all of them have come."""

    seeds: list[Float[np.ndarray, "2 _"]]
    steps: Float[np.ndarray, "T"]
    mean: list[float]
    band: Float[np.ndarray, "2 T"] | None


@styled
def learning_curves(rows: Table, metric: str | None = None) -> Figure:
    """Draw a metric over training, with a thin line for each seed and a thick one for their mean.

    A condition with five seeds or more also gets a band, which is the 95 % interval across seeds. Curves are
    averaged in at most 100 bins of steps. Each task of a curriculum gets a further panel.

    Args:
        rows: The table of `analysis.learning_curves`, or one run's `metrics`.
        metric: The column to draw. The default is `learner_return`, or `mean_return` if the rows have none.

    Returns:
        A figure that fits a column. With more than six conditions it fits a page, and each has a panel.
    """
    refuse_empty(rows)
    if metric is None:
        metric = "mean_return" if all(row.get("learner_return") is None for row in rows) else "learner_return"
    logged = dict.fromkeys(name for row in rows for name in row)
    tasks = [name for name in logged if name.startswith("task_") and name != metric]
    by = other_columns(rows, *OF_RUN, "steps", metric, *RETURNS, *tasks) if "run" in rows[0] else []
    refuse_unknown([metric], logged, "metric")
    if not (rows := [row for row in rows if row.get(metric) is not None]):
        raise ValueError(f"{metric} has no value yet, since no episode has ended")
    groups = grouped(rows, by)
    names = names_of([condition for condition, _ in groups])
    curves = {
        column: {
            name: curve_of(shown, column)
            for name, (_, members) in zip(names, groups, strict=True)
            if (shown := [row for row in members if row.get(column) is not None])
        }
        for column in (metric, *tasks)
    }
    look_of = looks(names) if by else {names[0]: look_at(0)}
    return (_overlaid if len(names) <= MAX_OVERLAID else _apart)(curves, look_of)


def _overlaid(curves: dict[str, dict[str, Curve]], look_of: dict[str, Row]) -> Figure:
    """Draw all conditions in one panel for the metric, with a lower one for each task."""
    (metric, *tasks), labels = curves, dict(zip(look_of, literals(look_of, 46), strict=True))
    figure = new_figure(COLUMN, 2.2 + len(tasks), note_on_curves(curves[metric].values()))
    grid = figure.subplots(len(curves), squeeze=False, height_ratios=[2] + [1] * len(tasks))[:, 0]
    for axes, (column, own) in zip(grid, curves.items(), strict=True):
        for name, curve in own.items():
            draw_curve(axes, curve, look_of[name], labels[name])
        axes.set_ylabel(axis_label(column, 26 if column == metric else 16))
    share_steps(list(grid), 1)
    add_legend(figure, grid)  # A lone run has no name, and gets none.
    return figure


def _apart(curves: dict[str, dict[str, Curve]], look_of: dict[str, Row]) -> Figure:
    """Give each condition a panel, with the others' means behind it, and then give each task one."""
    metric, *tasks = curves
    count = len(look_of) + len(tasks)
    cols = columns_for(count, 4 if count <= 16 else 5)
    titles = literals(look_of, int((PAGE - 0.5) / cols / LETTER) - 3)
    note = note_on_curves(curves[metric].values()) + " Grey lines are the others' means."
    figure = new_figure(PAGE, 0.4 + rows_for(count, cols) * (1.1 + height_of(titles)), note)
    grid = panels(figure, count, cols)
    for place, (name, title) in enumerate(zip(look_of, titles, strict=True)):
        axes = grid[place]
        for other in (curve for each, curve in curves[metric].items() if each != name):
            axes.plot(other.steps, other.mean, color="0.82", linewidth=0.5, zorder=1)
        draw_curve(axes, curves[metric][name], look_of[name])
        axes.set_title(title, fontsize=SMALL)
        axes.sharey(grid[0])
        axes.tick_params(labelleft=place % cols == 0)
        axes.set_ylabel(axis_label(metric, 18) if place % cols == 0 else "")
    for axes, task in zip(grid[len(look_of) :], tasks, strict=True):
        for name, curve in curves[task].items():
            draw_curve(axes, curve, look_of[name])
        axes.set_title(axis_label(task, 22), fontsize=SMALL)
    share_steps(grid, cols)
    return figure


def share_steps(grid: list[Axes], cols: int) -> None:
    """Give panels one axis of steps, which only the lowest of each column labels."""
    for place, axes in enumerate(grid):
        is_lowest = place >= len(grid) - cols
        axes.sharex(grid[0])
        axes.tick_params(labelbottom=is_lowest)
        axes.set_xlabel(STEPS if is_lowest else "", fontsize=SMALL if cols > 4 else NORMAL)
    grid[0].set_xlim(left=-0.03 * grid[0].get_xlim()[1])  # With 0, even a narrow panel has two ticks.
    grid[0].locator_params(
        axis="x", nbins=5 if cols < 3 else 3 if cols < 5 else 2, min_n_ticks=1 if cols > 4 else 2
    )


def curve_of(rows: Table, metric: str) -> Curve:
    runs = [own for _, own in grouped(rows, [name for name in OF_RUN if name in rows[0]])]
    binned = [_binned(own, metric) for own in runs]
    steps, points = min((each[0] for each in binned), key=max), []
    place = f"{metric}_place"  # The metric may have any name, and this column must not have the same.
    for own, each in zip(runs, binned, strict=True):
        seed, lines = evaluation_seed_of(own[0]), (np.interp(steps, each[0], line) for line in each[1:])
        points += [
            {place: at, EVALUATION_SEED: seed, metric: None if np.isnan(value) else value}
            | {f"{metric}_interval": [value - down, value + up]}
            for at, (value, down, up) in enumerate(zip(*lines, strict=True))
        ]
    means = summarise(points, metric, by=place)
    band = np.transpose([row["mean_interval"] or [np.nan] * 2 for row in means])
    seeds, mean = [each[:2] for each in binned], [row["mean"] for row in means]
    return Curve(seeds, steps, mean, band if len(runs) >= ENOUGH_SEEDS else None)


def _binned(rows: Table, metric: str) -> Float[np.ndarray, "4 T"]:
    """Return four lines of bin means: the steps, the metric, and the two margins of any interval it has."""
    points = np.array([(row["steps"], row[metric], *margins_in(row, metric)) for row in rows])
    size = -(-len(points) // POINTS)  # One for all, or the noise would seem to change along the curve.
    return np.transpose([points[start : start + size].mean(axis=0) for start in range(0, len(points), size)])


def draw_curve(axes: Axes, curve: Curve, look: Row, label: str | None = None) -> None:
    for seed in curve.seeds if len(curve.seeds) > 1 else ():
        axes.plot(*seed, color=look["color"], linewidth=0.5, alpha=0.6)
    if curve.band is not None:
        axes.fill_between(curve.steps, *curve.band, color=look["color"], alpha=0.14, linewidth=0)
    marks: Row = {"markevery": max(len(curve.steps) // 6, 1), "markersize": 3.2}
    axes.plot(curve.steps, curve.mean, **look, **marks, zorder=3, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(True)


def note_on_curves(curves: Iterable[Curve]) -> str:
    counts = [len(curve.seeds) for curve in curves]
    if max(counts) == 1:
        return ""
    note = f"Thick lines are means of {counted_seeds(counts)}, and thin ones the seeds."
    if max(counts) >= ENOUGH_SEEDS:
        note += " Bands are 95 % intervals across seeds."
    return note + f" Fewer than {ENOUGH_SEEDS} seeds get no band." * (min(counts) < ENOUGH_SEEDS)
