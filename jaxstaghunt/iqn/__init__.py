"""Independent IQN learners. The algorithm starts in `learner.py`; what runs it is shared by all learners."""

from jaxstaghunt.iqn.learner import IQN
from jaxstaghunt.runs.api import Trainer

__all__ = ["learn", "load", "resume", "sweep", "train"]

_trainer = Trainer(IQN)
learn, train, resume, sweep = _trainer.learn, _trainer.train, _trainer.resume, _trainer.sweep
load = _trainer.load
