"""Figures from the tables of `analysis`. Each public function returns a matplotlib `Figure`.

Series differ in marker and dash as well as in colour, and scales run from dark to light, so they
survive in grey.
"""

from jaxstaghunt._core.requirements import require

require("matplotlib", "plotting", extra="plot")

import io
import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from jaxstaghunt._core.options import refuse_unknown, subset
from jaxstaghunt.analysis.populations import advantages, destinations
from jaxstaghunt.analysis.statistics import (
    EVALUATION_SEED,
    Row,
    Table,
    evaluation_seed_of,
    grouped,
    margins,
    margins_in,
    summarise,
)
from jaxstaghunt.analysis.suites.scenarios import PARTS
from jaxstaghunt.runs.folder import DIVERGED, FINISHED, UNFINISHED
from jaxstaghunt.runs.user_code import brief

__all__ = [
    "conditions", "crossplay", "evolution", "learning_curves", "occupancy", "payoffs", "probes", "punishment",
    "schelling", "scores",
]  # fmt: skip

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#000000", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's.
MARKERS = "os^DvPX*"
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
WORDS = {
    "mean_return": "return",
    "learner_return": "learners' return",
    "stags": "stags an episode",
    "hares": "hares an episode",
}
LOSSES = DIVERGED, UNFINISHED
POINTS = 100  # A curve is averaged in this many bins of steps at most.
OF_RUN = ("run", "seed", EVALUATION_SEED)
RING: Row = {"marker": "o", "facecolors": "none", "edgecolors": COLOURS[0], "s": 22, "clip_on": False}
OF_ROLES = "subject", "partners", "subject_id", "partner_ids"
OF_PROBE = (*OF_RUN, *OF_ROLES, "steps", "probe", "outcome", "probability", "episodes", "turn")
RETURNS = "learner_return", "mean_return"
DRAWN = "stag", "punish", "outgroup"
CHOICES = {"cooperator": "hunts stags", "defector": "hunts hares"}
BAND: Row = {"colors": "0.85", "linewidth": 8, "zorder": 0, "label": "a stag hunt"}
PAYOFFS = {
    "R": "R: stag with stag",
    "T": "T: hare with stag",
    "P": "P: hare with hare",
    "S": "S: stag with hare",
}
FILLS = {"stable": "black", "unstable": "white", "saddle": "0.65", "neutral": "#f0e442"}  # Of rest points.
CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])  # Of the simplex.
MAX_LETTERED = 12  # A larger matrix has no room for its numbers.


# Figures over training runs. Every seed is drawn, and intervals are across seeds.


def learning_curves(rows: Table, metric: str | None = None) -> Figure:
    """Draw the table of `analysis.learning_curves`, or one run's `metrics`, with any task below it.

    The `metric` is `learner_return` by default, or `mean_return` if the rows have none.
    """
    if metric is None:
        metric = "mean_return" if all(row.get("learner_return") is None for row in rows) else "learner_return"
    logged = dict.fromkeys(name for row in rows for name in row)
    tasks = [name for name in logged if name.startswith("task_") and name != metric]
    known = *OF_RUN, "steps", metric, *RETURNS, *tasks
    by = _other_columns(rows, *known) if not rows or "run" in rows[0] else []
    refuse_unknown([metric], logged, "metric")
    if not (rows := [row for row in rows if row.get(metric) is not None]):
        raise ValueError(f"{metric} has no value yet, since no episode has ended")
    figure, grid = _panels(1 + len(tasks), size=(7.5 if by else 6, 2.6 if tasks else 3.7))
    groups = grouped(rows, by)
    labels = _labels([condition for condition, _ in groups], "\n")
    for axes, name in zip(grid, [metric, *tasks], strict=True):
        for series, (_, members) in enumerate(groups):
            if shown := [row for row in members if row.get(name) is not None]:
                _draw_curves(axes, shown, name, series, labels[series])
        axes.set_ylabel(_axis_label(name))
        axes.sharex(grid[0])
    if by:
        entries = grid[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside right center", frameon=False, handlelength=3.5, labelspacing=0.9)
    return figure


def conditions(summaries: Table) -> Figure:
    """Draw the table of `analysis.summarise`: each seed, the mean with its interval, and any threshold."""
    known = "metric", "seeds", "mean", "interquartile_mean", "threshold", "share", "values"
    by = _other_columns(summaries, *known, *LOSSES)
    figure, (axes,) = _panels(size=(max(5.6, 1.7 * len(summaries)), 3.8))
    labels = zip(_labels([subset(row, by) for row in summaries], "\n"), summaries, strict=True)
    _draw_dots(axes, summaries, [label + _lost_seeds(row) for label, row in labels])
    if "threshold" in summaries[0]:
        axes.axhline(summaries[0]["threshold"], color="grey", linestyle=":", label="threshold")
    axes.set_ylabel(_axis_label(summaries[0]["metric"]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def probes(rows: Table) -> Figure:
    """Draw the table of `analysis.probe`: how often the stag, punishment or the outgroup comes first."""
    by = _other_columns(rows, *OF_PROBE)
    groups = grouped((row for row in rows if row["outcome"] in DRAWN), [*by, "probe"])
    num_probes, labels = len({row["probe"] for row in rows}), list(dict.fromkeys(map(_roles, rows)))
    longest = max(len(line) for row in rows for line in _roles(row, "\n").splitlines())
    width = 4.6 if "steps" in rows[0] else max(4.6, 0.8 + len(labels) * (0.2 + 0.075 * longest))
    figure, grid = _panels(len(groups), num_probes if num_probes > 1 else 3, size=(min(width, 60), 3.6))
    entries: dict[str, Artist] = {}
    for axes, (condition, members) in zip(grid, groups, strict=True):
        series = {_roles(roles): own for roles, own in grouped(members, list(subset(rows[0], OF_ROLES)))}
        if "steps" in rows[0]:
            for label, own in series.items():
                _draw_curves(axes, own, "probability", labels.index(label), label)
        else:
            _draw_dots(
                axes,
                list(map(_over_seeds, series.values())),
                [_roles(own[0], "\n") for own in series.values()],
            )
        axes.set(ylim=(-0.03, 1.03), ylabel=f"probability that {members[0]['outcome']} comes first")
        axes.set_title(_described(condition), fontsize="medium", wrap=True)
        entries |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    ncols = max(int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, entries)))), 1)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=ncols, frameon=False)
    return figure


def _roles(row: Mapping[str, Any], separator: str = " ") -> str:
    beside = "alone" if row["partners"] == "alone" else f"beside {row['partners']}"
    subject = f"{row['subject']} ({row['subject_id']})" if "subject_id" in row else row["subject"]
    beside += f" ({', '.join(map(str, ids))})" if (ids := row.get("partner_ids")) else ""
    return separator.join(_literal(part, 28) for part in (subject, beside))


def _over_seeds(rows: Table) -> Mapping[str, Any]:
    """One run has no spread of seeds, so it gets the interval of its own episodes."""
    (summary,) = summarise(rows, "probability")
    return summary | ({"mean_interval": rows[0]["probability_interval"]} if len(rows) == 1 else {})


def scores(report: Mapping[str, Any]) -> Figure:
    """Draw the report of `analysis.score`: each condition's score in each scenario, and on the whole suite.

    If the suite has both parts, a first panel has a point for each condition's cooperation and safety.
    """
    conditions = report.get("conditions", [report])
    names = [*(_literal(row["scenario"], 30) for row in conditions[0]["scenarios"]), "score"]
    height = 1.3 + len(names) * (0.24 + 0.05 * len(conditions)) + 0.2 * (len(conditions) // 4)
    if all(conditions[0].get(part) is not None for part in PARTS):
        figure, (plane, axes) = _panels(2, cols=2, size=(5.5, np.clip(height, 5, 60)))
        _draw_parts(plane, conditions, report.get("mark"))
    else:
        figure, (axes,) = _panels(size=(7, min(height, 60)))
    offsets = np.linspace(-0.5, 0.5, len(conditions) + 4)[2:-2]
    for series, condition in enumerate(conditions):
        rows = [*condition["scenarios"], condition]
        axes.errorbar(
            [row["score"] for row in rows],
            np.arange(len(rows)) + offsets[series],
            xerr=np.transpose([_errors(row, "score") for row in rows]),
            **_look(series, linestyle="none"),
            markersize=4,
            linewidth=1,
            label=_literal(condition["name"], 30) + _status_label(condition),
        )
    for place in range(len(names) - 1, -1, -2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    for anchor in (0, 1):
        axes.axvline(anchor, color="grey", linestyle=":", zorder=1)
    axes.set_yticks(range(len(names)), names)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(f"score on {_literal(report['suite'], 30)}: 0 is the floor, and 1 the ceiling")
    figure.legend(loc="outside upper center", ncols=min(len(conditions), 4), frameon=False)
    return figure


def _draw_parts(axes: Axes, conditions: Table, mark: Mapping[str, Any] | None) -> None:
    """A score is constant along each diagonal, so better methods lie further up and to the right."""
    for series, condition in enumerate(conditions):
        across, up = (np.reshape(_errors(condition, part), (2, 1)) for part in PARTS)
        x, y = (condition[part] for part in PARTS)
        axes.errorbar(x, y, yerr=up, xerr=across, **_look(series, linestyle="none"), markersize=7)
    values = [0, 1, *axes.dataLim.extents]
    limits = min(values) - 0.12, max(values) + 0.12
    diagonals = {"score 0": 0} | ({f"{mark['name']}, the rule to beat": mark["score"]} if mark else {})
    for (label, score), dashes in zip(diagonals.items(), (":", "--"), strict=False):
        axes.axline((score, 1), (1, score), color="grey", linestyle=dashes, linewidth=1, zorder=1)
        middle = (1 + score) / 2 - 0.04 if score == 0 else (1 + score) / 2 + 0.04
        axes.text(middle, middle, _literal(label), color="grey", rotation=-45, ha="center", va="center")
    axes.plot(1, 1, "+", color="grey")
    axes.annotate("score 1", (1, 1), (0, 6), textcoords="offset points", color="grey", ha="center")
    axes.set(xlim=limits, ylim=limits, xlabel=PARTS[0], ylabel=PARTS[1], aspect="equal")


def _status_label(condition: Mapping[str, Any]) -> str:
    status = condition.get("status", FINISHED)
    return _lost_seeds(condition) + ("" if status == FINISHED else f"\n({_literal(status)})")


def _draw_dots(axes: Axes, summaries: Table, labels: list[str]) -> None:
    for place, row in enumerate(summaries):
        if values := row["values"]:
            axes.scatter(place - 0.12 + np.linspace(-0.08, 0.08, len(values)), values, **RING)
            errors = np.reshape(_errors(row, "mean"), (2, 1))
            axes.errorbar(place + 0.12, row["mean"], errors, fmt="ks", markersize=5, capsize=3)
    axes.plot([], [], "o", fillstyle="none", color=COLOURS[0], label="one seed")
    axes.plot([], [], "ks-", markersize=5, label="mean, with 95 % interval")
    axes.set_xticks(range(len(labels)), labels, fontsize="small")
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _draw_curves(axes: Axes, rows: Table, metric: str, series: int, label: str) -> None:
    """Draw a thin line for each seed, and their mean with its band for as far as all have come."""
    look = _look(series)
    runs = [own for _, own in grouped(rows, [name for name in OF_RUN if name in rows[0]])]
    curves = [_binned(own, metric) for own in runs]
    steps, points = min((curve[0] for curve in curves), key=max), []
    place = f"{metric}_place"  # The metric may have any name, and this column must not have the same.
    for own, curve in zip(runs, curves, strict=True):
        seed, lines = evaluation_seed_of(own[0]), (np.interp(steps, curve[0], line) for line in curve[1:])
        points += [
            {place: at, EVALUATION_SEED: seed, metric: None if np.isnan(value) else value}
            | {f"{metric}_interval": [value - down, value + up]}
            for at, (value, down, up) in enumerate(zip(*lines, strict=True))
        ]
    means = summarise(points, metric, by=place)
    if len(curves) > 1:
        for curve in curves:
            axes.plot(*curve[:2], color=look["color"], linestyle=look["linestyle"], linewidth=0.5, alpha=0.6)
        band = np.transpose([row["mean_interval"] or [np.nan] * 2 for row in means])
        axes.fill_between(steps, *band, color=look["color"], alpha=0.12, linewidth=0)
    look |= {"markevery": max(len(steps) // 8, 1), "markersize": 5, "linewidth": 1.8}
    axes.plot(steps, [row["mean"] for row in means], **look, label=label)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.set_xlabel("environment steps")
    axes.grid(alpha=0.25)


def _binned(rows: Table, metric: str) -> np.ndarray:
    """Return four lines of bin means: the steps, the metric, and the two margins of any interval it has."""
    points = np.array([(row["steps"], row[metric], *margins_in(row, metric)) for row in rows])
    size = -(-len(points) // POINTS)  # One for all, or the noise would seem to change along the curve.
    return np.transpose([points[start : start + size].mean(axis=0) for start in range(0, len(points), size)])


# Figures of the dilemma test


def schelling(report: Mapping[str, Any]) -> Figure:
    """Draw the report of `analysis.dilemma`: what each choice earns, by how many of the others hunt stags."""
    figure, (axes,) = _panels(size=(5, 3.6))
    _draw_returns(axes, report["schelling"], "other_cooperators", CHOICES)
    axes.set(xlabel="other players who hunt stags", title=_literal(report["game"]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def payoffs(rows: Table) -> Figure:
    """Draw the table of `analysis.dilemma_sweep`: payoffs over the last varied parameter, in panels."""
    known = *PAYOFFS, "episodes", "players", "is_stag_hunt", "game", "risk_dominant", "schelling"
    *by, varied = _other_columns(rows, *known)
    if not all(isinstance(row[varied], int | float) for row in rows):
        raise ValueError(f"{varied} is not a number, so payoffs cannot be drawn against it")
    groups = grouped(sorted(rows, key=lambda row: row[varied]), by)
    figure, grid = _panels(len(groups), size=(7.5, 3.6))
    for axes, (condition, members) in zip(grid, groups, strict=True):
        _draw_returns(axes, members, varied, PAYOFFS)
        hunts = [row[varied] for row in members if row["is_stag_hunt"]]
        axes.vlines(hunts, 0, 1, transform=axes.get_xaxis_transform(), **BAND)
        axes.set(xlabel=_literal(varied), title=_described(condition))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _draw_returns(axes: Axes, rows: Table, x: str, labels: Mapping[str, str]) -> None:
    for series, (name, label) in enumerate(labels.items()):
        errors = np.transpose([_errors(row, name) for row in rows])
        xs, ys = ([row[key] for row in rows] for key in (x, name))
        axes.errorbar(xs, ys, errors, **_look(series), markersize=5, capsize=3, label=label)
    axes.set_ylabel("return, with 95 % interval")


# Figures of populations


def evolution(report: Mapping[str, Any]) -> Figure:
    """Draw the report of `analysis.evolution`: the line of two players' mixes, or the simplex of three.

    Colours mark the basins, and dots the rest points. More players get a bar for each basin.
    """
    players, payoffs = report["players"], np.array(report["payoffs"], float)
    if len(players) > len(CORNERS):
        figure, (axes,) = _panels(size=(5.5, 1 + 0.35 * len(players)))
        errors = np.transpose([_errors(row, "basin") for row in players])
        labels = [_literal(row["player"], 30) for row in players]
        axes.barh(range(len(players)), [row["basin"] for row in players], xerr=errors, tick_label=labels)
        axes.set(xlim=(0, 1), ylim=(len(players) - 0.5, -0.5), xlabel="basin, with 95 % interval")
        return figure
    figure, (axes,) = _panels(size=(5, 3.4 if len(players) == 2 else 5))
    corners = (_draw_line if len(players) == 2 else _draw_simplex)(axes, payoffs, players)
    for kind, rows in grouped(report["rest_points"], ["stability"]):
        points = np.array([list(row["shares"].values()) for row in rows]) @ corners
        look: Row = {
            "markerfacecolor": FILLS[kind["stability"]],
            "markersize": 8,
            "clip_on": False,
            "zorder": 4,
        }
        axes.plot(*points.T, "ko", **look, label=kind["stability"])
    figure.legend(loc="outside lower center", ncols=len(FILLS), frameon=False)
    return figure


def _draw_line(axes: Axes, payoffs: np.ndarray, players: Table) -> np.ndarray:
    """Draw how fast the first player's share changes, and return where each player is alone."""
    share = np.linspace(0, 1, 401)
    mixes = np.stack([share, 1 - share], axis=1)
    rate, ends = share * advantages(payoffs, mixes)[:, 0], destinations(payoffs, mixes.clip(1e-9))
    axes.plot(share, rate, "k")
    axes.axhline(0, color="grey", linewidth=1)
    for at in range(2):
        axes.fill_between(share, rate, where=ends == at, color=COLOURS[at], alpha=0.25, linewidth=0)
    for at in (at for at in range(25, len(share), 50) if rate[at]):
        axes.plot(share[at], 0, ">" if rate[at] > 0 else "<", color="grey", markersize=5)
    for side, row in zip(("right", "left"), players, strict=True):
        axes.set_title(_basin_label(row), loc=side, fontsize="small")  # type: ignore[arg-type]
    axes.set(
        xlim=(0, 1), xlabel=f"share of {_literal(players[0]['player'], 40)}", ylabel="its rate of change"
    )
    return np.array([[1, 0], [0, 0]])


def _draw_simplex(axes: Axes, payoffs: np.ndarray, players: Table) -> np.ndarray:
    """Draw the flow among three players, and return where each is alone."""
    x, y = np.meshgrid(np.linspace(0, 1, 240), np.linspace(0, CORNERS[2, 1], 208))
    mixes = np.stack([x, y, np.ones_like(x)], axis=-1) @ np.linalg.inv(np.c_[CORNERS, np.ones(3)])
    is_inside, ends = np.all(mixes > 0, axis=-1), np.full(x.shape, np.nan)
    ends[is_inside] = destinations(payoffs, mixes[is_inside])
    colours = ListedColormap(["white", *COLOURS[:3]])
    axes.pcolormesh(x, y, ends, cmap=colours, vmin=-1.5, vmax=2.5, alpha=0.25, rasterized=True)
    flow = np.where(is_inside[..., None], mixes * advantages(payoffs, mixes) @ CORNERS, np.nan)
    axes.streamplot(x, y, flow[..., 0], flow[..., 1], color="0.3", linewidth=0.6, density=0.9, arrowsize=0.8)
    axes.fill(*CORNERS.T, fill=False)
    for corner, row in zip(CORNERS, players, strict=True):
        shift, align = ((0, 9), "bottom") if corner[1] else ((0, -9), "top")
        axes.annotate(_basin_label(row), corner, shift, textcoords="offset points", ha="center", va=align)
    axes.set(aspect="equal", xlim=(-0.03, 1.03), ylim=(-0.02, 0.89))
    axes.set_axis_off()
    return CORNERS


def _basin_label(row: Mapping[str, Any]) -> str:
    interval = " ({:.2f} to {:.2f})".format(*row["basin_interval"]) if row["basin_interval"] else ""
    return f"{_literal(row['player'], 24)}\nbasin {row['basin']:.2f}{interval}"


# Grids of numbers


def crossplay(rows: Table) -> Figure:
    """Draw the table of `analysis.crossplay` as a matrix of returns."""
    sides = {side: list(dict.fromkeys(row[side] for row in rows)) for side in ("player", "partner")}
    returns = {(row["player"], row["partner"]): row["mean_return"] for row in rows}
    matrix = [[returns.get((one, other), np.nan) for other in sides["partner"]] for one in sides["player"]]
    return _matrix(matrix, sides, "the player's return")


def punishment(report: Mapping[str, Any]) -> Figure:
    """Draw who punished whom, from the report of `analysis.evaluate`."""
    names = [f"{row['agent']} ({row['kind']})" for row in report["agents"]]
    return _matrix(report["punished"], {"punisher": names, "victim": names}, "hits an episode")


def occupancy(rows: Table) -> Figure:
    """Draw the table of `analysis.occupancy`: a map for each kind, white where it never stood."""
    groups = grouped(rows, ["kind"])
    figure, grid = _panels(len(groups), 4, size=(3.9, 3.4))
    for axes, (condition, members) in zip(grid, groups, strict=True):
        shares = np.zeros([max(row[axis] for row in members) + 1 for axis in ("row", "col")])
        for row in members:
            shares[row["row"], row["col"]] = 100 * row["share"]
        image = axes.imshow(
            np.ma.masked_equal(shares, 0), "cividis", vmin=0, vmax=100 * max(row["share"] for row in rows)
        )
        axes.set(title=_described(condition), xlabel="column", ylabel="row")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(image, ax=grid, label="% of turns on the grid", shrink=0.8)
    return figure


def _matrix(numbers: ArrayLike, sides: Mapping[str, list[str]], unit: str) -> Figure:
    """Draw a matrix. `sides` names its rows, and then its columns."""
    values, (down, across) = np.asarray(numbers, float), sides
    height, width = (min(3 + 0.45 * count, 14) for count in values.shape)
    figure, (axes,) = _panels(size=(width + 1.2, height))
    low, high = min(np.nanmin(values), 0), np.nanmax(values)
    top = high if high > low else low + 1
    image = axes.imshow(values, "cividis", vmin=low, vmax=top)
    rows, cols = ([_literal(name, 28) for name in names] for names in sides.values())
    axes.set_xticks(range(len(cols)), cols, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), rows)
    axes.set(ylabel=down, xlabel=across)
    if max(values.shape) <= MAX_LETTERED:
        digits = 0 if high >= 100 else 1 if high >= 10 else 2
        for (row, col), value in np.ndenumerate(values):
            colour = "white" if value < (low + top) / 2 else "black"
            axes.text(col, row, f"{value:,.{digits}f}", ha="center", va="center", color=colour)
    figure.colorbar(image, label=unit, shrink=0.8)
    return figure


# What all figures share


class _NotebookFigure(Figure):
    """A figure that a notebook shows, though it was made without pyplot or a screen."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=100)
        return png.getvalue()


def _panels(count: int = 1, cols: int = 1, size: tuple[float, float] = (6, 3.6)) -> tuple[Figure, list[Axes]]:
    """Make a figure with panels in at most `cols` columns. `size` is that of one panel, in inches."""
    rows, cols = -(-count // cols), min(count, cols)
    figure = _NotebookFigure((size[0] * cols, size[1] * rows), dpi=150, layout="constrained")
    grid = [figure.add_subplot(rows, cols, place + 1) for place in range(count)]
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def _look(series: int, **changes: str) -> Row:
    choices = {"color": COLOURS, "marker": MARKERS, "linestyle": DASHES}
    return {name: values[series % len(values)] for name, values in choices.items()} | changes


def _literal(value: object, width: int = 60) -> str:
    """Keep users' text as text: matplotlib would read dollars as mathematics, and drop a label like `_x`."""
    words = "".join(character if character.isprintable() else "?" for character in str(value))
    lines = textwrap.wrap(
        f"'{words}'" if words.startswith("_") else words, width, max_lines=4, placeholder="..."
    )
    return "\n".join(lines).replace("$", r"\$")


def _labels(conditions: Table, separator: str = ", ") -> list[str]:
    """Label conditions by their names if those tell them apart, and else by all their settings."""
    names = [condition.get("name") for condition in conditions]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return [_literal(name, 30) for name in names]
    return [_described(condition, separator) for condition in conditions]


def _lost_seeds(condition: Mapping[str, Any]) -> str:
    """Return a further line of a condition's label for each kind of seed that its figures lack."""
    return "".join(f"\n({int(condition[status])} {status})" for status in LOSSES if condition.get(status))


def _described(condition: Mapping[str, Any], separator: str = ", ") -> str:
    return separator.join(_literal(f"{name} {_brief(value)}", 40) for name, value in condition.items())


def _brief(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "+".join(value) or "none"
    return brief(value)


def _axis_label(metric: str) -> str:
    return WORDS.get(metric, _literal(metric.replace("_", " ")))


def _other_columns(rows: Table, *known: str) -> list[str]:
    """Return the columns that are not `known`, and so name a condition."""
    if not rows:
        raise ValueError("the table is empty, so there is nothing to plot")
    return [name for name in rows[0] if name.removesuffix("_interval") not in known]


def _errors(row: Mapping[str, Any], name: str) -> tuple[float, float]:
    return margins((row[name], row[f"{name}_interval"]))
