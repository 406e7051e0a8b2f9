"""Frames as images that a notebook shows inline, and as GIFs."""

import base64
import dataclasses
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from jaxstaghunt.env import Env
from jaxstaghunt.files.writing import write_atomically
from jaxstaghunt.game.state import State
from jaxstaghunt.options import Boolean, Real
from jaxstaghunt.render.frames import frame

FPS = Real(0.1, 50)
MAX_PIXELS = 2 * 10**9  # Of all frames together: the GIF writer holds them, a byte each.
PALETTE_FRAMES = 12


@dataclasses.dataclass(frozen=True)
class Film:
    """An animated GIF. As the last value of a notebook's cell, it plays."""

    gif: bytes = dataclasses.field(repr=False)

    def save(self, path: str | os.PathLike) -> None:
        write_atomically(Path(path), self.gif)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}" alt="an episode">'


def picture(env: Env, state: State, **options: Any) -> Image.Image:
    """The `frame` of one state as a Pillow image, which can be saved, and which a notebook shows."""
    if state.turn.ndim:
        raise ValueError("picture takes one state; use frame or film for several")
    return Image.fromarray(np.asarray(frame(env, state, **options)))


def film(
    env: Env,
    states: State,
    *,
    viewer: int | None = None,
    caption: bool = True,
    tile: int | None = None,
    fps: float = 6,
) -> Film:
    """An episode's states, with a leading axis of turns. The scores add up their rewards."""
    if states.turn.ndim != 1 or not len(states.turn):
        raise ValueError(
            f"film takes states with one leading axis of turns, not the batch shape {states.turn.shape}"
        )
    states, duration = jax.device_get(states), round(1000 / FPS("fps", fps))
    scores = np.cumsum(states.last_reward, axis=0) if Boolean()("caption", caption) else None

    def pictures(turns: Any) -> Iterator[Image.Image]:
        for turn in turns:
            state, score = jax.tree.map(lambda leaf: leaf[turn], (states, scores))  # noqa: B023
            yield picture(env, state, viewer=viewer, scores=score, tile=tile)

    count, (first,) = len(states.turn), pictures([0])
    if count * first.width * first.height > MAX_PIXELS:
        raise ValueError(
            f"{count:,} frames of {first.width} x {first.height} are too many; lower tile or max_turns"
        )
    palette = _palette(list(pictures(np.linspace(0, count - 1, min(count, PALETTE_FRAMES), dtype=int))))
    first, *rest = (
        each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures(range(count))
    )
    gif = io.BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=duration, loop=0, optimize=False)
    return Film(gif.getvalue())


def _palette(samples: list[Image.Image]) -> Image.Image:
    """One for the whole film, so that colours do not flicker. An octree leaves room for those not sampled."""
    return Image.fromarray(np.vstack(list(map(np.asarray, samples)))).quantize(256, Image.Quantize.FASTOCTREE)
