"""MAPPO and its relatives: one trainer, for a single run or a whole study."""

from jaxstaghunt.mappo.loading import Run, load
from jaxstaghunt.mappo.rewards import Turn
from jaxstaghunt.mappo.runs import resume, train
from jaxstaghunt.mappo.sweeps import sweep
from jaxstaghunt.mappo.training import learn

__all__ = ["Run", "Turn", "learn", "load", "resume", "sweep", "train"]
