"""Evaluate, score and compare policies. Every function returns plain dicts and lists."""

from jaxstaghunt.analysis.comparisons import compare, learning_curves
from jaxstaghunt.analysis.counterfactuals import what_if
from jaxstaghunt.analysis.dilemmas import dilemma, dilemma_sweep
from jaxstaghunt.analysis.evaluation import evaluate
from jaxstaghunt.analysis.logs import events, occupancy
from jaxstaghunt.analysis.matches import crossplay
from jaxstaghunt.analysis.populations import evolution
from jaxstaghunt.analysis.probes.trials import ProbeLog, probe
from jaxstaghunt.analysis.statistics import summarise
from jaxstaghunt.analysis.suites.scales import anchors
from jaxstaghunt.analysis.suites.scores import score

__all__ = [
    "ProbeLog",
    "anchors",
    "compare",
    "crossplay",
    "dilemma",
    "dilemma_sweep",
    "evaluate",
    "events",
    "evolution",
    "learning_curves",
    "occupancy",
    "probe",
    "score",
    "summarise",
    "what_if",
]
