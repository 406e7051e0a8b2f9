"""Encoders turn a state into what each agent sees."""

from collections.abc import Mapping
from typing import Any

from jaxstaghunt._core.options import checked, complaint, hashable, options_of, plain_options
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations.board import Board
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.individual import Individual, Team
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.observations.tokens import Tokens

ENCODERS: dict[str, type[Encoder]] = {
    "onehot": OneHot,
    "individual": Individual,
    "team": Team,
    "tokens": Tokens,
    "board": Board,
}
OWNERS = {
    option: [name for name, owner in ENCODERS.items() if option in options_of(owner)]
    for encoder in ENCODERS.values()
    for option in options_of(encoder)
}
"""The encoders that take each option."""


def make_encoder(game: Game, observation: object, options: Mapping[str, Any]) -> Encoder:
    """The encoder of that name with those options, or the user's own as it is."""
    if isinstance(observation, Encoder):
        if options:
            raise TypeError(f"{', '.join(options)} cannot be set on an encoder object; build it with them")
        hashable(f"observation {type(observation).__qualname__}", observation)
        return observation
    if not isinstance(observation, str) or observation not in ENCODERS:
        raise ValueError(complaint("observation", f"an Encoder or one of {', '.join(ENCODERS)}", observation))
    for option in options:
        if observation not in OWNERS[option]:
            raise ValueError(f"{option} is an option of {', '.join(OWNERS[option])}, not of {observation}")
    encoder = ENCODERS[observation](**checked(ENCODERS[observation], options))
    encoder.spec(game)  # It refuses a game that it cannot describe.
    return encoder


def encoder_params(encoder: Encoder) -> dict[str, Any]:
    """The keywords of `make` that give this encoder."""
    for name, built_in in ENCODERS.items():
        if type(encoder) is built_in:
            return {"observation": name, **plain_options(encoder)}
    return {"observation": encoder}
