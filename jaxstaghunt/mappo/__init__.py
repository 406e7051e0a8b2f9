"""MAPPO: an actor for each kind of agent, taught by a critic that sees the whole game."""

from jaxstaghunt.mappo.loop import train
from jaxstaghunt.mappo.runs import Run, load
from jaxstaghunt.mappo.training import learn

__all__ = ["Run", "learn", "load", "train"]
