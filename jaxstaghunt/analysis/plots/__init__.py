"""Figures from the tables of `analysis`. Each function returns a matplotlib `Figure`."""

from jaxstaghunt._core.requirements import require

require("matplotlib", "plotting", extra="plot")

from jaxstaghunt.analysis.plots.games import payoffs, schelling
from jaxstaghunt.analysis.plots.matrices import crossplay, occupancy, punishment
from jaxstaghunt.analysis.plots.seeds import conditions, learning_curves, probes
from jaxstaghunt.analysis.plots.suites import scores

__all__ = [
    "conditions",
    "crossplay",
    "learning_curves",
    "occupancy",
    "payoffs",
    "probes",
    "punishment",
    "schelling",
    "scores",
]
