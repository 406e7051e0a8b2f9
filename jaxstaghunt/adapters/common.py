"""What the adapters have in common."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxstaghunt._core import requirements
from jaxstaghunt._core.dice import as_key
from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import Choice, OrNone
from jaxstaghunt.env import Env, as_integers, refresh_versions
from jaxstaghunt.game.state import State
from jaxstaghunt.registry import make
from jaxstaghunt.render import as_text, frame
from jaxstaghunt.runs.plugins import Plugins

RENDER_MODE = Choice("rgb_array", "ansi", "human")
METADATA = {"render_modes": list(RENDER_MODE.choices), "render_fps": 6}


class NotForked:
    """The first attribute of each adapter. Unpickled in a fork, it raises before any array is restored."""

    def __init__(self) -> None:
        requirements.refuse_fork()
        requirements.note_jax_use()

    def __reduce__(self) -> tuple:
        return NotForked, ()


def env_of(env: Env | str, params: dict[str, Any], plugins: Plugins) -> Env:
    requirements.refuse_fork()
    if not isinstance(env, Env):
        return make(env, **plugins.game_params(params))
    if params:
        raise TypeError(f"{', '.join(params)} cannot be set on an Env; pass them to make, or give an id")
    return refresh_versions(env)


def as_actions(env: Env, name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """The game would play a number that is no action as NOOP, and so hide a fault in the caller's code."""
    actions, given = as_integers(name, values := np.asarray(values), shape), values.ravel()
    if (wrong := given[(given < 0) | (given >= env.num_actions)]).size:
        raise ValueError(f"{name} must be from 0 to {env.num_actions - 1}, not {wrong[0]}")
    return actions


def render_mode_of(mode: Any) -> str | None:
    return OrNone(RENDER_MODE)("render_mode", mode)


def rendered(env: Env, state: State, mode: str | None) -> np.ndarray | str | None:
    """`human` prints the text."""
    if mode == "human":
        print(as_text(env, state))
    if mode == "rgb_array":
        return np.array(fetched(frame(env, state)))
    return as_text(env, state) if mode == "ansi" else None


def key_from(generator: np.random.Generator) -> PRNGKeyArray:
    requirements.refuse_fork()
    return as_key(jnp.asarray(generator.integers(2**32, size=2, dtype=np.uint32)))


def begun(episode: Any) -> Any:
    requirements.refuse_fork()
    if episode is None:
        raise RuntimeError("no episode has begun: call reset first")
    return episode
