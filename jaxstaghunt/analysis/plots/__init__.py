"""Figures for papers, from the tables of `analysis`.

Each is a matplotlib `Figure` as wide as a column (3.3 in) or a page (6.9 in), with type of at least 7 pt.
A condition has the same colour, marker and dashes in all of them: see `looks`.
"""

from jaxstaghunt._core.requirements import require

require("matplotlib", "plotting", extra="plot")

from jaxstaghunt.analysis.plots.curves import learning_curves
from jaxstaghunt.analysis.plots.dots import conditions
from jaxstaghunt.analysis.plots.dynamics import evolution
from jaxstaghunt.analysis.plots.games import payoffs, schelling
from jaxstaghunt.analysis.plots.grids import crossplay, occupancy, punishment
from jaxstaghunt.analysis.plots.palette import looks
from jaxstaghunt.analysis.plots.scenes import probes
from jaxstaghunt.analysis.plots.suites import scores

__all__ = [
    "conditions", "crossplay", "evolution", "learning_curves", "looks", "occupancy", "payoffs", "probes",
    "punishment", "schelling", "scores",
]  # fmt: skip
