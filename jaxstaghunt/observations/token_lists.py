"""Put the tokens of what is in view in a list, from the centre outwards, without sorting.

A token is a word with its three bytes. A running total of the cells' tokens gives their places. Scatters
are most of the cost, so a resource's health rides in the fourth byte of its type, and steps out last.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, UInt8

from jaxstaghunt._core.tuning import materialised, running_totals
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import windows
from jaxstaghunt.observations.token_codes import (
    AGENT_FEATURES,
    GLOBAL_FEATURES,
    ORIENTATIONS,
    PADDING,
    THINGS,
    Feature,
)

PADDING_WORD = PADDING * 0x010101
SHOWN = "wall", "stag", "hare", "punish_beam", "attack_beam"  # A cell shows the first that applies.
AFTER_AN_AGENT = (*AGENT_FEATURES, Feature.HEALTH)


def listed(
    game: Game, state: State, opening: Int[Array, "N 5"], radius: int, size: int, show_health: bool
) -> UInt8[Array, "N size 3"]:
    """Each agent's list. It starts with `opening`, the values of `GLOBAL_FEATURES`."""
    ahead, right = _outwards(radius)
    locations = jnp.asarray((radius - ahead) << 4 | radius + right)
    # A word before the list lets every token look back, and one after it takes what has no place.
    words = jnp.full((game.num_agents, 1 + max(size, len(GLOBAL_FEATURES)) + 1), PADDING_WORD, jnp.int32)
    opening = _word(locations[0], np.array(GLOBAL_FEATURES, np.int32), opening)
    words = lax.dynamic_update_slice(words, opening, (0, 1))

    cells = _cells_in_view(game, state, radius, show_health)
    counts = cells & 255
    places = 1 + len(GLOBAL_FEATURES) + running_totals(counts.astype(jnp.int16)) - counts
    words = _written(words, cells & ~255 | locations, places, counts > 0)

    spots, in_view = _spots_of_agents(state, radius)
    values, has_token = _of_agents(game, state, show_health)
    after_type = jnp.sum(has_token[:, None] & np.tri(len(AFTER_AN_AGENT), dtype=bool), axis=2)
    places = jnp.take_along_axis(places, spots, 1, mode="clip")[..., None] + after_type
    tokens = _word(locations[spots][..., None], np.array(AFTER_AN_AGENT), values)
    words = _written(words, tokens, places, in_view[..., None] & has_token)

    location, health = words[:, :size] & 255, words[:, :size] >> 24 & 255
    words = jnp.where(health > 0, _word(location, Feature.HEALTH, health), words[:, 1 : 1 + size])
    words = materialised(windows.blanked(state, words, PADDING_WORD), state.turn)
    return (words[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)


def length(game: Game, state: State, radius: int, show_health: bool) -> Int[Array, "N"]:
    """How many tokens each agent's list would have, with room for all."""
    return len(GLOBAL_FEATURES) + jnp.sum(_cells_in_view(game, state, radius, show_health) & 255, axis=1)


def _word(location: Any, feature: Any, value: Any) -> Any:
    return location | feature << 8 | value << 16


def _outwards(radius: int) -> windows.Offsets:
    ahead, right = np.array(windows.centred(radius))[:, windows.outwards(radius)]
    return ahead, right


def _cells_in_view(game: Game, state: State, radius: int, show_health: bool) -> Int[Array, "N V*V"]:
    """The type token of each, with the cell's number of tokens in place of the location."""
    looks = {name: _word(1, Feature.TYPE, THINGS[name]) for name in SHOWN}
    health = windows.resource_health(game, state) * show_health
    scene = windows.paint(state, looks, 0) + (health > 0) + (health << 24)
    scene = jnp.where(np.arange(len(scene)) < game.outside, scene, 0)
    counts = 1 + _of_agents(game, state, show_health)[1].sum(axis=1)
    scene = windows.with_agents(state, scene, _word(counts, Feature.TYPE, THINGS["agent"]))
    return windows.cut_out(game, state, scene, _outwards(radius))


def _of_agents(game: Game, state: State, show_health: bool) -> tuple[Int[Array, "N 7"], Bool[Array, "N 7"]]:
    """Each agent's values of `AFTER_AN_AGENT`, and whether each gets a token."""
    zero, orientation = jnp.zeros_like(state.facing), jnp.asarray(ORIENTATIONS)[state.facing]
    amounts = state.stags, state.hares, state.health * show_health
    frozen = jnp.minimum(state.frozen, 1) if game.freezes else zero
    values = jnp.stack([game.agent_config.kind_ids, frozen, orientation, zero, *amounts], axis=1)
    # Only a frozen agent is on the grid with 0 health, and that is shown.
    not_if_zero = [Feature.STAGS, Feature.HARES, *([] if game.freezes and show_health else [Feature.HEALTH])]
    return jnp.minimum(values, 255), (values > 0) | ~np.isin(AFTER_AN_AGENT, not_if_zero)


def _spots_of_agents(state: State, radius: int) -> tuple[Int[Array, "N N"], Bool[Array, "N N"]]:
    """Where each agent comes in each viewer's outward order of spots, and whether it is in view."""
    side, offsets = 2 * radius + 1, state.position - state.position[:, None]
    in_view = state.active & jnp.all(jnp.abs(offsets) <= radius, axis=-1)
    row, col = jnp.unstack(jnp.clip(offsets + radius, 0, side - 1), axis=-1)
    return jnp.asarray(np.argsort(windows.outwards(radius)), jnp.int32)[row * side + col], in_view


def _written(words: Int[Array, "N size"], tokens: Array, places: Array, exist: Array) -> Int[Array, "N size"]:
    """What has no place goes in the last. To drop it, a CPU would take a branch that it cannot predict."""
    count, size = words.shape
    places = jnp.where(exist, jnp.minimum(places, size - 1), size - 1).reshape(count, -1)
    places += size * np.arange(count)[:, None]
    tokens, places = (materialised(each.astype(jnp.int32), words[0, 1]) for each in (tokens, places))
    spots = words.ravel().at[places.reshape(tokens.shape)]
    return spots.set(tokens, mode="promise_in_bounds", wrap_negative_indices=False).reshape(count, size)
