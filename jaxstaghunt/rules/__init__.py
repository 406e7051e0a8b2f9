"""Optional rules. They use public names only, so each can be copied and changed."""

from jaxstaghunt.rules.commons import Commons
from jaxstaghunt.rules.wandering_prey import WanderingPrey

__all__ = ["Commons", "WanderingPrey"]
