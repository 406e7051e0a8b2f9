"""The one policy interface, scripted players, and whole episodes."""

from jaxstaghunt.policies.interface import Policy, from_observations, player
from jaxstaghunt.policies.rollouts import Trajectory, rollout
from jaxstaghunt.policies.scripted import random_policy
from jaxstaghunt.policies.seating import seated

__all__ = ["Policy", "Trajectory", "from_observations", "player", "random_policy", "rollout", "seated"]
