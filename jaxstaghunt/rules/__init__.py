"""Rules to add with `jsh.make(rules=[...])`. They use only public names, so you can copy and change them."""

from jaxstaghunt.rules.commons import Commons
from jaxstaghunt.rules.gifts import Gifts
from jaxstaghunt.rules.reputation import Reputation
from jaxstaghunt.rules.rounds import Rounds
from jaxstaghunt.rules.talk import Talk
from jaxstaghunt.rules.wandering_prey import WanderingPrey

__all__ = ["Commons", "Gifts", "Reputation", "Rounds", "Talk", "WanderingPrey"]
