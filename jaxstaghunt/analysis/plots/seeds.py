"""Figures over training runs. Every seed is drawn, and intervals are across seeds."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from jaxstaghunt._core.options import refuse_unknown, subset
from jaxstaghunt.analysis.plots import style
from jaxstaghunt.analysis.plots.marks import OF_RUN, draw_curves, draw_dots
from jaxstaghunt.analysis.plots.style import Table
from jaxstaghunt.analysis.statistics import grouped, summarise

OF_CAST = "subject", "partners", "subject_id", "partner_ids"
OF_PROBE = (*OF_RUN, *OF_CAST, "steps", "probe", "outcome", "probability", "episodes", "turn")
RETURNS = "learner_return", "mean_return"
DRAWN = "stag", "punish", "outgroup"


def learning_curves(rows: Table, metric: str | None = None) -> Figure:
    """From `analysis.learning_curves`, or from one run's `metrics`. Any task is drawn below.

    The `metric` is `learner_return` by default, or `mean_return` if the rows have none.
    """
    if metric is None:
        metric = "mean_return" if all(row.get("learner_return") is None for row in rows) else "learner_return"
    logged = dict.fromkeys(name for row in rows for name in row)
    tasks = [name for name in logged if name.startswith("task_") and name != metric]
    known = *OF_RUN, "steps", metric, *RETURNS, *tasks
    by = style.other_columns(rows, *known) if not rows or "run" in rows[0] else []
    refuse_unknown([metric], logged, "metric")
    if not (rows := [row for row in rows if row.get(metric) is not None]):
        raise ValueError(f"{metric} has no value yet, since no episode has ended")
    figure, grid = style.panels(1 + len(tasks), size=(7.5 if by else 6, 2.6 if tasks else 3.7))
    groups = grouped(rows, by)
    labels = style.labels([condition for condition, _ in groups], "\n")
    for axes, name in zip(grid, [metric, *tasks], strict=True):
        for series, (_, members) in enumerate(groups):
            if shown := [row for row in members if row.get(name) is not None]:
                draw_curves(axes, shown, name, series, labels[series])
        axes.set_ylabel(style.axis_label(name))
        axes.sharex(grid[0])
    if by:
        entries = grid[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside right center", frameon=False, handlelength=3.5, labelspacing=0.9)
    return figure


def conditions(summaries: Table) -> Figure:
    """From `analysis.summarise`: each seed, the mean with its interval, and any threshold."""
    known = "metric", "seeds", "mean", "interquartile_mean", "threshold", "share", "values"
    by = style.other_columns(summaries, *known, *style.LOSSES)
    figure, (axes,) = style.panels(size=(max(5.6, 1.7 * len(summaries)), 3.8))
    labels = zip(style.labels([subset(row, by) for row in summaries], "\n"), summaries, strict=True)
    draw_dots(axes, summaries, [label + style.losses(row) for label, row in labels])
    if "threshold" in summaries[0]:
        axes.axhline(summaries[0]["threshold"], color="grey", linestyle=":", label="threshold")
    axes.set_ylabel(style.axis_label(summaries[0]["metric"]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def probes(rows: Table) -> Figure:
    """From `analysis.probe`: how often the stag, punishment or the outgroup comes first; over any `steps`."""
    by = style.other_columns(rows, *OF_PROBE)
    groups = grouped((row for row in rows if row["outcome"] in DRAWN), [*by, "probe"])
    num_probes, labels = len({row["probe"] for row in rows}), list(dict.fromkeys(map(_cast, rows)))
    longest = max(len(line) for row in rows for line in _cast(row, "\n").splitlines())
    width = 4.6 if "steps" in rows[0] else max(4.6, 0.8 + len(labels) * (0.2 + 0.075 * longest))
    figure, grid = style.panels(len(groups), num_probes if num_probes > 1 else 3, size=(min(width, 60), 3.6))
    entries: dict[str, Any] = {}
    for axes, (condition, members) in zip(grid, groups, strict=True):
        casts = {_cast(cast): own for cast, own in grouped(members, list(subset(rows[0], OF_CAST)))}
        if "steps" in rows[0]:
            for label, own in casts.items():
                draw_curves(axes, own, "probability", labels.index(label), label)
        else:
            draw_dots(
                axes, list(map(_over_seeds, casts.values())), [_cast(own[0], "\n") for own in casts.values()]
            )
        axes.set(ylim=(-0.03, 1.03), ylabel=f"probability that {members[0]['outcome']} comes first")
        axes.set_title(style.described(condition), fontsize="medium", wrap=True)
        entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    ncols = max(int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, entries)))), 1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=ncols, frameon=False)
    return figure


def _cast(row: Mapping[str, Any], separator: str = " ") -> str:
    company = "alone" if row["partners"] == "alone" else f"beside {row['partners']}"
    subject = f"{row['subject']} ({row['subject_id']})" if "subject_id" in row else row["subject"]
    company += f" ({', '.join(map(str, ids))})" if (ids := row.get("partner_ids")) else ""
    return separator.join(style.literal(part, 28) for part in (subject, company))


def _over_seeds(rows: Table) -> Mapping[str, Any]:
    """One run has no spread of seeds, so it gets the interval of its own episodes."""
    (summary,) = summarise(rows, "probability")
    return summary | ({"mean_interval": rows[0]["probability_interval"]} if len(rows) == 1 else {})
