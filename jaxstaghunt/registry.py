"""The named environments, and `make`."""

from collections.abc import Mapping
from typing import Any

from jaxstaghunt.env import Env
from jaxstaghunt.game.build import make_game
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODER_OPTIONS, encoder_params, make_encoder
from jaxstaghunt.options import options_of, refuse_unknown, take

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
    return _build(id, _registered(id), params)


def remake(env: Env, id: str | None, params: Mapping[str, Any]) -> Env:
    """`env` with any keywords changed. An `id` brings its own rules, but the encoder stays."""
    if id is None:
        return _build(env.id, env.params, params)
    return _build(id, _registered(id) | encoder_params(env.encoder), params)


def _registered(id: str) -> dict[str, Any]:
    refuse_unknown([id], REGISTRY, "environment id")
    return REGISTRY[id]


def _build(id: str, base: Mapping[str, Any], changes: Mapping[str, Any]) -> Env:
    rules = options_of(Game)
    refuse_unknown(changes, [*rules, "observation", *ENCODER_OPTIONS], "parameter")
    usual = base.get("observation", "onehot")
    observation = changes.get("observation", usual)
    options = take({**base, **changes} if observation == usual else changes, ENCODER_OPTIONS)
    return Env(id, make_encoder(observation, options), make_game(take(base, rules), take(changes, rules)))
