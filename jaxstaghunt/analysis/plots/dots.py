"""Conditions side by side, with a row for each."""

from matplotlib.figure import Figure

from jaxstaghunt._core.options import subset
from jaxstaghunt.analysis.plots.estimates import Dot, draw_dot, limits_for, name_rows, note_on
from jaxstaghunt.analysis.plots.labels import LOSSES, axis_label, literals, losses, names_of, other_columns
from jaxstaghunt.analysis.plots.page import COLUMN, GREY, PAGE, height_of, new_figure, styled
from jaxstaghunt.analysis.plots.palette import looks
from jaxstaghunt.analysis.statistics import Table

OF_SUMMARY = "metric", "seeds", "mean", "interquartile_mean", "threshold", "share", "values", *LOSSES
SHORT = 48  # Letters. Longer names get a page's width.


@styled
def conditions(summaries: Table) -> Figure:
    """Draw each condition's seeds, and their mean with its 95 % interval across seeds.

    Args:
        summaries: The table of `analysis.summarise`, or the `conditions` of `analysis.compare`. A threshold
            in it is drawn as a dotted line.

    Returns:
        A figure with a row for each condition. It fits a column, or a page if the names are long.
    """
    by = other_columns(summaries, *OF_SUMMARY)
    names = names_of([subset(row, by) for row in summaries])
    width, letters = (COLUMN, 26) if max(map(len, names)) <= SHORT else (PAGE, 54)
    labels = [label + losses(row) for label, row in zip(literals(names, letters), summaries, strict=True)]
    dots = {
        place: Dot.of(row, "mean", len(row["values"]), row["values"])
        for place, row in enumerate(summaries)
        if row["values"]
    }
    thresholds = list(subset(summaries[0], ["threshold"]).values())
    limits, look_of = limits_for(list(dots.values()), thresholds), looks(names)
    note = note_on([(list(dots.values()), limits)]) + " The dotted line is the threshold." * len(thresholds)
    figure = new_figure(width, 0.55 + len(labels) * (height_of(labels) + 0.07), note)
    axes = figure.add_subplot(xlim=limits, xlabel=axis_label(summaries[0]["metric"]))
    for place, dot in dots.items():
        draw_dot(axes, dot, place, look_of[names[place]])
    for threshold in thresholds:
        axes.axvline(threshold, color=GREY, linestyle=":", linewidth=0.8)
    name_rows(axes, labels)
    axes.locator_params(axis="x", nbins=5)
    return figure
