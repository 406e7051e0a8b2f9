"""Train with a learner of your own. It is given as the option `learner`."""

from jaxstaghunt.custom.learner import CUSTOM, Batch, Learner
from jaxstaghunt.runs.api import Trainer

__all__ = ["Batch", "Learner", "learn", "resume", "sweep", "train"]

_trainer = Trainer(CUSTOM)
learn, train, resume, sweep = _trainer.learn, _trainer.train, _trainer.resume, _trainer.sweep
