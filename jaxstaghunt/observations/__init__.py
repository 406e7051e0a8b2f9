"""Encoders turn a state into what each agent sees."""

from collections.abc import Mapping
from typing import Any

from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.onehot import OneHot
from jaxstaghunt.options import checked, complaint, options_of, plain_options

ENCODERS: dict[str, type[Encoder]] = {"onehot": OneHot}
ENCODER_OPTIONS = {
    name: field for encoder in ENCODERS.values() for name, field in options_of(encoder).items()
}


def make_encoder(observation: Any, options: Mapping[str, Any]) -> Encoder:
    """The encoder of that name with those options, or the user's own as it is."""
    if isinstance(observation, Encoder):
        if options:
            raise TypeError(f"{', '.join(options)} cannot be set on an encoder object; build it with them")
        return observation
    if not isinstance(observation, str) or observation not in ENCODERS:
        raise ValueError(complaint("observation", f"an Encoder or one of {', '.join(ENCODERS)}", observation))
    return ENCODERS[observation](**checked(ENCODERS[observation], options))


def encoder_params(encoder: Encoder) -> dict[str, Any]:
    """The keywords of `make` that give this encoder."""
    for name, built_in in ENCODERS.items():
        if type(encoder) is built_in:
            return {"observation": name, **plain_options(encoder)}
    return {"observation": encoder}
