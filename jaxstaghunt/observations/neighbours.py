"""Features that fit any roster: a fixed number of the nearest agents, with no ids and no named kinds."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Array, Float

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import board, onehot, team, token_inputs
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.individual import Individual
from jaxstaghunt.observations.shortcuts import general_methods
from jaxstaghunt.observations.tokens import Tokens

# By the method that each replaces, so that a subclass is served unless it has features of its own.
OF_NEAREST: dict[Callable, Callable] = {
    onehot.OneHot.features: onehot.features_of_nearest,
    Tokens.features: token_inputs.features_of_nearest,
    board.Board.features: board.features_of_nearest,
    team.Team.features: team.features_of_nearest,
    Individual.features: lambda game, percept, _: Individual().features(game, percept),
}


def features(encoder: Encoder, game: Game, percept: Any, count: int | None) -> Float[Array, "*batch F"]:
    """With no `count`, the encoder's own."""
    if count is None:
        return encoder.features(game, percept)
    of_nearest = OF_NEAREST.get(type(encoder).features)
    if of_nearest is None or "features" in general_methods(encoder):
        raise ValueError(
            f"net_neighbours needs a built-in encoder's features, and {type(encoder).__name__} has its own "
            "features or observation"
        )
    return of_nearest(game, percept, count)
