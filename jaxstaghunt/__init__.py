"""The Embodied Stag Hunt as a pure JAX environment."""

from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.registry import make
from jaxstaghunt.vector import VectorEnv, VectorTimeStep

__all__ = ["Action", "Env", "Events", "State", "TimeStep", "VectorEnv", "VectorTimeStep", "make"]
