"""What the adapters have in common."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.env import Env
from jaxstaghunt.game.dice import as_key
from jaxstaghunt.game.state import State
from jaxstaghunt.options import Choice, OrNone
from jaxstaghunt.registry import make
from jaxstaghunt.render import as_text, frame

RENDER_MODE = Choice("rgb_array", "ansi", "human")
METADATA = {"render_modes": list(RENDER_MODE.choices), "render_fps": 6}


def env_of(env: Env | str, params: dict[str, Any]) -> Env:
    if not isinstance(env, Env):
        return make(env, **params)
    if params:
        raise TypeError(f"{', '.join(params)} cannot be set on an Env; pass them to make, or give an id")
    return env


def render_mode_of(mode: Any) -> str | None:
    return OrNone(RENDER_MODE)("render_mode", mode)


def rendered(env: Env, state: State, mode: str | None) -> np.ndarray | str | None:
    """`human` prints the text."""
    if mode == "human":
        print(as_text(env, state))
    return (
        np.array(frame(env, state))
        if mode == "rgb_array"
        else as_text(env, state)
        if mode == "ansi"
        else None
    )


def key_from(generator: np.random.Generator) -> PRNGKeyArray:
    return as_key(jnp.asarray(generator.integers(2**32, size=2, dtype=np.uint32)))


def begun(episode: Any) -> Any:
    if episode is None:
        raise RuntimeError("no episode has begun: call reset first")
    return episode


def global_vector(env: Env, state: State) -> Float[Array, "G"]:
    """The global state, as the input of a central critic."""
    return env.encoder.global_features(env.game, env.global_state(state))
