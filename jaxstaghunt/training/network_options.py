"""The options that the built-in learners share: what their networks see, and their first layers."""

from typing import Any

import flax.linen as nn
from flax import struct

from jaxstaghunt._core.options import Boolean, Choice, ChoiceOrOwn, Integer, ListOf, option
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.observations.shortcuts import takes_shortcuts

SIZES = ListOf(Integer(1, 16_384))
ARCHITECTURE = ChoiceOrOwn(
    ("feedforward", "convolutional", "gru"), "a flax module", lambda own: isinstance(own, nn.Module)
)


class NetworkOptions(struct.PyTreeNode):
    net_architecture: Any = option("feedforward", ARCHITECTURE, "the form of the networks")
    net_hidden_sizes: tuple[int, ...] = option(
        (64, 64), SIZES, "units in each dense layer; a GRU is as wide as the last"
    )
    net_channels: tuple[int, ...] = option(
        (16,), SIZES, "filters in each 3 x 3 layer of the convolutional network"
    )
    net_dtype: str = option("float32", Choice("float32", "bfloat16"), "precision of the hidden layers")
    net_orthogonal: bool = option(False, Boolean(), "start from orthogonal weights")
    net_layer_norm: bool = option(False, Boolean(), "normalise the input and each hidden layer's output")
    net_turn_view: bool = option(True, Boolean(), "turn the network's input so that forward is up")
    net_identity: bool = option(False, Boolean(), "tell the actor its id and kind")
    net_neighbours: int | None = option(
        None, Integer(0, MAX_AGENTS - 1), "show so many of the nearest agents, without ids: any roster fits"
    )
    net_shortcuts: bool = option(
        None,
        Boolean(),
        "take a built-in encoder's prepared inputs: on, unless a subclass changes what it gives",
    )
    bootstrap_truncation: bool = option(
        None, Boolean(), "value what would follow the last turn: on, unless the observation shows the turn"
    )

    @property
    def is_recurrent(self) -> bool:
        return self.net_architecture == "gru" or isinstance(self.net_architecture, nn.RNNCellBase)


def takes_planes(architecture: Any) -> bool:
    return architecture == "convolutional" or bool(getattr(architecture, "takes_planes", False))


def idle_network_options(config: NetworkOptions) -> dict[str, str]:
    idle = {}
    if isinstance(config.net_architecture, nn.Module):
        names = "net_hidden_sizes", "net_orthogonal", "net_layer_norm"
        idle = dict.fromkeys(names, "a net_architecture of your own")
    if config.net_architecture != "convolutional":
        idle["net_channels"] = "a net_architecture that is not convolutional"
    return idle


def settled(env: Env, config: Any) -> Any:
    """`config`, checked, with the defaults that depend on the encoder."""
    for name in ("net_hidden_sizes", "net_channels"):
        if not getattr(config, name):
            raise ValueError(f"{name} must list at least one layer")
    if config.net_identity and config.net_neighbours is not None:
        raise ValueError("net_identity ties a network to one roster, so it cannot go with net_neighbours")
    config = config.replace(net_shortcuts=takes_shortcuts(env.encoder, config.net_shortcuts))
    if config.bootstrap_truncation is None:
        return config.replace(bootstrap_truncation=not env.encoder.shows_turn)
    return config
