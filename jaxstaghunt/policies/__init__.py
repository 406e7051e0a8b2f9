"""The one policy interface, and whole episodes played with it."""

from jaxstaghunt.policies.interface import Policy, random_policy

__all__ = ["Policy", "random_policy"]
