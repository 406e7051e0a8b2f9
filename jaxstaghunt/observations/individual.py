"""The `individual` and `team` encoders (IndObs and TeamObs).

Both give a small image of type, color and state that turns with the agent. `team` adds the teammates.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.options import Boolean, Choice, Integer, option
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt.game.constants import MAX_TIMER, IntLike
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain
from jaxstaghunt.observations import sights, windows
from jaxstaghunt.observations.encoder import Encoder, Spec, flattened, joined, most_health
from jaxstaghunt.observations.shortcuts import is_extended, shortcut

Arrays = dict[str, Array]

AGENT_TYPE, NUM_COLORS = 10, 6
FROZEN, READY = 20, 100  # Added to an agent's direction. Both are multiples of 4.
NEAR = 4  # Networks get offsets up to this as categories too, since a step matters most up close.
FLAT_ORDER = (
    "image", "direction", "frozen",
    "teammate_positions", "teammate_directions", "teammate_carrying", "teammate_frozen",
)  # fmt: skip


def _code(type: IntLike, color: IntLike = 0, state: IntLike = 0) -> Any:
    """Pack a cell's three numbers into a byte each, so that one gather moves them all."""
    return type | color << 8 | state << 16


UNSEEN, FLOOR, WALL, HARE, STAG = _code(0), _code(1), _code(2, 5), _code(6, 0), _code(6, 3)
ATTACK_BEAM, PUNISH_BEAM = _code(9, 4), _code(9, 0)


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class Individual(Encoder):
    """A dict of `image` and `direction`. Directions are 0 east, 1 south, 2 west and 3 north."""

    _percept_is_whole = True  # `perceive` hands on every key of the observation.

    view_size: int = option(3, Integer(1, 127), "side of the square image, in cells; it must be odd")
    view: str = option(
        "centered",
        Choice("centered", "minigrid"),
        "whether the agent is in the middle of its image, or at the back edge as in MiniGrid",
    )
    see_through_walls: bool = option(
        True, Boolean(), "show the cells behind walls; false needs the minigrid view"
    )

    def __post_init__(self) -> None:
        if self.view_size % 2 == 0:
            raise ValueError(f"view_size must be odd, not {self.view_size}")
        if not self.see_through_walls and self.view != "minigrid":
            raise ValueError("see_through_walls can be false only with view 'minigrid'")

    def observe(self, game: Game, state: State) -> Arrays:
        ahead, right = self._offsets()
        codes = windows.cut_out(game, state, _scene(game, state), (ahead, right), state.facing)
        own = jnp.where(state.ready, HARE, FLOOR)  # A ready agent sees what it carries, as a hare.
        codes = jnp.where((ahead == 0) & (right == 0), own[:, None], codes)
        codes = codes.reshape(-1, self.view_size, self.view_size)
        if not self.see_through_walls:
            codes = jnp.where(jax.vmap(_lit_cells)(codes == WALL), codes, UNSEEN)
        seen = {"image": _triples(codes), "direction": _directions(state)}
        return windows.blanked(state, seen | _if_freezing(game, frozen=jnp.minimum(state.frozen, 1)))

    def spec(self, game: Game) -> dict[str, Spec]:
        image = Spec((self.view_size, self.view_size, 3), np.int32, 0, _upper_bounds(game))
        own = {"direction": Spec((), np.int32, 0, 3)} | _if_freezing(game, frozen=Spec((), np.int32, 0, 1))
        return {"image": image} | own

    def flatten(self, game: Game, observation: Arrays) -> Float[Array, "*batch D"]:
        """Flatten in the format's own order. Any keys that a subclass adds come last."""
        specs = self.spec(game)
        if not isinstance(specs, dict):
            return super().flatten(game, observation)
        names = [name for name in FLAT_ORDER if name in specs]
        # A subclass whose `flatten` calls this one places its keys itself.
        if is_extended(self) and type(self).flatten is Individual.flatten:
            names += sorted(specs.keys() - {*FLAT_ORDER, "teammate_mask"})
        return flattened([specs[name] for name in names], [observation[name] for name in names])

    def global_state(self, game: Game, state: State) -> Arrays:
        grid = _scene(game, state)[: game.outside].reshape(state.shape)
        row, col = state.position.T
        agents = jnp.stack([col, row, _directions(state), state.ready, game.agent_config.kind_ids], axis=-1)
        whole = {"grid": _triples(grid.T), "agents": windows.blanked(state, agents, -1)}
        return whole | _if_freezing(game, frozen=state.frozen)

    def global_spec(self, game: Game) -> dict[str, Spec]:
        highest = np.array([game.width - 1, game.height - 1, 3, 1, len(game.agent_config.kind_names) - 1])
        return {
            "grid": Spec((game.width, game.height, 3), np.int32, 0, _upper_bounds(game)),
            "agents": Spec((game.num_agents, 5), np.int32, -1, highest),
            **_if_freezing(game, frozen=Spec((game.num_agents,), np.int32, 0, MAX_TIMER)),
        }

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        window = windows.window_cells(game, state, self._offsets(), state.facing)
        is_seen = self.observe(game, state)["image"][..., 0].reshape(window.shape) != UNSEEN
        marks = jnp.zeros((game.num_agents, game.outside), bool)
        marks = marks.at[np.arange(game.num_agents)[:, None], window].set(is_seen, mode="drop")
        return marks.reshape(-1, game.height, game.width)

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Arrays:
        """Pack the image into codes. It turns with the agent, so only its directions are left to turn."""
        seen = self.observe(game, state)
        type, color, detail = jnp.unstack(seen["image"], axis=-1)
        if turn_view:
            turned = detail // FROZEN * FROZEN + (detail - seen["direction"][:, None, None]) % 4
            detail = jnp.where(type == AGENT_TYPE, turned, detail)
        return seen | {"image": _code(type, color, detail)}

    @shortcut
    def features(self, game: Game, percept: Arrays) -> Float[Array, "*batch F"]:
        direction = jax.nn.one_hot(percept["direction"], 4)
        return joined(direction.shape[:-1], [direction, percept["frozen"]]) if game.freezes else direction

    def _features_of_nearest(self, game: Game, percept: Arrays, count: int) -> Float[Array, "*batch F"]:
        """Return the usual features, which name no other agent and so fit any roster."""
        return Individual().features(game, percept)

    @shortcut
    def planes(self, game: Game, percept: Arrays) -> Float[Array, "*batch C V V"]:
        type, color, detail = jnp.unstack(_triples(percept["image"]), axis=-1)
        color, heading = (jnp.where(type == AGENT_TYPE, part, -1) for part in (color, detail % FROZEN))
        planes = [
            *_things(game, percept["image"], (UNSEEN, WALL, HARE, STAG, ATTACK_BEAM, PUNISH_BEAM)),
            *(color == each for each in range(NUM_COLORS)),
            *(heading == each for each in range(4)),
            (heading >= 0) & (detail >= READY),
        ]
        if game.freezes:
            planes.append((heading >= 0) & (detail % READY >= FROZEN))
        return jnp.stack(planes, axis=-3, dtype=jnp.float32)

    @shortcut
    def global_features(self, game: Game, global_state: Arrays) -> Float[Array, "*batch G"]:
        things = _things(game, _code(*jnp.unstack(global_state["grid"], axis=-1)), (WALL, HARE, STAG))
        x, y, direction, ready, _ = jnp.unstack(global_state["agents"], axis=-1)  # Kinds never change.
        agents = [*map(jax.nn.one_hot, (x, y, direction), (game.width, game.height, 4)), ready > 0]
        if game.freezes:
            agents.append(global_state["frozen"] / game.freeze_duration)
        return joined(x.shape[:-1], things + agents)

    def _offsets(self) -> windows.Offsets:
        radius = self.view_size // 2
        ahead, right = windows.centred(radius)
        return (ahead, right) if self.view == "centered" else (radius - right, -ahead)


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class Team(Individual):
    """`Individual`, with a row for each teammate in id order, at any distance. An absent one's is zero."""

    def observe(self, game: Game, state: State) -> Arrays:
        mates = game.agent_config.teammates
        mask = state.active[mates] & state.active[:, None] & (mates >= 0)
        x_y = state.position[:, ::-1]
        return super().observe(game, state) | {
            "teammate_positions": (x_y[mates] - x_y[:, None]) * mask[..., None],
            "teammate_directions": _directions(state)[mates] * mask,
            "teammate_carrying": (state.ready[mates] & mask).astype(jnp.int32),
            "teammate_mask": mask.astype(jnp.int32),
            **_if_freezing(game, teammate_frozen=jnp.minimum(state.frozen[mates], 1) * mask),
        }

    def spec(self, game: Game) -> dict[str, Spec]:
        slots, reach = game.agent_config.teammates.shape[1], np.array([game.width, game.height]) - 1
        return super().spec(game) | {
            "teammate_positions": Spec((slots, 2), np.int32, -reach, reach),
            "teammate_directions": Spec((slots,), np.int32, 0, 3),
            "teammate_carrying": Spec((slots,), np.int32, 0, 1),
            "teammate_mask": Spec((slots,), np.int32, 0, 1),
            **_if_freezing(game, teammate_frozen=Spec((slots,), np.int32, 0, 1)),
        }

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Arrays:
        percept = super().perceive(game, state, turn_view)
        if not turn_view:
            return percept
        own, (x, y) = percept["direction"][:, None], jnp.unstack(percept["teammate_positions"], axis=-1)
        ahead, right = (jnp.choose((own + turn) % 4, [x, y, -x, -y], mode="clip") for turn in (0, 1))
        return percept | {
            "teammate_positions": jnp.stack([ahead, right], axis=-1),
            "teammate_directions": (percept["teammate_directions"] - own) % 4,
        }

    @shortcut
    def features(self, game: Game, percept: Arrays) -> Float[Array, "*batch F"]:
        offsets, mask = percept["teammate_positions"], percept["teammate_mask"]
        parts = [
            super().features(game, percept),
            offsets / max(game.height, game.width),
            jax.nn.one_hot(jnp.clip(offsets, -NEAR, NEAR) + NEAR, 2 * NEAR + 1) * mask[..., None, None],
            jax.nn.one_hot(percept["teammate_directions"], 4) * mask[..., None],
            *(percept[f"teammate_{name}"] for name in _teammate_flags(game)),
        ]
        return joined(mask.shape[:-1], parts)

    def _features_of_nearest(self, game: Game, percept: Arrays, count: int) -> Float[Array, "*batch F"]:
        """Describe the nearest teammates. Slots beyond the roster's are as blank as those of absent ones."""
        mask, offsets = percept["teammate_mask"], percept["teammate_positions"]
        distances = jnp.where(mask, jnp.abs(offsets).sum(axis=-1), game.height + game.width)
        slots = jax.nn.one_hot(
            sights.resized(jnp.argsort(distances), count, -1), mask.shape[-1], dtype=jnp.int32
        )
        rows = {
            name: jnp.einsum("...ks,...sc->...kc" if part is offsets else "...ks,...s->...k", slots, part)
            for name, part in percept.items()
            if name.startswith("teammate_")
        }
        return Team().features(game, percept | rows)


def _directions(state: State) -> Int[Array, "N"]:
    """Each agent's facing in this format's numbering, which starts at east."""
    return (state.facing + 3) % 4


def _if_freezing(game: Game, **parts: Any) -> dict[str, Any]:
    return parts if game.freezes else {}


def _upper_bounds(game: Game) -> np.ndarray:
    """The greatest type, color and state of a cell."""
    of_agent = 3 + READY + FROZEN * game.freezes
    return np.array([AGENT_TYPE, NUM_COLORS - 1, max(of_agent, most_health(game) - 1)])


def _scene(game: Game, state: State) -> Int[Array, "cells"]:
    damage = _code(0, state=Terrain(state).damage)
    codes = {"wall": WALL, "stag": STAG | damage, "hare": HARE | damage}
    scene = windows.paint(state, codes | {"punish_beam": PUNISH_BEAM, "attack_beam": ATTACK_BEAM}, FLOOR)
    colors = (game.agent_config.kind_ids + 1) % NUM_COLORS
    details = _directions(state) + READY * state.ready + FROZEN * (state.frozen > 0)
    return windows.with_agents(state, scene, _code(AGENT_TYPE, colors, details))


def _triples(codes: Array) -> Array:
    """Unpack codes into a last axis of type, color and state."""
    return codes[..., None] >> np.array([0, 8, 16], np.int32) & 255


def _things(game: Game, codes: Array, shown: tuple[int, ...]) -> list[Array]:
    """A plane for each thing in `shown`, and one for the damage of resources."""
    thing, detail = codes & 0xFFFF, codes >> 16
    damage = jnp.where((thing == HARE) | (thing == STAG), detail / sights.toughest(game), 0)
    return [*(thing == each for each in shown), damage]


def _lit_cells(walls: Bool[Array, "V V"]) -> Bool[Array, "V V"]:
    """Which cells of a minigrid image the light reaches. It starts at the viewer, in the last column.

    From a lit cell that is not a wall, it spreads along the column and to the three nearest cells of
    the column before.
    """
    index = np.arange(len(walls))

    def light_column(sources: Array, walls: Array) -> tuple[Array, Array]:
        stretch = jnp.cumsum(walls)  # Open cells of one stretch have no wall between them.
        glowing = ~walls & jnp.any((stretch == stretch[:, None]) & sources & ~walls, axis=1)
        reached = jnp.any(glowing & (np.abs(index - index[:, None]) <= 1), axis=1)
        return reached, sources | reached

    return jax.lax.scan(light_column, jnp.asarray(index == len(walls) // 2), walls.T, reverse=True)[1].T


def _teammate_flags(game: Game) -> list[str]:
    return ["carrying", "frozen"] if game.freezes else ["carrying"]
