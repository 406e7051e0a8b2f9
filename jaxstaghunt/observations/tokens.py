"""The `tokens` encoder: a list of `[location, feature, value]` bytes for what is in view."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.game.tuning import materialised, running_totals
from jaxstaghunt.observations import sights, token_inputs, windows
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.sights import Sight
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.observations.token_codes import (
    AGENT_FEATURES,
    GLOBAL_FEATURES,
    ORIENTATIONS,
    PADDING,
    THINGS,
    Feature,
    pack_rewards,
)
from jaxstaghunt.options import Boolean, Integer, ListOf, option, text

# A token is a word with its three bytes. The fourth holds a resource's health, whose token comes next.
PADDING_WORD = PADDING * 0x010101
THINGS_SHOWN = "wall", "stag", "hare", "punish_beam", "attack_beam"  # The first that applies.
OF_AGENTS = (*AGENT_FEATURES, Feature.HEALTH)


@dataclasses.dataclass(frozen=True)
class Tokens(Encoder):
    """A uint8 array `(num_tokens, 3)`: five global tokens, then the cells from the centre outwards."""

    shows_turn = True

    vision_radius: int = option(5, Integer(0, 7), "cells seen on each side")
    num_tokens: int = option(200, Integer(1, 4096), "length of the list; tokens past it are dropped")
    show_health: bool = option(True, Boolean(), "end each agent and resource with its health")
    resource_names: tuple[str, ...] = option(
        ("stag", "hare"), ListOf(text), "what each bit of the packed rewards stands for"
    )

    def observe(self, game: Game, state: State) -> UInt8[Array, "N T 3"]:
        words = self._listed(game, state)
        before, health = words[:, :-1] & 255, words[:, :-1] >> 24 & 255
        words = jnp.where(health > 0, _word(before, Feature.HEALTH, health), words[:, 1:])
        words = materialised(windows.blanked(state, words, PADDING_WORD), state.turn)
        return (words[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)

    def spec(self, game: Game) -> Spec:
        return Spec((self.num_tokens, 3), np.uint8, 0, 255)

    def num_dropped(self, game: Game, state: State) -> Int[Array, "N"]:
        """How many of each agent's tokens do not fit in `num_tokens`."""
        count = len(GLOBAL_FEATURES) + jnp.sum(self._in_view(game, state) & 255, axis=1)
        return windows.blanked(state, jnp.maximum(count - self.num_tokens, 0))

    def num_sufficient(self, game: Game) -> int:
        """A `num_tokens` with which no state of this game drops a token."""
        side = 2 * self.vision_radius + 1
        area = min(side, game.height) * min(side, game.width)
        agents = min(game.num_agents, area)
        return len(GLOBAL_FEATURES) + area * (1 + self.show_health) + agents * len(AGENT_FEATURES)

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        return windows.within(game, state, self.vision_radius)

    def perceive(self, game: Game, state: State, turn_view: bool) -> Sight:
        return token_inputs.sight(game, self.observe(game, state), self.vision_radius, turn_view)

    def features(self, game: Game, percept: Sight) -> Float[Array, "*batch F"]:
        return token_inputs.features(game, percept)

    def planes(self, game: Game, percept: Sight) -> Float[Array, "*batch C V V"]:
        return sights.planes(game, percept, THINGS.values())

    def _in_view(self, game: Game, state: State) -> Int[Array, "N V*V"]:
        """From the centre outwards, each cell's first token, with its number of tokens in place of the location."""
        looks = {name: _word(1, Feature.TYPE, THINGS[name]) for name in THINGS_SHOWN}
        health = windows.resource_health(game, state) * self.show_health
        scene = windows.paint(state, looks, 0) + (health > 0) + (health << 24)
        scene = jnp.where(np.arange(len(scene)) < game.outside, scene, 0)
        counts = 1 + self._agent_values(game, state)[1].sum(axis=1)
        scene = windows.with_agents(state, scene, _word(counts, Feature.TYPE, THINGS["agent"]))
        return windows.cut_out(game, state, scene, _outwards(self.vision_radius))

    def _listed(self, game: Game, state: State) -> Int[Array, "N 1+T"]:
        """A word of padding, and then each agent's tokens but those of resources' health.

        A running total of the cells' tokens gives their places, so nothing is sorted.
        """
        radius, cells = self.vision_radius, self._in_view(game, state)
        ahead, right = _outwards(radius)
        locations, counts = jnp.asarray((radius - ahead) << 4 | radius + right), cells & 255
        places = 1 + len(GLOBAL_FEATURES) + running_totals(counts.astype(jnp.int16)) - counts

        (spots, in_view), (values, is_listed) = self._spots_of_agents(state), self._agent_values(game, state)
        agent_words = _word(locations[spots][..., None], np.array(OF_AGENTS), values)
        agent_places = jnp.take_along_axis(places, spots, 1, mode="clip")[..., None] + jnp.sum(is_listed[:, None] & np.tri(len(OF_AGENTS), dtype=bool), axis=2)

        opening = _word(locations[0], np.array(GLOBAL_FEATURES), self._global_values(game, state))
        size = 1 + max(self.num_tokens, len(GLOBAL_FEATURES)) + 1
        listed = lax.dynamic_update_slice(jnp.full((game.num_agents, size), PADDING_WORD, jnp.int32), opening, (0, 1))
        listed = _written(listed, cells & ~255 | locations, places, counts > 0)
        return _written(listed, agent_words, agent_places, in_view[..., None] & is_listed)[:, : 1 + self.num_tokens]

    def _agent_values(self, game: Game, state: State) -> tuple[Int[Array, "N 7"], Bool[Array, "N 7"]]:
        """Each agent's value of `OF_AGENTS`, and whether that gets a token."""
        zero, orientation = jnp.zeros_like(state.facing), jnp.asarray(ORIENTATIONS)[state.facing]
        values = [game.agent_config.kind_ids, zero, orientation, zero, state.stags, state.hares, state.health * self.show_health]
        values = jnp.stack(values, axis=1)
        return jnp.minimum(values, 255), (values > 0) | ~np.isin(OF_AGENTS, (Feature.STAGS, Feature.HARES, Feature.HEALTH))

    def _spots_of_agents(self, state: State) -> tuple[Int[Array, "N N"], Bool[Array, "N N"]]:
        """Where each agent comes in each viewer's outward order of spots, and whether it is in view."""
        radius, side = self.vision_radius, 2 * self.vision_radius + 1
        offsets = state.position - state.position[:, None]
        in_view = state.active & jnp.all(jnp.abs(offsets) <= radius, axis=-1)
        row, col = jnp.unstack(jnp.clip(offsets + radius, 0, side - 1), axis=-1)
        return jnp.asarray(np.argsort(windows.outwards(radius)), jnp.int32)[row * side + col], in_view

    def _global_values(self, game: Game, state: State) -> Int[Array, "N 5"]:
        names = self.resource_names[:8]
        is_species = np.array([[name.startswith(each) for name in names] for each in ("stag", "hare")], bool)
        worth = jnp.sum(game.values[..., None] * is_species, axis=1)
        values = _progress(state.turn, game.max_turns), state.last_action, 0, _last_reward(game, state)
        return jnp.stack(jnp.broadcast_arrays(*values, pack_rewards(worth)), axis=1, dtype=jnp.int32)


def _outwards(radius: int) -> windows.Offsets:
    ahead, right = np.array(windows.centred(radius))[:, windows.outwards(radius)]
    return ahead, right


def _written(listed: Int[Array, "N size"], words: Array, places: Array, exist: Array) -> Int[Array, "N size"]:
    """What has no place goes in the last one. Dropping it would cost a CPU a branch that it cannot predict."""
    count, size = listed.shape
    places = jnp.where(exist, jnp.minimum(places, size - 1), size - 1).reshape(count, -1) + size * np.arange(count)[:, None]
    words, places = (materialised(each.astype(jnp.int32), listed[0, 1]).reshape(count, -1) for each in (words, places))
    flat = listed.ravel().at[places].set(words, mode="promise_in_bounds", wrap_negative_indices=False)
    return flat.reshape(count, size)


def _word(location: Any, feature: Any, value: Any) -> Any:
    return location | feature << 8 | value << 16


def _progress(turn: Int[Array, ""], max_turns: Int[Array, ""]) -> Int[Array, ""]:
    """255 * turn / max_turns with halves rounded up: the count of halves passed, which cannot overflow."""
    halves, (whole, rest) = np.arange(1, 510, 2, dtype=np.int32), jnp.divmod(max_turns, 510)
    return jnp.sum(turn >= halves * whole + (halves * rest + 509) // 510)


def _last_reward(game: Game, state: State) -> Int[Array, "N"]:
    best = game.values.max(axis=1)
    # A share such as a sixth is a true half of 255 that float32 may miss by a hair.
    rounded = jnp.floor(255 * state.last_reward / best + 0.5001)
    return jnp.where(best > 0, jnp.clip(rounded, 0, 255), 0).astype(jnp.int32)
