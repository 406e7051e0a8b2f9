"""The turn and the scores, lettered on the device so that a frame stays jittable."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.render import sprites
from jaxstaghunt.render.lettering import agent_labels

ENTRY = 13  # Characters.
Codes = Int[Array, "characters"]


def with_caption(
    game: Game, state: State, scores: Float[Array, "N"], image: UInt8[Array, "rows cols 3"], height: int
) -> UInt8[Array, "more_rows more_cols 3"]:
    """An entry for the turn and one for each agent that spawned, in as many lines as they need."""
    glyphs = sprites.glyphs(height)
    agents = jnp.stack(
        [_entry(label, score) for label, score in zip(agent_labels(game), scores, strict=True)]
    )
    agents = jnp.where(state.spawned[:, None], agents, ord(" "))[
        jnp.argsort(~state.spawned)[: state.capacity]
    ]
    entries = jnp.vstack([_entry("turn", state.turn), agents])
    per_line = max(image.shape[1] // (ENTRY * glyphs.shape[2]), 1)
    lines = jnp.pad(entries, ((0, -len(entries) % per_line), (0, 0))).reshape(-1, per_line * ENTRY)
    caption = jnp.asarray(glyphs)[lines].swapaxes(1, 2).reshape(len(lines) * height, -1, 3)
    canvas = (len(image) + len(caption), max(image.shape[1], caption.shape[1]), 3)
    whole = jnp.broadcast_to(glyphs[0, 0, 0], canvas).at[: len(image), : image.shape[1]].set(image)
    return whole.at[len(image) :, : caption.shape[1]].set(caption)


def _entry(label: str, number: Array) -> Codes:
    """The label, and the number rounded to a whole one. One that does not fit shows as hashes."""
    start, width = [ord(character) for character in f" {label}: "], ENTRY - len(label) - 3
    size = jnp.round(jnp.abs(number))
    powers = 10 ** np.arange(width)
    digits = 1 + jnp.sum(size >= powers[1:])
    place = (
        digits + (jnp.round(number) < 0) - 1 - np.arange(width)
    )  # Of each character's digit, from the right.
    codes = ord("0") + size.astype(jnp.int32) // jnp.asarray(powers)[place.clip(0, width - 1)] % 10
    codes = jnp.select([place < 0, place == digits], [ord(" "), ord("-")], codes)
    return jnp.concatenate([jnp.array(start), jnp.where(size < powers[-1], codes, ord("#"))])
