"""A state as an RGB array. Tiles and letters are gathered on the device, so a frame is jittable."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt._core.options import Boolean, Integer, OrNone
from jaxstaghunt._core.tracing import jit
from jaxstaghunt.env import Env, check_state
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain
from jaxstaghunt.observations import windows
from jaxstaghunt.render import sprites
from jaxstaghunt.render.text import agent_labels, badges, checked_agent, hidden_identity

TILE = Integer(4, 128)
MAX_SIDE = 8192  # In pixels.
FIRST_AGENT = 5  # Its index in `sprites.figures`.
ENTRY_WIDTH = 13  # Characters of a caption, for the turn or one agent.
FULL, SPENT, NEW_ROUND = np.array([[120, 255, 120], [29, 34, 40], [255, 196, 0]], np.uint8)

Tiles = UInt8[Array, "cells tile tile 3"]
Codes = Int[Array, "characters"]


def frame(
    env: Env,
    state: State,
    *,
    viewer: int | None = None,
    fog: bool = False,
    scores: ArrayLike | Sequence[float] | None = None,
    tile: int | None = None,
) -> UInt8[Array, "*batch rows cols 3"]:
    """Draw a state as an RGB array. It works under `jit` and `vmap`.

    Args:
        env: The environment.
        state: One state, or a batch of them.
        viewer: The id of an agent. What it cannot see is dimmed.
        fog: Leave out all that the `viewer` cannot know.
        scores: A number for each agent, to show in a caption with the turn.
        tile: The side of a cell in pixels. By default it is 32, or less on a large grid.

    Returns:
        Bytes `[..., rows, columns, 3]`, with the leading axes of the batch.
    """
    longest = max(env.game.height, env.game.width)
    tile = OrNone(TILE)("tile", tile) or int(np.clip(1024 // longest, TILE.low, 32))
    if tile * longest > MAX_SIDE:
        raise ValueError(f"tile must be at most {MAX_SIDE // longest} on this grid, not {tile}")
    scores = None if scores is None else jnp.asarray(scores, jnp.float32)
    if scores is not None and scores.shape != state.health.shape:
        raise ValueError(f"scores must have shape {state.health.shape}, not {scores.shape}")
    viewer = None if viewer is None else checked_agent(env, "viewer", viewer)
    if (fog := Boolean()("fog", fog)) and viewer is None:
        raise ValueError("fog needs a viewer")
    return _frames(env, check_state(env.game, state, state.turn.shape), viewer, scores, tile, fog)


@partial(jit, static_argnames=("tile", "fog"))
def _frames(
    env: Env, state: State, viewer: Array | None, scores: Array | None, tile: int, fog: bool
) -> Array:
    if state.turn.ndim:
        return jax.vmap(lambda state, scores: _frames(env, state, viewer, scores, tile, fog))(state, scores)
    game = env.game
    is_known = jnp.arange(game.num_agents) == viewer if fog else np.ones(game.num_agents, bool)
    tiles = _cell_tiles(game, state, tile)
    if fog and (hidden := hidden_identity(env)):
        is_viewer = (jnp.arange(game.outside) == state.cell[viewer]).reshape(-1, 1, 1, 1)
        tiles = jnp.where(is_viewer, tiles, _cell_tiles(game, state, tile, hidden))
    tiles = _with_health_bars(tiles, _health_fractions(game, state, is_known)[: game.outside])
    for corner, codes in enumerate(badges(env, state).values()):
        marks = windows.with_agents(state, jnp.zeros(game.outside, jnp.int32), jnp.where(is_known, codes, 0))
        tiles = _alpha_blend(jnp.asarray(sprites.badges(tile, corner))[marks], tiles)
    if viewer is not None:
        is_seen = env.encoder.field_of_view(game, state)[viewer]
        tiles = jnp.where(is_seen.reshape(-1, 1, 1, 1), tiles, 0 if fog else tiles // 2)
    image = tiles.reshape(game.height, game.width, tile, tile, 3).swapaxes(1, 2)
    image = image.reshape(game.height * tile, game.width * tile, 3)
    if state.current_round is not None:  # A rim marks the start of a round.
        is_rim, width = np.ones((*image.shape[:2], 1), bool), tile // 4
        is_rim[width:-width, width:-width] = False
        image = jnp.where(is_rim & (state.turn == state.round_start), NEW_ROUND, image)
    if scores is None:
        return image
    listed = state.replace(spawned=state.spawned & is_known)
    return _with_caption(game, listed, scores, image, max(5 * tile // 8, 12))


def _cell_tiles(game: Game, state: State, tile: int, hidden: tuple[str, ...] = ()) -> Tiles:
    """Draw each cell: its ground, any figure on it, and the ice round a frozen agent."""
    kinds, terrain = tuple(game.agent_config.kind_ids.tolist()), Terrain(state)
    beams = terrain.in_attack_beam + 2 * terrain.in_punish_beam
    ground = jnp.where(beams > 0, 2 + beams, windows.paint(state, {"wall": 1, "sand": 2}, 0))
    prey = windows.paint(state, {"stag": 1, "hare": 2}, 0) + 2 * (terrain.damage > 0)
    figure = windows.with_agents(state, prey, FIRST_AGENT + 4 * np.arange(game.num_agents) + state.facing)
    below = jnp.asarray(sprites.grounds(tile))[ground[: game.outside], ..., :3]
    above = jnp.asarray(sprites.figures(tile, agent_labels(game), kinds, hidden))[figure[: game.outside]]
    tiles = _alpha_blend(above, below)
    if not game.freezes:
        return tiles
    cover = windows.with_agents(state, jnp.zeros_like(prey), state.frozen > 0)
    return _alpha_blend(jnp.asarray(sprites.covers(tile))[cover[: game.outside]], tiles)


def _alpha_blend(above: UInt8[Array, "cells tile tile 4"], below: Tiles) -> Tiles:
    opacity = above[..., 3:].astype(jnp.uint16)
    return ((above[..., :3] * opacity + below * (255 - opacity)) // 255).astype(jnp.uint8)


def _health_fractions(game: Game, state: State, is_known: Bool[ArrayLike, "N"]) -> Float[Array, "cells"]:
    """The share of health that known agents and wounded resources have left. It is below 0 elsewhere."""
    left, lost = windows.resource_health(game, state), Terrain(state).damage
    of_prey = jnp.where(lost > 0, left / jnp.maximum(left + lost, 1), -1)
    return windows.with_agents(state, of_prey, jnp.where(is_known, state.health / game.agent_health, -1))


def _with_health_bars(tiles: Tiles, health: Float[Array, "cells"]) -> Tiles:
    tile = tiles.shape[1]
    row, col = np.indices((tile, tile, 1))[:2]
    edge, top = tile // 24, tile - max(tile // 8, 1) - tile // 24
    along = (col - tile // 8 + 0.5) / (tile - 2 * (tile // 8))
    is_bar = (row >= top) & (col >= tile // 8 - edge) & (col < tile - tile // 8 + edge)
    health = health.reshape(-1, 1, 1, 1)
    is_full = (row >= top + edge) & (row < tile - edge) & (along > 0) & (along < jnp.minimum(health, 1))
    return jnp.where(is_bar & (health >= 0), jnp.where(is_full, FULL, SPENT), tiles)


def _with_caption(
    game: Game, state: State, scores: Float[Array, "N"], image: UInt8[Array, "rows cols 3"], height: int
) -> UInt8[Array, "more_rows more_cols 3"]:
    """Add a caption with the turn, any round, and each spawned agent's score, in enough lines."""
    glyphs = sprites.glyphs(height)
    agents = jnp.stack(
        [_caption_entry(label, score) for label, score in zip(agent_labels(game), scores, strict=True)]
    )
    agents = jnp.where(state.spawned[:, None], agents, ord(" "))
    agents = agents[jnp.argsort(~state.spawned)[: state.capacity]]
    rounds = [] if state.current_round is None else [_caption_entry("round", state.round + 1)]
    entries = jnp.vstack([_caption_entry("turn", state.turn), *rounds, agents])
    per_line = max(image.shape[1] // (ENTRY_WIDTH * glyphs.shape[2]), 1)
    lines = jnp.pad(entries, ((0, -len(entries) % per_line), (0, 0))).reshape(-1, per_line * ENTRY_WIDTH)
    caption = jnp.asarray(glyphs)[lines].swapaxes(1, 2).reshape(len(lines) * height, -1, 3)
    canvas = (len(image) + len(caption), max(image.shape[1], caption.shape[1]), 3)
    whole = jnp.broadcast_to(glyphs[0, 0, 0], canvas).at[: len(image), : image.shape[1]].set(image)
    return whole.at[len(image) :, : caption.shape[1]].set(caption)


def _caption_entry(label: str, number: Array) -> Codes:
    """Spell a label and a rounded number in ASCII codes. A number that does not fit shows as hashes."""
    start, width = [ord(character) for character in f" {label}: "], ENTRY_WIDTH - len(label) - 3
    size = jnp.round(jnp.abs(number))
    powers = 10 ** np.arange(width)
    digits = 1 + jnp.sum(size >= powers[1:])
    # Each character shows the digit at this place, counted from the right.
    place = digits + (jnp.round(number) < 0) - 1 - np.arange(width)
    codes = ord("0") + size.astype(jnp.int32) // jnp.asarray(powers)[place.clip(0, width - 1)] % 10
    codes = jnp.select([place < 0, place == digits], [ord(" "), ord("-")], codes)
    return jnp.concatenate([jnp.array(start), jnp.where(size < powers[-1], codes, ord("#"))])
