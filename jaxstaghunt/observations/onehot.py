"""The `onehot` encoder: a one-hot field round the agent, its inventory, and a position code."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core.options import Boolean, Choice, Integer, ListOf, option
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.game import geometry
from jaxstaghunt.game.constants import IntLike
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State
from jaxstaghunt.observations import sights, windows
from jaxstaghunt.observations.encoder import Encoder, Spec
from jaxstaghunt.observations.shortcuts import fallback_methods, shortcut
from jaxstaghunt.observations.sights import Sight

EMPTY, WALL, SPAWN, STAG, WOUNDED_STAG, HARE, SAND, ATTACK_BEAM, PUNISH_BEAM, AGENT = range(10)
NUM_COUNTS, NUM_FLAGS, NO_FACING = 2, 2, 4

# Until the last moment a cell of the field is one code, with a part for each group of channels.
# Each part has its shift and its mask.
PARTS = {"entity": (0, 15), "id": (4, 511), "kind": (13, 511), "facing": (22, 7), "frozen": (25, 3)}
IDENTITY = ("id", "kind", "facing")
BLANK = -1  # Every part is out of range, so no channel is set.


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class OneHot(Encoder):
    """One float32 vector: the field, channel first, then four state features and the position code."""

    vision_radius: int = option(4, Integer(0, 64), "cells that an agent sees in each direction")
    embedding_size: int = option(
        3, Integer(0, 16), "number of frequencies in the sinusoidal code of the agent's position"
    )
    use_wounded_stag: bool = option(False, Boolean(), "give wounded stags a channel of their own")
    rotate_view: bool = option(False, Boolean(), "rotate the view so that the agent faces up")
    hidden_identity: tuple[str, ...] = option(
        (), ListOf(Choice(*IDENTITY)), "what an agent cannot see of other agents"
    )

    def observe(self, game: Game, state: State) -> Float[Array, "N D"]:
        return _expand(game, self._field(game, state, self.rotate_view), self._status(game, state))

    def spec(self, game: Game) -> Spec:
        field_size = sum(_group_sizes(game).values()) * (2 * self.vision_radius + 1) ** 2
        sizes = [field_size, NUM_COUNTS, NUM_FLAGS, 4 * self.embedding_size]
        low, high = np.repeat(np.array([[0, 0, 0, -1], [1, np.inf, 1, 1]], np.float32), sizes, axis=1)
        return Spec((sum(sizes),), np.float32, low, high)

    def compact(self) -> Encoder:
        return CompactOneHot(**dataclasses.asdict(self)) if type(self) is OneHot else self

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        return windows.within(game, state, self.vision_radius)

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Sight:
        field = self._field(game, state, self.rotate_view or turn_view)
        entities, status = _part(field, "entity"), self._status(game, state)
        parts = {name: _part(field, name) for name in _agent_groups(game)}
        agents = sights.find_agents(game, entities == AGENT, parts)
        status = status.at[:, :NUM_COUNTS].set(jnp.log1p(status[:, :NUM_COUNTS]))
        return Sight(entities.astype(jnp.uint8), None, *agents, status)

    @shortcut
    def features(self, game: Game, percept: Sight) -> Float[Array, "*batch F"]:
        agents = [
            jax.nn.one_hot(percept.agents[name], size - 1) for name, size in _agent_groups(game).items()
        ]
        return sights.features(percept, agents)

    def _features_of_nearest(self, game: Game, percept: Sight, count: int) -> Float[Array, "*batch F"]:
        sight, sizes = sights.nearest(percept, count), _agent_groups(game)
        agents = [jax.nn.one_hot(sight.agents[at], sizes[at] - 1) for at in sizes if at not in ("id", "kind")]
        return sights.features(sight, [sights.of_own_kind(sight, sight.agents["kind"]), *agents])

    @shortcut
    def planes(self, game: Game, percept: Sight) -> Float[Array, "*batch C V V"]:
        unused = {EMPTY} if self.use_wounded_stag else {EMPTY, WOUNDED_STAG}
        return sights.planes(game, percept, sorted(set(range(AGENT + 1)) - unused))

    def _field(self, game: Game, state: State, turned: bool) -> Int[Array, "N V*V"]:
        """The code of each cell in each agent's window."""
        up = state.facing if turned else jnp.zeros_like(state.facing)
        identity: dict[str, IntLike] = {"id": np.arange(game.num_agents), "kind": game.agent_config.kind_ids}
        if game.freezes:
            identity["frozen"] = jnp.where(state.frozen > 0, 0, 1)
        shown = {**identity, "facing": state.facing}
        shown = {name: part for name, part in shown.items() if name not in self.hidden_identity}
        scene = windows.with_agents(
            state, _code(game, self._entities(game, state)), _code(game, AGENT, **shown)
        )
        field = windows.cut_out(game, state, scene, windows.centred(self.vision_radius), up)
        if turned:
            field = _relative_facings(field, up[:, None])
        own = _code(game, AGENT, **identity, facing=0 * up if self.rotate_view else state.facing)
        is_centre = np.arange(field.shape[-1]) == field.shape[-1] // 2
        return windows.blanked(state, jnp.where(is_centre, own[:, None], field), BLANK)

    def _entities(self, game: Game, state: State) -> Int[Array, "cells"]:
        wounds = {"wounded_stag": WOUNDED_STAG} if self.use_wounded_stag else {}
        things = {"wall": WALL, **wounds, "stag": STAG, "hare": HARE}
        traces = {"punish_beam": PUNISH_BEAM, "attack_beam": ATTACK_BEAM, "sand": SAND}
        floor = np.where(geometry.padded_plan(game) == "P", SPAWN, EMPTY)
        return windows.paint(state, things | traces, floor)

    def _status(self, game: Game, state: State) -> Float[Array, "N status"]:
        """The state features and the position code."""
        features = jnp.stack([state.stags, state.hares, state.ready, state.interacted], -1, dtype=jnp.float32)
        rows, cols = (_position_codes(size, self.embedding_size) for size in state.shape)
        status = jnp.concatenate([features, rows[state.position[:, 0]], cols[state.position[:, 1]]], axis=-1)
        return windows.blanked(state, status)


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class CompactOneHot(OneHot):
    """The field as one code for each cell, and the rest of the vector as it is."""

    def observe(self, game: Game, state: State) -> PyTree:
        return {"field": self._field(game, state, self.rotate_view), "status": self._status(game, state)}

    def spec(self, game: Game) -> PyTree:
        whole, size = super().spec(game), NUM_COUNTS + NUM_FLAGS + 4 * self.embedding_size
        low, high = (np.asarray(bound)[-size:] for bound in (whole.low, whole.high))
        return {
            "field": Spec(((2 * self.vision_radius + 1) ** 2,), np.int32, BLANK, np.iinfo(np.int32).max),
            "status": Spec((size,), np.float32, low, high),
        }

    def flatten(self, game: Game, observation: PyTree) -> Float[Array, "*batch D"]:
        field, status = observation["field"], observation["status"]
        vectors = _expand(game, field.reshape(-1, field.shape[-1]), status.reshape(-1, status.shape[-1]))
        return vectors.reshape(*field.shape[:-1], -1)


def plane_indices(encoder: Encoder, percept: PyTree) -> Int[Array, "*batch V*V"] | None:
    """The plane that each cell sets, or -1. It is None unless the encoder's planes are those of `onehot`."""
    is_usual = type(encoder).planes is OneHot.planes and "planes" not in fallback_methods(encoder)
    if not isinstance(encoder, OneHot) or not is_usual:
        return None
    entities = percept.things.astype(jnp.int32)
    planes = entities - 1 - (0 if encoder.use_wounded_stag else entities > WOUNDED_STAG)
    return jnp.where(entities > AGENT, -1, planes)  # A blank view sets none.


def _group_sizes(game: Game) -> dict[str, int]:
    """The number of channels of each part of a code."""
    return {"entity": AGENT + 1} | _agent_groups(game)


def _agent_groups(game: Game) -> dict[str, int]:
    """The channels of the parts that describe an agent. The last of each means "not applicable"."""
    sizes = {
        "id": game.num_agents + 1,
        "kind": len(game.agent_config.kind_names) + 1,
        "facing": NO_FACING + 1,
    }
    return sizes | {"frozen": 2} if game.freezes else sizes


def _code(game: Game, entity: IntLike, **identity: IntLike) -> Array:
    """Pack the parts of a cell's code. One that is not given is "not applicable"."""
    parts = {name: size - 1 for name, size in _group_sizes(game).items()} | identity | {"entity": entity}
    return jnp.asarray(sum(part << PARTS[name][0] for name, part in parts.items()), jnp.int32)


def _part(codes: Array, name: str) -> Array:
    shift, mask = PARTS[name]
    return codes >> shift & mask


def _relative_facings(codes: Array, up: Array) -> Array:
    facing = _part(codes, "facing")
    change = jnp.where(facing == NO_FACING, 0, ((facing - up) & 3) - facing)
    return codes + (change << PARTS["facing"][0])


def _position_codes(size: int, embedding_size: int) -> Float[Array, "size 2*E"]:
    angles = 2 * np.pi * np.outer(np.arange(size), 2.0 ** np.arange(embedding_size)) / size
    return jnp.asarray(np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(size, -1), jnp.float32)


def _expand(game: Game, field: Int[Array, "N V*V"], status: Float[Array, "N status"]) -> Float[Array, "N D"]:
    """Expand codes to channels, which is most of the cost of a step.

    XLA vectorises it in two plain passes: codes to planes of bytes, then bytes to floats. A concatenation
    would spoil the second, so spare planes make room and the status overwrites them.
    """
    channels = [
        (PARTS[name][1] << PARTS[name][0], value << PARTS[name][0])
        for name, size in _group_sizes(game).items()
        for value in range(size)
    ]
    area, status_size = field.shape[-1], status.shape[-1]
    masks, values = np.array(channels + channels[:1] * -(-status_size // area), np.int32).T
    planes = materialised((field[:, None] & masks[:, None] == values[:, None]).astype(jnp.uint8), field[0, 0])
    field_size = len(channels) * area
    vector = planes.reshape(len(field), -1)[:, : field_size + status_size].astype(jnp.float32)
    return lax.dynamic_update_slice(vector, status, (0, field_size))
