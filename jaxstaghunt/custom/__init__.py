"""Train with a learner of your own. It is given as the option `learner`."""

from jaxstaghunt.custom.interface import Batch, Learner, Update
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.training.sharding import batch_mean, total

__all__ = ["Batch", "Learner", "Update", "batch_mean", "learn", "resume", "sweep", "total", "train"]

_trainer = Trainer(CUSTOM)
learn, train, resume, sweep = _trainer.learn, _trainer.train, _trainer.resume, _trainer.sweep
