"""The stored forms of states, which outlive any change to the packed layout.

A snapshot is one state as plain JSON values. A checkpoint holds a batch as named NumPy arrays.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.options import (
    Boolean,
    Check,
    Choice,
    Integer,
    ListOf,
    Real,
    mapping,
    plain,
    refuse_unknown,
)
from jaxstaghunt._core.trees import named_leaves
from jaxstaghunt.game import cells, maps
from jaxstaghunt.game.constants import (
    FACINGS,
    FLOOR,
    HARE,
    MAX_HEALTH,
    MAX_TIMER,
    MAX_TURNS,
    STAG,
    WALL,
    Action,
)
from jaxstaghunt.game.edits import as_array_like
from jaxstaghunt.game.parameters import Game, read_point
from jaxstaghunt.game.state import Round, State, empty_state

CHARACTERS = " W12"  # Indexed by a cell's content.
SPECIES = {"stag": STAG, "hare": HARE}

COUNT = Integer(0, 2**31 - 1)
AGE = Integer(0, cells.MAX_AGE)
REWARD = Real(-1e30, 1e30)
AGENT_FIELDS: dict[str, Check] = {
    "health": Integer(0, MAX_HEALTH),
    "stags": COUNT,
    "hares": COUNT,
    "pending_reward": REWARD,
    "last_action": Integer(0, len(Action) - 1),
    "last_reward": REWARD,
    "interacted": Boolean(),
    "attack_cooldown": Integer(0, MAX_TIMER),
    "beam_cooldown": Integer(0, MAX_TIMER),
    "turns_away": Integer(0, MAX_TIMER),
}
"""The keys of an agent that are fields of `State` under the same name."""

PACKED = ("shape", "capacity", "words", "attackers", "cell", "frozen_for")
UNPACKED = [field.name for field in dataclasses.fields(State) if field.name not in PACKED]


def to_dict(state: State) -> dict[str, Any]:
    """Describe one state as a snapshot."""
    batch_of_one = jax.tree.map(lambda leaf: np.asarray(leaf)[None], state)
    arrays = jax.tree.map(lambda leaf: leaf[0], to_arrays(batch_of_one))
    snapshot = {
        "turn": int(state.turn),
        "length": int(state.length),
        "grid": ["".join(row) for row in np.array(list(CHARACTERS))[arrays["grid"]]],
        "agents": [_agent_entry(arrays, agent) for agent in range(len(state.spawned))],
        "wounds": [_wound_entry(arrays, *point) for point in _points(arrays["damage"])],
        "sand": [_sand_entry(arrays, *point) for point in _points(arrays["sand"])],
        **{name: _points(arrays[name]) for name in cells.BEAM_BITS},
    }
    if state.memory:
        snapshot["memory"] = {name: plain(leaf) for name, leaf in named_leaves(arrays["memory"]).items()}
    if state.choices:
        snapshot["choices"] = {name: plain(chosen) for name, chosen in arrays["choices"].items()}
    if now := arrays["current_round"]:
        waiting = np.flatnonzero(now.waiting).tolist()
        snapshot["round"] = {"number": int(now.number), "start": int(now.start), "waiting": waiting}
    return snapshot


def _points(mask: np.ndarray) -> list[list[int]]:
    return np.argwhere(mask).tolist()


def _agent_entry(arrays: Mapping[str, np.ndarray], agent: int) -> dict[str, Any] | None:
    if not arrays["spawned"][agent]:
        return None
    row, col = (None if each < 0 else each for each in plain(arrays["position"][agent]))
    fields = {name: plain(arrays[name][agent]) for name in (*AGENT_FIELDS, "frozen") if name in arrays}
    return {"row": row, "col": col, "facing": FACINGS[arrays["facing"][agent]], **fields}


def _wound_entry(arrays: Mapping[str, np.ndarray], row: int, col: int) -> dict[str, Any]:
    attackers = np.flatnonzero(arrays["attackers"][row, col]).tolist() if "attackers" in arrays else []
    numbers = {name: int(arrays[name][row, col]) for name in ("damage", "turns_ago")}
    return {"row": row, "col": col, **numbers, "attackers": attackers}


def _sand_entry(arrays: Mapping[str, np.ndarray], row: int, col: int) -> dict[str, Any]:
    waiting = next((name for name, code in SPECIES.items() if arrays["waiting"][row, col] == code), None)
    return {"row": row, "col": col, "turns_ago": int(arrays["turns_ago"][row, col]), "waiting": waiting}


@dataclasses.dataclass(frozen=True)
class _Entry:
    """A dict in a snapshot, which knows its own path for the sake of error messages."""

    path: str
    values: Any

    def allow(self, *keys: str) -> "_Entry":
        refuse_unknown(mapping(self.path, self.values), keys, f"{self.path} key")
        return self

    def get(self, key: str, check: Check, default: Any = dataclasses.MISSING) -> Any:
        if key in self.values:
            is_optional_none = self.values[key] is None and default is None
            return None if is_optional_none else check(f"{self.path}.{key}", self.values[key])
        if default is dataclasses.MISSING:
            raise ValueError(f"{self.path} lacks {key!r}")
        return default

    def cell(self, game: Game) -> int:
        row, col = self.get("row", Integer(0, game.height - 1)), self.get("col", Integer(0, game.width - 1))
        return row * game.width + col


def from_dict(game: Game, snapshot: Mapping[str, Any]) -> State:
    """Check a snapshot, and build its state without what only rules keep."""
    top = _Entry("snapshot", snapshot).allow(
        "turn", "length", "grid", "agents", "wounds", "sand", "memory", "choices", "round", *cells.BEAM_BITS
    )
    words = _read_grid(game, top.get("grid", lambda name, rows: maps.checked_rows(name, rows, " W12.")))
    draft = jax.tree.map(np.array, empty_state(game, jnp.asarray(words)))  # Writable, unlike a state.
    for wound in top.get("wounds", ListOf(_Entry), ()):
        _read_wound(game, draft, wound.allow("row", "col", "damage", "turns_ago", "attackers"))
    for sand in top.get("sand", ListOf(_Entry), ()):
        _read_sand(game, draft, sand.allow("row", "col", "turns_ago", "waiting"))
    for name, bit in cells.BEAM_BITS.items():
        for row, col in top.get(name, ListOf(read_point), ()):
            draft.words[_Entry(f"snapshot.{name}", {"row": row, "col": col}).cell(game)] |= bit
    _read_agents(game, draft, top.get("agents", ListOf(_Entry)), _waiting(snapshot, game.num_agents))
    turn = top.get("turn", Integer(0, MAX_TURNS), 0)
    length = top.get("length", Integer(1, MAX_TURNS), game.max_turns)
    capacity = max(draft.capacity, int(draft.spawned.sum()))
    return jax.tree.map(
        jnp.asarray, draft.replace(turn=np.int32(turn), length=np.int32(length), capacity=capacity)
    )


def _waiting(snapshot: Mapping[str, Any], num_agents: int) -> tuple[int, ...]:
    entry = _Entry("snapshot.round", snapshot.get("round", {})).allow("number", "start", "waiting")
    return entry.get("waiting", ListOf(Integer(0, num_agents - 1)), ())


def with_stored_round(state: State, snapshot: Mapping[str, Any]) -> State:
    """Set the round that a snapshot holds, if any."""
    if "round" not in snapshot:
        return state
    if state.current_round is None:
        raise ValueError("snapshot has a round, and no rule of this game makes rounds")
    entry, count = _Entry("snapshot.round", snapshot["round"]), len(state.spawned)
    number, start = entry.get("number", COUNT, 0), entry.get("start", Integer(0, int(state.turn)), 0)
    waiting = jnp.asarray(np.isin(np.arange(count), _waiting(snapshot, count)))
    return state.replace(current_round=Round(jnp.int32(number), jnp.int32(start), waiting))


def with_stored_choices(state: State, snapshot: Mapping[str, Any], counts: Mapping[str, int]) -> State:
    """Set the choices that a snapshot holds. `counts` says how many each rule offers."""
    stored, choices = mapping("snapshot.choices", snapshot.get("choices", {})), dict(state.choices)
    for name, values in stored.items():
        if name not in counts:
            raise ValueError(f"snapshot.choices has {name!r}, which is no rule of this game with choices")
        where = f"snapshot.choices.{name}"
        choices[name] = as_array_like(
            where, ListOf(Integer(0, counts[name] - 1))(where, values), choices[name]
        )
    return state.replace(choices=choices)


def with_stored_memory(state: State, snapshot: Mapping[str, Any]) -> State:
    """Set the rules' memories that a snapshot holds. The rest stay as they are in `state`."""
    stored, leaves = mapping("snapshot.memory", snapshot.get("memory", {})), named_leaves(state.memory)
    if unknown := [name for name in stored if name not in leaves]:
        raise ValueError(f"snapshot.memory has {unknown[0]!r}, which no rule of this game keeps")
    leaves |= {
        name: as_array_like(f"snapshot.memory[{name!r}]", stored[name], leaves[name]) for name in stored
    }
    return state.replace(memory=jax.tree.unflatten(jax.tree.structure(state.memory), list(leaves.values())))


def _read_grid(game: Game, rows: tuple[str, ...]) -> np.ndarray:
    if (len(rows), len(rows[0])) != (game.height, game.width):
        raise ValueError(
            f"snapshot.grid is {len(rows)} x {len(rows[0])}, "
            f"but the game has height {game.height} and width {game.width}"
        )
    content = [CHARACTERS.index(character) for character in "".join(rows).replace(".", " ")]
    return cells.padded(np.array(content, np.int32), WALL)


def _read_wound(game: Game, draft: Any, wound: _Entry) -> None:
    cell = wound.cell(game)
    content = draft.words[cell]
    if content not in SPECIES.values():
        raise ValueError(f"{wound.path} must be on a resource, and be its only wound")
    health = int(game.stag_health if content == STAG else game.hare_health)
    damage, age = wound.get("damage", Integer(1, health - 1)), wound.get("turns_ago", AGE, 0)
    draft.words[cell] = cells.pack(content, damage, age)
    for agent in wound.get("attackers", ListOf(Integer(0, game.num_agents - 1)), ()):
        if draft.attackers is not None:
            draft.attackers[cell, agent // bitsets.WORD] |= 1 << agent % bitsets.WORD


def _read_sand(game: Game, draft: Any, sand: _Entry) -> None:
    cell, waiting = sand.cell(game), sand.get("waiting", Choice(*SPECIES), None)
    if draft.words[cell] != FLOOR:
        raise ValueError(f"{sand.path} must be on floor, and be listed once")
    if waiting and game.resource_respawn == "off":
        raise ValueError(f"{sand.path} has a {waiting} waiting, but resource_respawn is off")
    draft.words[cell] = cells.pack(cells.SAND | SPECIES.get(waiting, 0), age=sand.get("turns_ago", AGE, 0))


def _read_agents(game: Game, draft: Any, entries: tuple[_Entry, ...], waiting: tuple[int, ...]) -> None:
    if len(entries) != game.num_agents:
        raise ValueError(f"snapshot.agents lists {len(entries)}, but num_agents is {game.num_agents}")
    for agent, entry in enumerate(entries):
        if entry.values is not None:
            entry.allow("row", "col", "facing", "frozen", *AGENT_FIELDS)
            _read_agent(game, draft, agent, entry, agent in waiting)
        if agent in waiting and (not draft.spawned[agent] or draft.active[agent]):
            raise ValueError(f"{entry.path} is waiting, so it must be listed, with null for its row and col")


def _read_agent(game: Game, draft: Any, agent: int, entry: _Entry, waits: bool) -> None:
    if frozen := entry.get("frozen", Integer(0, MAX_TIMER), 0):
        if not game.freezes:
            raise ValueError(f"{entry.path} is frozen, but punishment is {game.punishment}")
        draft.frozen_for[agent] = frozen
    draft.spawned[agent], draft.health[agent] = True, 0 if frozen else game.agent_health
    draft.facing[agent] = FACINGS.index(entry.get("facing", Choice(*FACINGS)))
    for name, check in AGENT_FIELDS.items():
        field = getattr(draft, name)
        field[agent] = entry.get(name, check, field[agent])
    if entry.values.get("row", 0) is None and entry.values.get("col", 0) is None:
        if game.freezes and not waits:
            raise ValueError(f"{entry.path} is removed, but punishment is freeze")
        draft.health[agent] = 0
        return
    cell = entry.cell(game)
    if not cells.is_open(draft.words[cell]) or cell in draft.cell:
        raise ValueError(f"{entry.path} stands on a wall, a resource or another agent")
    if frozen and draft.health[agent]:
        raise ValueError(f"{entry.path} is frozen, so its health must be 0")
    if not (draft.health[agent] or frozen) or draft.turns_away[agent]:
        raise ValueError(f"{entry.path} is on the grid, so it needs health above 0 and no turns_away")
    draft.cell[agent] = cell


def to_arrays(states: State) -> dict[str, np.ndarray]:
    """Unpack a batch of states on the host. Maps are `[E, H, W]`, and off the grid the position is -1."""
    states, (height, width) = jax.tree.map(np.asarray, states), states.shape
    words = np.asarray(states.words)[:, : height * width].reshape(-1, height, width)
    arrays = {name: getattr(states, name) for name in (*UNPACKED, *cells.BEAM_BITS, "sand", "turns_ago")}
    # The accessors `grid` and `position` would compile a few small programs for each new shape.
    arrays["grid"] = np.where(states.sand, FLOOR, cells.content(words)).astype(np.uint8)
    arrays["position"] = np.where(states.active[..., None], np.stack(np.divmod(states.cell, width), -1), -1)
    arrays["damage"] = states.damage.astype(np.uint8)
    arrays["waiting"] = np.where(states.sand, cells.species(words), FLOOR).astype(np.uint8)
    if states.frozen_for is not None:
        arrays["frozen"] = states.frozen
    if states.attackers is not None:
        arrays["attackers"] = states.wounded_by
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> State:
    """Rebuild the states that `to_arrays` was given, with NumPy leaves."""
    _, height, width = arrays["grid"].shape
    content = np.where(arrays["sand"], cells.SAND | arrays["waiting"], arrays["grid"]).astype(np.int32)
    words = cells.pack(content, arrays["damage"].astype(np.int32), arrays["turns_ago"])
    words |= sum(arrays[name] * np.int32(bit) for name, bit in cells.BEAM_BITS.items())
    words = np.stack([cells.padded(grid, WALL) for grid in words])
    row, col = np.moveaxis(arrays["position"], -1, 0)
    fields: dict = {
        "words": words,
        "attackers": _pack_attackers(arrays["attackers"], words.shape[1]) if "attackers" in arrays else None,
        "cell": np.where(row < 0, height * width, row * width + col),
        "frozen_for": arrays.get("frozen"),
        **{name: arrays[name] for name in UNPACKED},
    }
    return State((height, width), capacity=int(arrays["spawned"].sum(axis=1).max()), **fields)


def _pack_attackers(attackers: np.ndarray, num_cells: int) -> np.ndarray:
    packed = np.asarray(bitsets.pack(attackers.reshape(len(attackers), -1, attackers.shape[-1])))
    return np.pad(packed, ((0, 0), (0, num_cells - packed.shape[1]), (0, 0)))
