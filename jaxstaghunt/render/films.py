"""Frames as images that a notebook shows inline, and as GIFs."""

import base64
import dataclasses
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from jaxstaghunt._core import memory, progress
from jaxstaghunt._core.files import write_atomically
from jaxstaghunt._core.options import Boolean, Real
from jaxstaghunt.env import Env, blank_state
from jaxstaghunt.game.state import State
from jaxstaghunt.render.frames import frame

FPS = Real(0.1, 50)
MAX_PIXELS = 2 * 10**9  # Of all frames together: the GIF writer holds them, a byte each.
PALETTE_FRAMES = 12


@dataclasses.dataclass(frozen=True)
class Film:
    """An animated GIF, which a notebook plays if it is the last value of a cell.

    Attributes:
        gif: The bytes of the GIF file.
    """

    gif: bytes = dataclasses.field(repr=False)

    def save(self, path: str | os.PathLike) -> None:
        """Write the GIF to a file, replacing any that is there.

        Args:
            path: The file's path.
        """
        write_atomically(Path(path), self.gif)

    def _repr_html_(self) -> str:
        return f'<img src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}" alt="an episode">'


def picture(env: Env, state: State, **options: Any) -> Image.Image:
    """Draw one state as an image that can be saved, and that a notebook shows.

    Args:
        env: The environment.
        state: One state of the game.
        **options: Keywords of `render.frame`.

    Returns:
        A Pillow image.
    """
    if state.turn.ndim:
        raise ValueError("picture takes one state; use frame or film for several")
    return Image.fromarray(memory.fetched(frame(env, state, **options)))


def film(
    env: Env,
    states: State,
    *,
    viewer: int | None = None,
    fog: bool = False,
    caption: bool = True,
    tile: int | None = None,
    fps: float = 6,
) -> Film:
    """Animate an episode.

    Args:
        env: The environment.
        states: States with a leading axis of turns, such as `policies.rollout(env, policy).states`.
        viewer: The id of an agent. What it cannot see is dimmed.
        fog: Leave out all that the `viewer` cannot know.
        caption: Show the turn and each agent's return so far below the grid.
        tile: The side of a cell in pixels. By default it is 32, or less on a large grid.
        fps: Turns shown in a second.

    Returns:
        A `render.Film`.
    """
    if states.turn.ndim != 1 or not len(states.turn):
        raise ValueError(
            f"film takes states with one leading axis of turns, not the batch shape {states.turn.shape}"
        )
    refuse_too_long(env, len(states.turn) - 1, caption=caption, tile=tile)
    states, duration = memory.fetched(states), round(1000 / FPS("fps", fps))
    scores = (
        np.cumsum(np.asarray(states.last_reward, float), axis=0) if Boolean()("caption", caption) else None
    )

    def picture_of(turn: int) -> Image.Image:
        state, score = jax.tree.map(lambda leaf: leaf[turn], (states, scores))
        return picture(env, state, viewer=viewer, fog=fog, scores=score, tile=tile)

    return Film(as_gif(picture_of, len(states.turn), duration))


def refuse_too_long(env: Env, turns: int, *, caption: bool = True, tile: int | None = None) -> None:
    """Refuse a film that would not fit in memory. Only shapes count, so this can come before the play."""

    def blank_frame() -> jax.Array:
        state = blank_state(env)
        return frame(env, state, scores=state.last_reward if caption else None, tile=tile)

    height, width, _ = jax.eval_shape(blank_frame).shape
    if (turns + 1) * width * height > min(MAX_PIXELS, memory.of_host() // 3):
        raise ValueError(f"{turns + 1:,} frames of {width} x {height} are too many; lower tile or max_turns")


def as_gif(picture_of: Callable[[int], Image.Image], count: int, milliseconds: int) -> bytes:
    """Encode the frames with one palette for the whole film, so that colours do not flicker."""
    gif = io.BytesIO()
    with progress.stage("drawing the film"):
        samples = [np.asarray(picture_of(turn)) for turn in range(0, count, -(-count // PALETTE_FRAMES))]
        palette = Image.fromarray(np.vstack(samples)).quantize(256, Image.Quantize.FASTOCTREE)
        turns = progress.counted("", range(count))
        frames = (picture_of(turn).quantize(palette=palette, dither=Image.Dither.NONE) for turn in turns)
        options = {"duration": milliseconds, "loop": 0, "optimize": False}
        next(frames).save(gif, "GIF", save_all=True, append_images=frames, **options)
    return gif.getvalue()
