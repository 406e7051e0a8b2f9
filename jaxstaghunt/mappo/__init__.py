"""MAPPO and its relatives. The algorithm starts in `learner.py`; what runs it is shared by all learners."""

from jaxstaghunt.mappo.hooks import Auxiliary, Rollout
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.training.rewards import Turn
from jaxstaghunt.training.sharding import batch_mean

__all__ = ["Auxiliary", "Rollout", "Run", "Turn", "batch_mean", "learn", "load", "resume", "sweep", "train"]

_trainer = Trainer(MAPPO)
learn, train, resume, sweep = _trainer.learn, _trainer.train, _trainer.resume, _trainer.sweep
load = _trainer.load
