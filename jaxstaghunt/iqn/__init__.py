"""Train independent Q-learners with implicit quantile networks (IQN).

The algorithm starts in `learner.py`. What runs it is shared by all learners.
"""

from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.runs.help import Exporter

__all__ = ["learn", "load", "resume", "sweep", "train"]

_trainer, _export = Trainer(IQN), Exporter(__name__, IQN, "IQN")
learn = _export(_trainer.learn)
train = _export(_trainer.train)
resume = _export(_trainer.resume)
sweep = _export(_trainer.sweep)
load = _export(_trainer.load)
