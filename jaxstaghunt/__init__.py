"""The Embodied Stag Hunt as a pure JAX environment.

Start with `help(jaxstaghunt.make)` for the game, and `help(jaxstaghunt.mappo.train)` for training.
"""

from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.observations.encoder import Encoder, Spec
from jaxstaghunt.observations.tokens import pack_rewards
from jaxstaghunt.registry import make, register, registered_ids
from jaxstaghunt.rule import Rule
from jaxstaghunt.vector import VectorEnv, VectorTimeStep

# isort: split
# The shipped rules use the names above as a user would, and loading a run needs those rules.
from jaxstaghunt import custom, iqn, mappo, policies, rules
from jaxstaghunt.runs.api import load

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
    "custom",
    "iqn",
    "load",
    "make",
    "mappo",
    "pack_rewards",
    "policies",
    "register",
    "registered_ids",
    "rules",
]
