"""What policies do first in the scenes of probes."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from jaxstaghunt.analysis.plots.curves import curve_of, draw_curve, note_on_curves, share_steps
from jaxstaghunt.analysis.plots.estimates import Dot, draw_dot, name_rows, note_on
from jaxstaghunt.analysis.plots.labels import OF_RUN, literals, names_of, other_columns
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
    width_of,
)
from jaxstaghunt.analysis.plots.palette import look_at, looks
from jaxstaghunt.analysis.statistics import Row, Table, grouped, summarise

OF_ROLES = "subject", "partners", "subject_id", "partner_ids"
OF_PROBE = *OF_RUN, *OF_ROLES, "steps", "probe", "outcome", "probability", "episodes", "turn"
DRAWN = "stag", "punish", "outgroup"  # Each probe has one of these outcomes.
MAX_ROOMY = 72  # With more dots than this, a name has one line.
LIMITS = -0.06, 1.06

Trials = dict[tuple[str, str, str], list]
"""The rows of each condition, probe and cast of roles."""


@styled
def probes(rows: Table) -> Figure:
    """Draw how often the stag, punishment or the outgroup comes first in each probe.

    One policy or condition gets a panel for each probe, with a row for each cast of roles. Several conditions
    get a row each, in a panel for each probe and cast. Rows with `steps` are drawn as curves over training.

    Args:
        rows: The table of `analysis.probe`, or the `rows` of a `ProbeLog`. Any further columns but `run` and
            `seed` tell conditions apart.

    Returns:
        A figure that fits a column if it has one panel, and otherwise a page.
    """
    by = other_columns(rows, *OF_PROBE)
    if not (groups := grouped((row for row in rows if row["outcome"] in DRAWN), by)):
        raise ValueError(f"no row has one of the outcomes {', '.join(DRAWN)}, so there is nothing to plot")
    names, trials = names_of([condition for condition, _ in groups]), Trials()
    for name, (_, members) in zip(names, groups, strict=True):
        for row in members:
            trials.setdefault((name, row["probe"], _cast(row)), []).append(row)
    measures = {probe: f"P({own[0]['outcome']} first)" for (_, probe, _), own in trials.items()}
    if "steps" in rows[0]:
        return _over_training(trials, measures)
    dots = {key: _over_seeds(own) for key, own in trials.items()}
    if len(names) > 1:
        by_name = {((probe, cast), name): dot for (name, probe, cast), dot in dots.items()}
        return _in_rows(by_name, looks(names), measures)
    look = looks(names)[names[0]] if by else look_at(0)
    by_cast = {((probe, name), cast): dot for (name, probe, cast), dot in dots.items()}
    return _in_rows(by_cast, {cast: look for _, cast in by_cast}, measures)


def _cast(row: Mapping[str, Any]) -> str:
    beside = "alone" if row["partners"] == "alone" else f"beside {row['partners']}"
    subject = f"{row['subject']} ({row['subject_id']})" if "subject_id" in row else row["subject"]
    return f"{subject} {beside}" + (
        f" ({', '.join(map(str, ids))})" if (ids := row.get("partner_ids")) else ""
    )


def _over_seeds(rows: Table) -> Dot:
    """One run has no spread of seeds, so it gets the interval of its own episodes."""
    if len(rows) == 1:
        return Dot.of(rows[0], "probability")
    (summary,) = summarise(rows, "probability")
    return Dot.of(summary, "mean", summary["seeds"], summary["values"])


def _titles(keys: list[tuple[str, str]], room: float) -> list[str]:
    parts = list(dict.fromkeys(part for key in keys for part in key))
    labels = dict(zip(parts, literals(parts, max(int(room / LETTER) - 1, 16)), strict=True))
    return ["\n".join(labels[part] for part in key if part) for key in keys]


def _in_rows(
    dots: Mapping[tuple[tuple[str, str], str], Dot], look_of: dict[str, Row], measures: dict[str, str]
) -> Figure:
    """Draw dots, keyed by their panel, which starts with its probe, and their row."""
    keys, places = list(dict.fromkeys(key for key, _ in dots)), {row: at for at, row in enumerate(look_of)}
    width = COLUMN if len(keys) == 1 else PAGE
    is_crowded = len(keys) * len(look_of) > MAX_ROOMY
    labels = literals(look_of, 26 if len(keys) == 1 or is_crowded else 36, 1 if is_crowded else 2)
    room = width - width_of(labels) - 0.2
    cols = columns_for(len(keys), max(int(room / 0.92), 1))
    titles = _titles(keys, room / cols)
    height = 0.42 + height_of(titles) + len(labels) * (height_of(labels) + 0.03 + 0.05 * (len(keys) == cols))
    note = note_on([(list(dots.values()), LIMITS)])
    figure = new_figure(width, 0.1 + rows_for(len(keys), cols) * height, note)
    grid = dict(zip(keys, panels(figure, len(keys), cols), strict=True))
    for place, ((key, axes), title) in enumerate(zip(grid.items(), titles, strict=True)):
        name_rows(axes, labels)
        axes.tick_params(labelleft=place % cols == 0)
        axes.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
        axes.set_xlim(LIMITS)
        axes.set_xlabel(measures[key[0]], fontsize=SMALL)
        axes.set_title(title, fontsize=SMALL)
    for (key, row), dot in dots.items():
        draw_dot(grid[key], dot, places[row], look_of[row])
    return figure


def _over_training(trials: Trials, measures: dict[str, str]) -> Figure:
    """Give each condition and probe a panel, with a curve for each cast."""
    curves = {key: curve_of(own, "probability") for key, own in trials.items()}
    keys, casts = (
        list(dict.fromkeys(each)) for each in zip(*((key[:2], key[2]) for key in trials), strict=True)
    )
    num_probes = len({probe for _, probe in keys})
    most = 4 if len(keys) <= 16 else 6
    # Whole conditions fill a line of panels, so that each column has one probe.
    cols = num_probes * columns_for(rows_for(len(keys), num_probes), max(most // num_probes, 1))
    cols, width = min(cols, 6), COLUMN if len(keys) == 1 else PAGE
    titles, labels = _titles(keys, (width - 0.3) / cols - 0.15), literals(casts, 46)
    height = height_of(titles) + (1.7 if cols < 3 else 1.2 if cols < 5 else 0.9)
    figure = new_figure(width, 0.4 + rows_for(len(keys), cols) * height, note_on_curves(curves.values()))
    grid = panels(figure, len(keys), cols)
    for (name, probe, cast), curve in curves.items():
        series = casts.index(cast)
        draw_curve(grid[keys.index((name, probe))], curve, look_at(series), labels[series])
    for place, (axes, title, (_, probe)) in enumerate(zip(grid, titles, keys, strict=True)):
        axes.set_ylim(LIMITS)
        axes.set_ylabel(measures[probe], fontsize=SMALL, labelpad=2)
        axes.tick_params(labelleft=place % cols == 0)
        axes.set_title(title, fontsize=SMALL)
    share_steps(grid, cols)
    add_legend(figure, grid)
    return figure
