"""The `tokens` encoder: a list of `[location, feature, value]` bytes for what is in view."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt._core.modes import with_usual_promotion
from jaxstaghunt._core.options import Boolean, Integer, ListOf, option, text
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import sights, token_inputs, token_lists, windows
from jaxstaghunt.observations.encoder import Encoder
from jaxstaghunt.observations.shortcuts import shortcut
from jaxstaghunt.observations.sights import Sight
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.observations.token_codes import (
    AGENT_FEATURES,
    GLOBAL_FEATURES,
    THINGS,
    pack_rewards,
)


@with_usual_promotion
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
        opening = self._global_values(game, state)
        return token_lists.listed(game, state, opening, self.vision_radius, self.num_tokens, self.show_health)

    def spec(self, game: Game) -> Spec:
        return Spec((self.num_tokens, 3), np.uint8, 0, 255)

    def num_dropped(self, game: Game, state: State) -> Int[Array, "N"]:
        """How many of each agent's tokens do not fit in `num_tokens`."""
        count = token_lists.length(game, state, self.vision_radius, self.show_health)
        return windows.blanked(state, jnp.maximum(count - self.num_tokens, 0))

    def num_sufficient(self, game: Game) -> int:
        """A `num_tokens` with which no state of this game drops a token."""
        side = 2 * self.vision_radius + 1
        area = min(side, game.height) * min(side, game.width)
        agents = min(game.num_agents, area)
        return len(GLOBAL_FEATURES) + area * (1 + self.show_health) + agents * len(AGENT_FEATURES)

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        return windows.within(game, state, self.vision_radius)

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Sight:
        return token_inputs.sight(game, self.observe(game, state), self.vision_radius, turn_view)

    @shortcut
    def features(self, game: Game, percept: Sight) -> Float[Array, "*batch F"]:
        return token_inputs.features(game, percept)

    @shortcut
    def planes(self, game: Game, percept: Sight) -> Float[Array, "*batch C V V"]:
        return sights.planes(game, percept, THINGS.values())

    def _global_values(self, game: Game, state: State) -> Int[Array, "N 5"]:
        names = self.resource_names[:8]
        is_species = np.array([[name.startswith(each) for name in names] for each in ("stag", "hare")], bool)
        worth = jnp.sum(game.values[..., None] * is_species, axis=1)
        values = _progress(state.turn, game.max_turns), state.last_action, 0, _last_reward(game, state)
        return jnp.stack(jnp.broadcast_arrays(*values, pack_rewards(worth)), axis=1, dtype=jnp.int32)


def _progress(turn: Int[Array, ""], max_turns: Int[Array, ""]) -> Int[Array, ""]:
    """255 * turn / max_turns with halves rounded up: the count of halves passed, which cannot overflow."""
    halves, (whole, rest) = np.arange(1, 510, 2, dtype=np.int32), jnp.divmod(max_turns, 510)
    return jnp.sum(turn >= halves * whole + (halves * rest + 509) // 510)


def _last_reward(game: Game, state: State) -> Int[Array, "N"]:
    best = game.values.max(axis=1)
    # A share such as a sixth is a true half of 255 that float32 may miss by a hair.
    rounded = jnp.floor(255 * state.last_reward / best + 0.5001)
    return jnp.where(best > 0, jnp.clip(rounded, 0, 255), 0).astype(jnp.int32)
