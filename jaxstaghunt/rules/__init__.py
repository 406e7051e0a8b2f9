"""Optional rules. They use public names only, so each can be copied and changed."""

from jaxstaghunt.rules.commons import Commons
from jaxstaghunt.rules.gifts import Gifts
from jaxstaghunt.rules.reputation import Reputation
from jaxstaghunt.rules.rounds import Rounds
from jaxstaghunt.rules.talk import Talk
from jaxstaghunt.rules.wandering_prey import WanderingPrey

__all__ = ["Commons", "Gifts", "Reputation", "Rounds", "Talk", "WanderingPrey"]
