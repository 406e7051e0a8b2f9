"""Train with PPO: MAPPO, IPPO and their recurrent forms, with your own advantages or losses if you like.

The algorithm starts in `learner.py`. What runs it is shared by all learners.
"""

from jaxstaghunt.mappo.hooks import Auxiliary, Rollout
from jaxstaghunt.mappo.learner import MAPPO
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.runs.help import Exporter
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.training.rewards import Turn
from jaxstaghunt.training.sharding import batch_mean

__all__ = ["Auxiliary", "Rollout", "Run", "Turn", "batch_mean", "learn", "load", "resume", "sweep", "train"]

_trainer, _export = Trainer(MAPPO), Exporter(__name__, MAPPO, "MAPPO")
learn = _export(_trainer.learn)
train = _export(_trainer.train)
resume = _export(_trainer.resume)
sweep = _export(_trainer.sweep)
load = _export(_trainer.load)
