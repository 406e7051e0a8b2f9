"""Figures over training runs. Every seed is drawn, and intervals are across seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxstaghunt.analysis.plots import style
from jaxstaghunt.analysis.statistics import grouped, mean_with_interval, summarise
from jaxstaghunt.options import refuse_unknown

Table = Sequence[Mapping[str, Any]]
POINTS = 100  # A curve is averaged in this many bins of steps at most.
OF_RUN = ("run", "seed")
OF_PROBE = (*OF_RUN, "steps", "probe", "subject", "partners", "outcome", "probability", "episodes")


def learning_curves(rows: Table, metric: str = "mean_return") -> Figure:
    """From `analysis.learning_curves`, or from one run's `metrics`."""
    by = style.other_columns(rows, *OF_RUN, "steps", metric) if not rows or "run" in rows[0] else []
    refuse_unknown([metric], rows[0], "metric")
    if all(row[metric] is None for row in rows):
        raise ValueError(f"{metric} has no value yet, since no episode has ended")
    figure, (axes,) = style.panels(size=(7.5, 3.8) if by else (6, 3.6))
    for series, (condition, members) in enumerate(
        grouped((row for row in rows if row[metric] is not None), by)
    ):
        _draw_curves(axes, members, metric, series, style.described(condition, "\n"))
    axes.set_ylabel(style.axis_label(metric))
    if by:
        figure.legend(loc="outside right center", frameon=False, handlelength=3.5, labelspacing=0.9)
    return figure


def conditions(summaries: Table) -> Figure:
    """From `analysis.summarise`: each seed, the mean with its interval, and any threshold."""
    known = "metric", "seeds", "mean", "interquartile_mean", "threshold", "share", "values"
    by = style.other_columns(summaries, *known)
    figure, (axes,) = style.panels(size=(max(4.5, 1.7 * len(summaries)), 3.8))
    _draw_dots(
        axes, summaries, [style.described({name: row[name] for name in by}, "\n") for row in summaries]
    )
    if "threshold" in summaries[0]:
        axes.axhline(summaries[0]["threshold"], color="grey", linestyle=":", label="threshold")
    axes.set_ylabel(style.axis_label(summaries[0]["metric"]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def probes(rows: Table) -> Figure:
    """From `analysis.probe`: how often the stag, or punishment, comes first; over `steps`, if given."""
    by = style.other_columns(rows, *OF_PROBE)
    groups = grouped((row for row in rows if row["outcome"] in ("stag", "punish")), [*by, "probe"])
    cols = (
        len({row["probe"] for row in rows})
        if len({row["probe"] for row in rows}) > 1
        else min(len(groups), 3)
    )
    figure, grid = style.panels(-(-len(groups) // cols), cols, size=(4.6, 3.6))
    labels = list(dict.fromkeys(map(_cast, rows)))
    for axes, (condition, members) in zip(grid, groups, strict=False):
        casts = grouped(members, ["subject", "partners"])
        if "steps" in rows[0]:
            for cast, own in casts:
                _draw_curves(axes, own, "probability", labels.index(_cast(cast)), _cast(cast))
        else:
            _draw_dots(
                axes,
                [_over_seeds(own) for _, own in casts],
                [_cast(cast).replace(" ", "\n", 1) for cast, _ in casts],
            )
        axes.set(ylim=(-0.03, 1.03), ylabel=f"probability that {members[0]['outcome']} comes first")
        axes.set_title(style.described(condition), fontsize="medium", wrap=True)
    for axes in grid[len(groups) :]:
        axes.set_visible(False)
    entries = {
        label: handle
        for axes in grid
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=min(3 * cols, 5),
        frameon=False,
        handlelength=3,
    )
    return figure


def _cast(row: Mapping[str, Any]) -> str:
    return style.literal(
        f"{row['subject']} {'' if row['partners'] == 'alone' else 'beside '}{row['partners']}"
    )


def _over_seeds(rows: Table) -> Mapping[str, Any]:
    """One run has no spread of seeds, so it gets the interval of its own episodes."""
    (summary,) = summarise(rows, "probability")
    return summary | ({"mean_interval": rows[0]["probability_interval"]} if len(rows) == 1 else {})


def _draw_dots(axes: Any, summaries: Table, labels: list[str]) -> None:
    for place, row in enumerate(summaries):
        if values := row["values"]:
            seeds = {
                "marker": "o",
                "facecolors": "none",
                "edgecolors": style.COLOURS[0],
                "s": 22,
                "clip_on": False,
            }
            axes.scatter(place - 0.12 + np.linspace(-0.08, 0.08, len(values)), values, **seeds)
            errors = np.reshape(style.margins(row, "mean"), (2, 1))
            axes.errorbar(place + 0.12, row["mean"], errors, fmt="ks", markersize=5, capsize=3)
    axes.plot([], [], "o", fillstyle="none", color=style.COLOURS[0], label="one seed")
    axes.plot([], [], "ks-", markersize=5, label="mean, with 95 % interval")
    axes.set_xticks(range(len(labels)), labels, fontsize="small")
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _draw_curves(axes: Any, rows: Table, metric: str, series: int, label: str) -> None:
    """A thin line for each seed, and their mean with its band for as far as all have come."""
    look = style.look(series)
    curves = [_binned(own, metric) for _, own in grouped(rows, [name for name in OF_RUN if name in rows[0]])]
    steps = min((steps for steps, _ in curves), key=max)
    estimates = [
        mean_with_interval(each) for each in np.transpose([np.interp(steps, *curve) for curve in curves])
    ]
    if len(curves) > 1:
        for curve in curves:
            axes.plot(*curve, color=look["color"], linestyle=look["linestyle"], linewidth=0.5, alpha=0.6)
        band = np.transpose([interval or [] for _, interval in estimates])
        axes.fill_between(steps, *band, color=look["color"], alpha=0.12, linewidth=0)
    marks = {"markevery": max(len(steps) // 8, 1), "markersize": 5}
    axes.plot(steps, [mean for mean, _ in estimates], **look, **marks, linewidth=1.8, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("environment steps")
    axes.grid(alpha=0.25)


def _binned(rows: Table, metric: str) -> np.ndarray:
    points = np.array([(row["steps"], row[metric]) for row in rows], float)
    return np.transpose([each.mean(axis=0) for each in np.array_split(points, min(len(points), POINTS))])
