"""The named environments, and `make`."""

from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.game.build import make_game
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODERS, make_encoder
from jaxstaghunt.options import options_of, refuse_unknown

DEFAULT_ID = "StagHunt-v0"

_PAIR = {"agent_config": [{"kind": "A"}, {"kind": "A"}]}

# An id's rules never change once released: a change gets a new version.
REGISTRY: dict[str, dict[str, Any]] = {
    DEFAULT_ID: {
        "agent_config": [{"kind": "A"}, {"kind": "A"}, {"kind": "B", "can_hunt": False}],
        "num_agents_to_spawn": 2,
    },
    "StagHunt-Pair-v0": _PAIR,
    "StagHunt-Dilemma-v0": {**_PAIR, "stag_reward": 12},
}


def make(id: str = DEFAULT_ID, **params: Any) -> Env:
    """Build the environment `id`. Keywords change any parameter of the game or option of the encoder.

    Raises `ValueError` or `TypeError`, naming the keyword, for an unknown name or an impossible value.
    """
    refuse_unknown([id], REGISTRY, "environment id")
    rules = options_of(Game).keys()
    encoder_options = {name: None for encoder in ENCODERS.values() for name in options_of(encoder)}
    refuse_unknown(params, [*rules, "observation", *encoder_options], "parameter")
    options = {name: value for name, value in params.items() if name in encoder_options}
    return Env(
        id=id,
        encoder=make_encoder(params.get("observation", "onehot"), options),
        game=make_game(REGISTRY[id], {name: value for name, value in params.items() if name in rules}),
    )
