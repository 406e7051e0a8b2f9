"""The `tokens` encoder: a list of `[location, feature, value]` bytes for what is in view.

The list runs from the centre outwards, and is built without sorting: a running total of the cells' tokens
gives their places. For a network it is scattered back onto the window, where the padding falls away.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, UInt8

from jaxstaghunt._core.options import Boolean, Integer, ListOf, option, text
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt._core.tuning import materialised, running_totals
from jaxstaghunt.game.constants import Action, IntLike
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import sights, windows
from jaxstaghunt.observations.encoder import Encoder, Spec, joined
from jaxstaghunt.observations.shortcuts import shortcut
from jaxstaghunt.observations.sights import Sight

PADDING = 255
PADDING_WORD = PADDING * 0x010101
THINGS = {"agent": 0, "wall": 1, "stag": 2, "hare": 3, "attack_beam": 4, "punish_beam": 5}
SHOWN = "wall", "stag", "hare", "punish_beam", "attack_beam"  # A cell shows the first that applies.
ORIENTATIONS = np.array([0, 3, 1, 2], np.int32)  # Of the facings north, east, south and west.
FACINGS = np.argsort(ORIENTATIONS).astype(np.int32)


class Feature:
    """The second byte of a token, which says what its value means."""

    TYPE, KIND, HEALTH, FROZEN, ORIENTATION, COLOR = range(6)
    PROGRESS, LAST_ACTION, LAST_ARGUMENT, LAST_REWARD, REWARDS = 8, 9, 10, 11, 13
    STAGS, HARES = 15, 16


GLOBAL_FEATURES = (
    Feature.PROGRESS,
    Feature.LAST_ACTION,
    Feature.LAST_ARGUMENT,
    Feature.LAST_REWARD,
    Feature.REWARDS,
)
AGENT_FEATURES = (
    Feature.KIND,
    Feature.FROZEN,
    Feature.ORIENTATION,
    Feature.COLOR,
    Feature.STAGS,
    Feature.HARES,
)
AFTER_AGENT_TYPE = (*AGENT_FEATURES, Feature.HEALTH)
AGENT_ROWS = {
    "kind": Feature.KIND,
    "health": Feature.HEALTH,
    "orientation": Feature.ORIENTATION,
    "stags": Feature.STAGS,
    "hares": Feature.HARES,
}


def pack_rewards(values: ArrayLike | list[float]) -> UInt8[Array, "*batch"]:
    """Pack up to 8 values into a byte, as the `tokens` encoder does with what each resource is worth.

    Args:
        values: Numbers whose last axis has a length of at most 8.

    Returns:
        Bytes without that axis, in which bit `7 - i` is set if value `i` is above 0.
    """
    array = jnp.asarray(values)
    if not array.ndim or array.shape[-1] > 8:
        raise ValueError(f"values must have a last axis of at most 8, not the shape {array.shape}")
    bits = np.uint8(128) >> np.arange(array.shape[-1], dtype=np.uint8)
    return jnp.sum(jnp.where(array > 0, np.broadcast_to(bits, array.shape), 0), axis=-1, dtype=jnp.uint8)


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class Tokens(Encoder):
    """A uint8 array `(num_tokens, 3)`: five global tokens, then the cells from the centre outwards."""

    shows_turn = True

    vision_radius: int = option(5, Integer(0, 7), "cells that an agent sees in each direction")
    num_tokens: int = option(
        200, Integer(1, 4096), "tokens in an observation; any that do not fit are dropped"
    )
    show_health: bool = option(
        True, Boolean(), "add a token with the health of each agent and resource in view"
    )
    resource_names: tuple[str, ...] = option(
        ("stag", "hare"), ListOf(text), "the resource that each bit of the packed rewards stands for"
    )

    def observe(self, game: Game, state: State) -> UInt8[Array, "N T 3"]:
        opening = self._global_values(game, state)
        return _token_lists(game, state, opening, self.vision_radius, self.num_tokens, self.show_health)

    def spec(self, game: Game) -> Spec:
        return Spec((self.num_tokens, 3), np.uint8, 0, 255)

    def num_dropped(self, game: Game, state: State) -> Int[Array, "N"]:
        """Count the tokens that the `tokens` encoder drops because they do not fit in `num_tokens`.

        Args:
            game: The game's parameters, as in `env.game`.
            state: One state of the game.

        Returns:
            Integers `[N]`.
        """
        count = _num_tokens(game, state, self.vision_radius, self.show_health)
        return windows.blanked(state, jnp.maximum(count - self.num_tokens, 0))

    def num_sufficient(self, game: Game) -> int:
        """Find a `num_tokens` with which the `tokens` encoder drops no token in any state.

        Args:
            game: The game's parameters, as in `env.game`.

        Returns:
            That number, which may be more than the least one.
        """
        side = 2 * self.vision_radius + 1
        area = min(side, game.height) * min(side, game.width)
        agents = min(game.num_agents, area)
        return len(GLOBAL_FEATURES) + area * (1 + self.show_health) + agents * len(AGENT_FEATURES)

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        return windows.within(game, state, self.vision_radius)

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Sight:
        return _decode_tokens(game, self.observe(game, state), self.vision_radius, turn_view)

    @shortcut
    def features(self, game: Game, percept: Sight) -> Float[Array, "*batch F"]:
        kinds = jax.nn.one_hot(percept.agents["kind"], len(game.agent_config.kind_names))
        return _sight_features(game, percept, kinds)

    def _features_of_nearest(self, game: Game, percept: Sight, count: int) -> Float[Array, "*batch F"]:
        sight = sights.nearest(percept, count)
        return _sight_features(game, sight, sights.of_own_kind(sight, sight.agents["kind"]))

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
    """Round 255 * turn / max_turns with halves up, by counting the halves passed, which cannot overflow."""
    halves, (whole, rest) = np.arange(1, 510, 2, dtype=np.int32), jnp.divmod(max_turns, 510)
    return jnp.sum(turn >= halves * whole + (halves * rest + 509) // 510)


def _last_reward(game: Game, state: State) -> Int[Array, "N"]:
    """Each agent's last reward as a byte, on which its own larger value is 255."""
    best = game.values.max(axis=1)
    # A share such as a sixth is a true half of 255 that float32 may miss by a hair.
    rounded = jnp.floor(255 * state.last_reward / best + 0.5001)
    return jnp.where(best > 0, jnp.clip(rounded, 0, 255), 0).astype(jnp.int32)


def _token_lists(
    game: Game, state: State, opening: Int[Array, "N 5"], radius: int, size: int, show_health: bool
) -> UInt8[Array, "N size 3"]:
    """Build each agent's list. It starts with `opening`, the values of `GLOBAL_FEATURES`.

    Until the end a token is one word with its three bytes. Scatters are most of the cost, so a resource's
    health rides in the fourth byte of its type's word.
    """
    ahead, right = _outwards(radius)
    locations = jnp.asarray((radius - ahead) << 4 | radius + right)
    # A word before the list lets every token look back, and one after it takes what does not fit.
    words = jnp.full((game.num_agents, 1 + max(size, len(GLOBAL_FEATURES)) + 1), PADDING_WORD, jnp.int32)
    opening = _word(locations[0], np.array(GLOBAL_FEATURES, np.int32), opening)
    words = lax.dynamic_update_slice(words, opening, (0, 1))

    cells = _cells_in_view(game, state, radius, show_health)
    counts = cells & 255
    places = 1 + len(GLOBAL_FEATURES) + running_totals(counts.astype(jnp.int16)) - counts
    words = _scatter_tokens(words, cells & ~255 | locations, places, counts > 0)

    spots, in_view = _spots_of_agents(state, radius)
    values, has_token = _agent_tokens(game, state, show_health)
    after_type = jnp.sum(has_token[:, None] & np.tri(len(AFTER_AGENT_TYPE), dtype=bool), axis=2)
    places = jnp.take_along_axis(places, spots, 1, mode="clip")[..., None] + after_type
    tokens = _word(locations[spots][..., None], np.array(AFTER_AGENT_TYPE), values)
    words = _scatter_tokens(words, tokens, places, in_view[..., None] & has_token)

    # A resource's health now steps out of its type's word, into the place after it.
    location, health = words[:, :size] & 255, words[:, :size] >> 24 & 255
    words = jnp.where(health > 0, _word(location, Feature.HEALTH, health), words[:, 1 : 1 + size])
    words = materialised(windows.blanked(state, words, PADDING_WORD), state.turn)
    return (words[..., None] >> np.array([0, 8, 16], np.int32)).astype(jnp.uint8)


def _num_tokens(game: Game, state: State, radius: int, show_health: bool) -> Int[Array, "N"]:
    """How many tokens each agent's list would have, with room for all."""
    return len(GLOBAL_FEATURES) + jnp.sum(_cells_in_view(game, state, radius, show_health) & 255, axis=1)


def _word(location: IntLike, feature: IntLike, value: IntLike) -> Any:
    return location | feature << 8 | value << 16


def _outwards(radius: int) -> windows.Offsets:
    ahead, right = np.array(windows.centred(radius))[:, windows.outwards(radius)]
    return ahead, right


def _cells_in_view(game: Game, state: State, radius: int, show_health: bool) -> Int[Array, "N V*V"]:
    """The type token of each cell in view, with the cell's number of tokens in place of the location."""
    codes = {name: _word(1, Feature.TYPE, THINGS[name]) for name in SHOWN}
    health = windows.resource_health(game, state) * show_health
    scene = windows.paint(state, codes, 0) + (health > 0) + (health << 24)
    scene = jnp.where(np.arange(len(scene)) < game.outside, scene, 0)
    counts = 1 + _agent_tokens(game, state, show_health)[1].sum(axis=1)
    scene = windows.with_agents(state, scene, _word(counts, Feature.TYPE, THINGS["agent"]))
    return windows.cut_out(game, state, scene, _outwards(radius))


def _agent_tokens(
    game: Game, state: State, show_health: bool
) -> tuple[Int[Array, "N 7"], Bool[Array, "N 7"]]:
    """Each agent's values of `AFTER_AGENT_TYPE`, and whether each gets a token."""
    zero, orientation = jnp.zeros_like(state.facing), jnp.asarray(ORIENTATIONS)[state.facing]
    amounts = state.stags, state.hares, state.health * show_health
    frozen = jnp.minimum(state.frozen, 1) if game.freezes else zero
    values = jnp.stack([game.agent_config.kind_ids, frozen, orientation, zero, *amounts], axis=1)
    # Only a frozen agent is on the grid with 0 health, and that is shown.
    not_if_zero = [Feature.STAGS, Feature.HARES, *([] if game.freezes and show_health else [Feature.HEALTH])]
    return jnp.minimum(values, 255), (values > 0) | ~np.isin(AFTER_AGENT_TYPE, not_if_zero)


def _spots_of_agents(state: State, radius: int) -> tuple[Int[Array, "N N"], Bool[Array, "N N"]]:
    """Where each agent comes in each viewer's outward order of spots, and whether it is in view."""
    side, offsets = 2 * radius + 1, state.position - state.position[:, None]
    in_view = state.active & jnp.all(jnp.abs(offsets) <= radius, axis=-1)
    row, col = jnp.unstack(jnp.clip(offsets + radius, 0, side - 1), axis=-1)
    return jnp.asarray(np.argsort(windows.outwards(radius)), jnp.int32)[row * side + col], in_view


def _scatter_tokens(
    words: Int[Array, "N size"], tokens: Array, places: Array, exist: Array
) -> Int[Array, "N size"]:
    """Write tokens at their places, and those that have none in the last.

    To drop those instead, a CPU would take a branch that it cannot predict.
    """
    count, size = words.shape
    places = jnp.where(exist, jnp.minimum(places, size - 1), size - 1).reshape(count, -1)
    places += size * np.arange(count)[:, None]
    tokens, places = (materialised(each.astype(jnp.int32), words[0, 1]) for each in (tokens, places))
    spots = words.ravel().at[places.reshape(tokens.shape)]
    return spots.set(tokens, mode="promise_in_bounds", wrap_negative_indices=False).reshape(count, size)


def _decode_tokens(game: Game, tokens: UInt8[Array, "N T 3"], radius: int, turn_view: bool) -> Sight:
    """Scatter each agent's tokens back onto its window, turned to its facing if asked."""
    location, feature, value = jnp.unstack(tokens.astype(jnp.int32), axis=-1)

    def own(wanted: int) -> Int[Array, "N"]:
        return jnp.sum(value, axis=1, where=(location == radius << 4 | radius) & (feature == wanted))

    facing = jnp.asarray(FACINGS)[own(Feature.ORIENTATION)]
    up = facing * turn_view
    table = jax.vmap(_feature_planes, (0, 0, 0, None))(
        _token_spots(location, radius, up), feature, value, radius
    )
    things = table[:, Feature.TYPE]
    is_agent = things == THINGS["agent"]
    rows = AGENT_ROWS | ({"frozen": Feature.FROZEN} if game.freezes else {})
    spots, agents = sights.find_agents(game, is_agent, {name: table[:, row] for name, row in rows.items()})
    turned = (jnp.asarray(FACINGS)[agents.pop("orientation") & 3] - up[:, None]) % 4
    status = [
        jax.nn.one_hot(facing, 4),
        own(Feature.PROGRESS) / 255,
        jax.nn.one_hot(own(Feature.LAST_ACTION), len(Action)),
        own(Feature.LAST_REWARD) / 255,
        own(Feature.REWARDS)[:, None] >> np.arange(8) & 1,
    ]
    return Sight(
        things=things,
        health=jnp.where(is_agent, 0, table[:, Feature.HEALTH]),
        spots=spots,
        agents=agents | {"facing": jnp.where(spots < 0, -1, turned)},
        status=joined(facing.shape, status),
    )


def _sight_features(game: Game, sight: Sight, kinds: Array) -> Float[Array, "*batch F"]:
    health, stags, hares = (jnp.maximum(sight.agents[name], 0) for name in ("health", "stags", "hares"))
    agents = [
        kinds,
        jax.nn.one_hot(sight.agents["facing"], 4),
        health / game.agent_health,
        jnp.log1p(stags),
        jnp.log1p(hares),
        *sights.frozen(sight),
    ]
    return sights.features(sight, agents)


def _token_spots(location: Int[Array, "N T"], radius: int, up: Int[Array, "N"]) -> Int[Array, "N T"]:
    """Each token's spot in a window with the facing `up` at its top."""
    south, east = (location >> 4) - radius, (location & 15) - radius
    ahead, right = (
        jnp.choose((up[:, None] + turn) % 4, [-south, east, south, -east], mode="clip") for turn in (0, 1)
    )
    return (radius - ahead) * (2 * radius + 1) + radius + right


def _feature_planes(spots: Array, feature: Array, value: Array, radius: int) -> UInt8[Array, "features V*V"]:
    """Scatter tokens onto a plane for each feature. The padding's feature has none, so it is dropped."""
    table = jnp.zeros((Feature.HARES + 1, (2 * radius + 1) ** 2), jnp.uint8).at[Feature.TYPE].set(PADDING)
    return table.at[feature, spots].set(value.astype(jnp.uint8), mode="drop")
