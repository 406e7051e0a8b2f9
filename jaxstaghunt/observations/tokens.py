"""The `tokens` encoder: a list of `[location, feature, value]` bytes for what is in view."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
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

NOTHING = -1


class Candidates(NamedTuple):
    """Tokens that might be in each viewer's list. The three broadcast, under a leading viewer axis."""

    words: Any  # A token's three bytes in one word.
    places: Any  # Where in the list it goes.
    exist: Any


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
        listed = jnp.full((game.num_agents, self.num_tokens), _word(PADDING, PADDING, PADDING), jnp.int32)
        for candidates in self._candidates(game, state)[0]:
            listed = jax.vmap(_write)(listed, *jnp.broadcast_arrays(*candidates))
        tokens = (listed[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)
        return windows.blanked(state, tokens, PADDING)

    def spec(self, game: Game) -> Spec:
        return Spec((self.num_tokens, 3), np.uint8, 0, 255)

    def num_dropped(self, game: Game, state: State) -> Int[Array, "N"]:
        """How many of each agent's tokens do not fit in `num_tokens`."""
        return windows.blanked(state, jnp.maximum(self._candidates(game, state)[1] - self.num_tokens, 0))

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

    def _candidates(self, game: Game, state: State) -> tuple[list[Candidates], Int[Array, "N"]]:
        """Every token that might exist, and how many do for each viewer.

        A running total of each spot's tokens gives their places, so nothing is sorted.
        """
        radius, order = self.vision_radius, windows.outwards(self.vision_radius)
        ahead, right = (offsets[order] for offsets in windows.centred(radius))
        locations = jnp.asarray((radius - ahead) << 4 | radius + right)
        values, is_listed = _agent_values(game, state)
        scene = _scene(game, state, is_listed.sum(axis=1))[windows.window_cells(game, state, (ahead, right))]
        thing, health, between, exists = scene & 255, scene >> 8 & 255, scene >> 16, scene != NOTHING
        has_health = exists & (health > 0) & self.show_health
        counts = jnp.where(exists, 1 + between + has_health, 0)
        ends = len(GLOBAL_FEATURES) + jnp.cumsum(counts, axis=1)

        spots, in_view = self._spots_of_agents(state)
        agent_words = _word(locations[spots][..., None], np.array(AGENT_FEATURES), values)
        agent_places = jnp.take_along_axis(ends - counts, spots, 1)[..., None] + jnp.cumsum(is_listed, axis=1)
        global_words = _word(locations[0], np.array(GLOBAL_FEATURES), self._global_values(game, state))
        return [
            Candidates(global_words, np.arange(len(GLOBAL_FEATURES)), True),
            Candidates(_word(locations, Feature.TYPE, thing), ends - counts, exists),
            Candidates(agent_words, agent_places, in_view[..., None] & is_listed),
            Candidates(_word(locations, Feature.HEALTH, health), ends - 1, has_health),
        ], ends[:, -1]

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


def _write(listed: Array, words: Array, places: Array, exist: Array) -> Array:
    return listed.at[jnp.where(exist, places, len(listed))].set(words.astype(jnp.int32), mode="drop")


def _word(location: Any, feature: Any, value: Any) -> Any:
    return location | feature << 8 | value << 16


def _scene(game: Game, state: State, num_listed: Int[Array, "N"]) -> Int[Array, "cells"]:
    """For each cell, a byte each: its type, its health, and how many tokens come between the two."""
    looks = {name: THINGS[name] for name in ("wall", "stag", "hare", "punish_beam", "attack_beam")}
    scene = windows.paint(state, looks, NOTHING) | windows.resource_health(game, state) << 8
    scene = jnp.where(np.arange(len(scene)) < game.outside, scene, NOTHING)
    return windows.with_agents(state, scene, _word(THINGS["agent"], state.health, num_listed))


def _agent_values(game: Game, state: State) -> tuple[Int[Array, "N 6"], Bool[Array, "N 6"]]:
    """Each agent's value of `AGENT_FEATURES`, and whether that gets a token."""
    zero, orientation = jnp.zeros_like(state.facing), jnp.asarray(ORIENTATIONS)[state.facing]
    values = jnp.stack(
        [game.agent_config.kind_ids, zero, orientation, zero, state.stags, state.hares], axis=1
    )
    is_inventory = np.isin(AGENT_FEATURES, (Feature.STAGS, Feature.HARES))
    return jnp.minimum(values, 255), (values > 0) | ~is_inventory


def _progress(turn: Int[Array, ""], max_turns: Int[Array, ""]) -> Int[Array, ""]:
    """255 * turn / max_turns with halves rounded up: the count of halves passed, which cannot overflow."""
    halves, (whole, rest) = np.arange(1, 510, 2, dtype=np.int32), jnp.divmod(max_turns, 510)
    return jnp.sum(turn >= halves * whole + (halves * rest + 509) // 510)


def _last_reward(game: Game, state: State) -> Int[Array, "N"]:
    best = game.values.max(axis=1)
    # A share such as a sixth is a true half of 255 that float32 may miss by a hair.
    rounded = jnp.floor(255 * state.last_reward / best + 0.5001)
    return jnp.where(best > 0, jnp.clip(rounded, 0, 255), 0).astype(jnp.int32)
