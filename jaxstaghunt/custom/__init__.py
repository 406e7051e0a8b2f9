"""Train with an algorithm of your own: subclass `custom.Learner`, and pass it as the option `learner`."""

from jaxstaghunt.custom.interface import Batch, Learner, Update
from jaxstaghunt.custom.learner import CUSTOM
from jaxstaghunt.runs.api import Trainer
from jaxstaghunt.runs.help import Exporter
from jaxstaghunt.training.sharding import batch_mean, total

__all__ = ["Batch", "Learner", "Update", "batch_mean", "learn", "resume", "sweep", "total", "train"]

_trainer, _export = Trainer(CUSTOM), Exporter(__name__, CUSTOM, "your own learner")
learn = _export(_trainer.learn)
train = _export(_trainer.train)
resume = _export(_trainer.resume)
sweep = _export(_trainer.sweep)
