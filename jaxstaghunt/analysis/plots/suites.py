"""A suite's score, scenario by scenario."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxstaghunt.analysis.plots import style


def scores(report: Mapping[str, Any]) -> Figure:
    """From `analysis.score`: each scenario's score and their mean, with intervals, for each condition."""
    conditions = report.get("conditions", [report])
    names = [*(style.literal(row["scenario"], 30) for row in conditions[0]["scenarios"]), "mean"]
    height = 1.3 + len(names) * (0.24 + 0.05 * len(conditions)) + 0.2 * (len(conditions) // 4)
    figure, (axes,) = style.panels(size=(7, min(height, 60)))
    offsets = np.linspace(-0.5, 0.5, len(conditions) + 4)[2:-2]
    for series, condition in enumerate(conditions):
        rows = [*condition["scenarios"], condition]
        axes.errorbar(
            [row["score"] for row in rows],
            np.arange(len(rows)) + offsets[series],
            xerr=np.transpose([style.margins(row, "score") for row in rows]),
            **style.look(series) | {"linestyle": "none"},
            markersize=4,
            linewidth=1,
            label=style.literal(condition["name"], 30) + _marks(condition),
        )
    for place in range(len(names) - 1, -1, -2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    for anchor in (0, 1):
        axes.axvline(anchor, color="grey", linestyle=":", zorder=1)
    axes.set_yticks(range(len(names)), names)
    axes.get_yticklabels()[-1].set_fontweight("bold")
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(f"score on {style.literal(report['suite'], 30)}: 0 is random, 1 the best scripted player")
    figure.legend(loc="outside upper center", ncols=min(len(conditions), 4), frameon=False)
    return figure


def _marks(condition: Mapping[str, Any]) -> str:
    status = condition.get("status", "finished")
    return style.losses(condition) + ("" if status == "finished" else f"\n({style.literal(status)})")
