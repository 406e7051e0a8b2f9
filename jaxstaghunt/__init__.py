"""The Embodied Stag Hunt as a pure JAX environment."""

from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.observations.token_codes import pack_rewards
from jaxstaghunt.registry import make, register, registered_ids
from jaxstaghunt.rule import Rule
from jaxstaghunt.vector import VectorEnv, VectorTimeStep

# isort: split
# The shipped rules use the names above as a user would, and loading a run needs those rules.
from jaxstaghunt import rules
from jaxstaghunt.learners import load

__all__ = [
    "Action",
    "Encoder",
    "Env",
    "Events",
    "Rule",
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
    "rules",
]
