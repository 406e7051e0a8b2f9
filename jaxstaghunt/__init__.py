"""The Embodied Stag Hunt as a pure JAX environment."""

from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.learners import load
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.observations.token_codes import pack_rewards
from jaxstaghunt.registry import make, register, registered_ids
from jaxstaghunt.vector import VectorEnv, VectorTimeStep

__all__ = [
    "Action",
    "Encoder",
    "Env",
    "Events",
    "Spec",
    "State",
    "TimeStep",
    "VectorEnv",
    "VectorTimeStep",
    "load",
    "make",
    "pack_rewards",
    "register",
    "registered_ids",
]
