"""The `board` encoder: the whole unrotated grid under fog, in the manner of Pommerman."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core.options import Integer, OrNone, option
from jaxstaghunt._core.tracing import with_usual_promotion
from jaxstaghunt.game import beams, constants
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.constants import MAX_SIDE, MAX_TURNS, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain
from jaxstaghunt.observations import sights, windows
from jaxstaghunt.observations.encoder import Encoder, Spec, joined, most_health, span, value_range
from jaxstaghunt.observations.shortcuts import shortcut
from jaxstaghunt.observations.sights import Sight

FLOOR, WALL, HARE, STAG, BEAM, FOG = range(6)
NOBODY, FIRST_AGENT = 9, 10


@with_usual_promotion
@dataclasses.dataclass(frozen=True)
class Board(Encoder):
    """A dict of maps indexed `[row, col]`, and of facts about the viewer and the roster."""

    shows_turn = True

    vision_radius: int | None = option(
        4,
        OrNone(Integer(0, MAX_SIDE)),
        "cells that an agent sees in each direction; None shows the whole board",
    )

    def observe(self, game: Game, state: State) -> dict[str, Array]:
        own = {
            "position": state.position,
            "ammo": action_mask(game, state)[:, Action.ATTACK].astype(jnp.int32),
            "attack_range": jnp.full_like(state.cell, _attack_range(game)),
        }
        common = {"alive": _alive(state), "step_count": state.turn}
        common = {
            name: jnp.broadcast_to(fact, (game.num_agents, *fact.shape)) for name, fact in common.items()
        }
        return self._maps(game, state) | windows.blanked(state, own) | common | _roster_facts(game)

    def spec(self, game: Game) -> dict[str, Spec]:
        grid, count, last_id = (game.height, game.width), game.num_agents, FIRST_AGENT + game.num_agents - 1
        if last_id > 255:
            raise ValueError(f"num_agents is {count}, but the bytes of board hold {256 - FIRST_AGENT} agents")
        return {
            "board": Spec(grid, np.uint8, 0, last_id),
            "resource_health": Spec(grid, np.uint8, 0, most_health(game)),
            "resource_value": Spec(grid, np.float32, *value_range(game)),
            "facing": Spec(grid, np.uint8, 0, 4),
            **({"frozen": Spec(grid, np.uint8, 0, 1)} if game.freezes else {}),
            "alive": Spec((count,), np.int32, NOBODY, last_id),
            "position": Spec((2,), np.int32, 0, np.array(grid) - 1),
            "teammate": Spec((_teammate_slots(game),), np.int32, NOBODY, last_id),
            "enemies": Spec((count - 1,), np.int32, NOBODY, last_id),
            "game_type": Spec((), np.int32, 1, 2),
            "ammo": Spec((), np.int32, 0, 1),
            "attack_range": Spec((), np.int32, 0, _attack_range(game)),
            "can_hunt": Spec((), np.int32, 0, 1),
            "step_count": Spec((), np.int32, 0, span(game.max_turns, (1, MAX_TURNS))[1]),
        }

    def field_of_view(self, game: Game, state: State) -> Bool[Array, "N H W"]:
        return windows.within(game, state, MAX_SIDE if self.vision_radius is None else self.vision_radius)

    @shortcut
    def perceive(self, game: Game, state: State, turn_view: bool) -> Sight:
        """Crop the board to what fog can leave, centred on the agent, so that what is near looks alike."""
        seen, up = self.observe(game, state), state.facing * turn_view
        widest = max(game.height, game.width) - 1
        radius = widest if self.vision_radius is None else min(self.vision_radius, widest)
        window = windows.window_cells(game, state, windows.centred(radius), up)

        def cropped(name: str, beyond: int) -> Array:
            flat = seen[name].reshape(game.num_agents, -1)
            return windows.blanked(
                state, jnp.take_along_axis(flat, window, 1, mode="fill", fill_value=beyond)
            )

        board = cropped("board", WALL)
        maps = {"id": board - FIRST_AGENT, "facing": (cropped("facing", 0) - 1 - up[:, None]) % 4}
        if game.freezes:
            maps["frozen"] = cropped("frozen", 0)
        things, agents = jnp.minimum(board, FIRST_AGENT), sights.find_agents(game, board >= FIRST_AGENT, maps)
        return Sight(things, cropped("resource_health", 0), *agents, _status(game, seen))

    @shortcut
    def features(self, game: Game, percept: Sight) -> Float[Array, "*batch F"]:
        agents = [
            jax.nn.one_hot(percept.agents["id"], game.num_agents),
            jax.nn.one_hot(percept.agents["facing"], 4),
            *sights.frozen(percept),
        ]
        return sights.features(percept, agents)

    def _features_of_nearest(self, game: Game, percept: Sight, count: int) -> Float[Array, "*batch F"]:
        """Leave out of the status its lists of who is alive and who is a teammate, which fit one roster."""
        sight, lists_start = sights.nearest(percept, count), game.height + game.width + 4
        lists = np.arange(lists_start, lists_start + 2 * game.num_agents)
        kinds = jnp.asarray(game.agent_config.kind_ids)[sight.agents["id"]]
        agents = [
            sights.of_own_kind(sight, kinds),
            jax.nn.one_hot(sight.agents["facing"], 4),
            *sights.frozen(sight),
        ]
        return sights.features(sight._replace(status=jnp.delete(sight.status, lists, axis=-1)), agents)

    @shortcut
    def planes(self, game: Game, percept: Sight) -> Float[Array, "*batch C V V"]:
        return sights.planes(game, percept, (WALL, HARE, STAG, BEAM, FIRST_AGENT))

    def _maps(self, game: Game, state: State) -> dict[str, Array]:
        codes = {"wall": WALL, "stag": STAG, "hare": HARE, "punish_beam": BEAM, "attack_beam": BEAM}
        board = windows.with_agents(
            state, windows.paint(state, codes, FLOOR), FIRST_AGENT + np.arange(game.num_agents)
        )
        terrain, (stag, hare) = Terrain(state), game.values.T[..., None]
        is_clear = self.field_of_view(game, state).reshape(game.num_agents, -1)

        def fogged(scene: Array, dtype: DTypeLike, fog: int = 0) -> Array:
            scene = jnp.where(is_clear, scene[..., : game.outside], fog)
            return scene.astype(dtype).reshape(-1, game.height, game.width)

        of_agents = {"facing": state.facing + 1} | ({"frozen": state.frozen > 0} if game.freezes else {})
        return {
            "board": fogged(board, jnp.uint8, FOG),
            "resource_health": fogged(windows.resource_health(game, state), jnp.uint8),
            "resource_value": fogged(
                terrain.holds(constants.STAG) * stag + terrain.holds(constants.HARE) * hare, jnp.float32
            ),
            **{
                name: fogged(windows.with_agents(state, jnp.zeros_like(board), values), jnp.uint8)
                for name, values in of_agents.items()
            },
        }


def _attack_range(game: Game) -> int:
    return max(distance for _, distance in beams.attack_shape(game))


def _alive(state: State) -> Int[Array, "N"]:
    """The board ids of the agents on the grid, padded with `NOBODY`."""
    (ids,) = jnp.nonzero(state.active, size=len(state.active), fill_value=NOBODY - FIRST_AGENT)
    return (FIRST_AGENT + ids).astype(jnp.int32)


def _teammate_slots(game: Game) -> int:
    return max(game.agent_config.teammates.shape[1], 1)


def _roster_facts(game: Game) -> dict[str, Array]:
    """The keys that never change. The shift to board ids turns the roster's padding of -1 into `NOBODY`."""
    roster, count = game.agent_config, game.num_agents
    is_free_for_all = len(roster.kind_names) == count
    facts = {
        "teammate": FIRST_AGENT + (np.full((count, 1), -1) if is_free_for_all else roster.teammates),
        "enemies": FIRST_AGENT + roster.enemies,
        "game_type": np.full(count, 1 if is_free_for_all else 2),
        "can_hunt": roster.can_hunt,
    }
    return {name: jnp.asarray(fact, jnp.int32) for name, fact in facts.items()}


def _status(game: Game, seen: dict[str, Array]) -> Float[Array, "N status"]:
    """The features that the cropped board leaves out, but for the game type and range, which never vary."""
    agents, row, col = np.arange(game.num_agents), *seen["position"].T
    values = [
        jnp.sum(seen["resource_value"], (1, 2), where=is_there)
        / jnp.maximum(is_there.sum((1, 2)), 1)
        / game.prize
        for is_there in (seen["board"] == STAG, seen["board"] == HARE)
    ]
    parts = [
        jax.nn.one_hot(row, game.height),
        jax.nn.one_hot(col, game.width),
        jax.nn.one_hot(seen["facing"][agents, row, col].astype(jnp.int32) - 1, 4),
        *(
            jax.nn.one_hot(seen[name] - FIRST_AGENT, game.num_agents).sum(axis=1)
            for name in ("alive", "teammate")
        ),
        *values,
        seen["ammo"],
        seen["can_hunt"],
        seen["step_count"] / game.max_turns,
    ]
    return joined(row.shape, parts)
