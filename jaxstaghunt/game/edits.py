"""`Env.edit`: a state with other values of its accessors, and the rest kept consistent.

An edit is impossible if the accessor does not read back the value that it was given.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, PyTree

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.options import is_traced, mapping, refuse_unknown, subset
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.tuning import materialised
from jaxstaghunt.game import cells
from jaxstaghunt.game.constants import FLOOR, HARE, MAX_HEALTH, MAX_TIMER, MAX_TURNS, STAG, WALL, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, as_memory

PerAgent = Int[Array, "N"]

UPPER_LIMITS = {
    **dict.fromkeys(("attack_cooldown", "beam_cooldown", "turns_away", "frozen"), MAX_TIMER),
    **dict.fromkeys(("stags", "hares"), 2**31 - 1),
    "health": MAX_HEALTH,
    "last_action": len(Action) - 1,
}
PRESENCE_FIELDS = "position", "health", "frozen", "turns_away"
AGENT_FIELDS = (
    *dict.fromkeys([*PRESENCE_FIELDS, *UPPER_LIMITS]),
    "facing",
    "pending_reward",
    "last_reward",
    "interacted",
)
CELL_FIELDS = "grid", "damage", "turns_ago", "wounded_by", "sand", *cells.BEAM_BITS
EDITABLE = (*CELL_FIELDS, *AGENT_FIELDS, "turn", "length", "memory")
DERIVED = {
    "active": "edit position or health",
    "can_act": "edit health or frozen",
    "ready": "edit stags or hares",
    "is_over": "edit length",
    "spawned": "who plays is fixed for the episode",
    **dict.fromkeys(("round", "round_start", "waiting", "plays"), "call new_round"),
}


def edit(game: Game, state: State, fields: Mapping[str, Any], strict: bool) -> State:
    """Check the fields, and apply them. With `strict`, raise if the edit is impossible."""
    if name := next((name for name in DERIVED if name in fields), None):
        raise ValueError(f"{name} cannot be edited: {DERIVED[name]}")
    refuse_unknown(fields, EDITABLE, "accessor to edit")
    _refuse_absent_fields(game, fields)
    given = {
        name: as_array_like(name, fields[name], getattr(state, name)) for name in fields if name != "memory"
    }
    edited = _apply_edit(game, with_memory(state, fields.get("memory", {})), given)
    return _refuse_impossible(edited, given) if strict else edited


def _refuse_absent_fields(game: Game, fields: Mapping[str, Any]) -> None:
    """Refuse to edit what this game does not keep, since that would do nothing."""
    if "frozen" in fields and not game.freezes:
        raise ValueError(
            "frozen cannot be edited, since nobody freezes here; make the game with punishment='freeze'"
        )
    if "turns_away" in fields and game.freezes:
        raise ValueError(
            "turns_away cannot be edited, since punishment freezes and removes nobody; edit frozen"
        )
    moves_prey = "grid" in fields or "damage" in fields  # A rule that does may carry the lists along.
    if "wounded_by" in fields and not game.accurate_reward_allocation and not moves_prey:
        raise ValueError(
            "wounded_by cannot be edited alone: only a game with accurate_reward_allocation keeps it"
        )


@jit
def _apply_edit(game: Game, state: State, given: dict[str, Array]) -> State:
    cell_fields = subset(given, CELL_FIELDS)
    state = _edit_agents(game, state, given, _wanted_grid(state, cell_fields))
    return _edit_clock(game, _edit_cells(game, state, cell_fields) if cell_fields else state, given)


def with_memory(state: State, memories: Mapping[str, PyTree]) -> State:
    """Replace the memories of the rules with these names, keeping their shapes and dtypes."""

    def read(name: str) -> PyTree:
        if name not in state.memory:
            raise ValueError(f"no rule called {name} has a memory; it needs initial_memory")
        old, new = state.memory[name], as_memory(name, memories[name])
        wanted, found = map(str, map(jax.tree.structure, (old, new)))
        if wanted != found:
            raise ValueError(f"the memory of {name} must keep the structure {wanted}, not {found}")
        return jax.tree.map(lambda old, new: as_array_like(f"the memory of {name}", new, old), old, new)

    return state.replace(memory=state.memory | {name: read(name) for name in mapping("memory", memories)})


def as_array_like(name: str, values: Any, old: Array) -> Array:
    """Convert to an array like `old`. Refuse what JAX would broadcast or truncate in silence."""
    try:
        values = jnp.asarray(values)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(
            f"{name} must be an array of shape {old.shape}, not {type(values).__name__}"
        ) from None
    if values.shape != old.shape:
        raise ValueError(f"{name} must have shape {old.shape}, not {values.shape}")
    if old.dtype == bool and values.dtype != bool:
        raise TypeError(f"{name} must be booleans, not {values.dtype}")
    if jnp.issubdtype(old.dtype, jnp.integer) and jnp.issubdtype(values.dtype, jnp.inexact):
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    return values.astype(old.dtype)


def _edit_clock(game: Game, state: State, given: Mapping[str, Array]) -> State:
    """Set the turn and the length. Every episode must end, so time only runs forward."""
    if "turn" in given:
        state = state.replace(turn=jnp.clip(given["turn"], state.turn, MAX_TURNS))
    if "length" in given:
        length = jnp.clip(given["length"], 1, jnp.maximum(game.max_turns, state.length))
        state = state.replace(length=jnp.where(state.turn > state.length, state.length, length))
    return state


def _wanted_grid(state: State, given: Mapping[str, Array]) -> Int[Array, "H*W"]:
    """The flat grid that the edit asks for, as if no agent stood in the way."""
    grid = given.get("grid", state.grid).ravel()
    return jnp.where((grid >= FLOOR) & (grid <= HARE), grid, state.grid.ravel())


def _edit_cells(game: Game, state: State, given: Mapping[str, Array]) -> State:
    """Apply the cell fields. What is new on a cell starts afresh, and a deeper wound is a new hit."""
    words = state.words[: game.outside]
    planes = {
        name: materialised(lax.collapse(given[name], 0, 2), state.turn) for name in given if name != "grid"
    }
    grid = _wanted_grid(state, given).at[state.cell].set(FLOOR, mode="drop")
    is_same = grid == state.grid.ravel()
    old_damage, old_age = (jnp.where(is_same, part(words), 0) for part in (cells.damage, cells.age))

    deepest = jnp.maximum(jnp.where(grid == STAG, game.stag_health, game.hare_health) - 1, old_damage)
    damage = jnp.where(grid >= STAG, jnp.clip(planes.get("damage", old_damage), 0, deepest), 0)
    is_sand = planes.get("sand", cells.is_sand(words)) & (grid == FLOOR)
    content = jnp.where(is_sand, cells.SAND | jnp.where(is_same, cells.content(words), 0), grid)
    age = jnp.clip(planes.get("turns_ago", jnp.where(damage > old_damage, 0, old_age)), 0, cells.MAX_AGE)
    beams = sum(planes.get(name, words & bit != 0) * bit for name, bit in cells.BEAM_BITS.items())
    words = cells.pack(content, damage, jnp.where(is_sand | (damage > 0), age, 0))
    words = materialised(words | jnp.where(grid == WALL, 0, beams), state.turn)
    state = state.replace(words=state.words.at[: game.outside].set(words))
    if state.attackers is None:
        return state

    # As in play, any healing clears the list.
    kept = jnp.where((is_same & (damage >= old_damage))[:, None], state.attackers[: game.outside], 0)
    attackers = bitsets.pack(planes["wounded_by"]) if "wounded_by" in planes else kept
    return state.replace(
        attackers=state.attackers.at[: game.outside].set(jnp.where(damage[:, None] > 0, attackers, 0))
    )


def _edit_agents(game: Game, state: State, given: Mapping[str, Array], grid: Int[Array, "cells"]) -> State:
    """Apply the agent fields, on the `grid` of the same edit. Agents that did not spawn stay as they are.

    Those that wait stay off the grid.
    """

    def wanted(name: str) -> Array:
        old = getattr(state, name)
        new = given.get(name, old)
        new = (
            jnp.clip(new, 0, UPPER_LIMITS[name])
            if name in UPPER_LIMITS
            else new % 4
            if name == "facing"
            else new
        )
        return jnp.where(state.plays if name in PRESENCE_FIELDS else state.spawned, new.T, old.T).T

    edited = state.replace(
        **{name: wanted(name) for name in AGENT_FIELDS if name in given and name not in PRESENCE_FIELDS}
    )
    if given.keys().isdisjoint(PRESENCE_FIELDS):
        return edited
    position, health, frozen, turns_away = map(wanted, PRESENCE_FIELDS)
    leaves = state.active & ((health == 0) | jnp.all(position == -1, axis=1)) & (not game.freezes)
    cell = jnp.where(leaves, game.outside, state.cell)
    if "position" in given:
        cell = _move_agents(game, cell, jnp.where(leaves[:, None], -1, position), grid)
    if game.freezes:
        return _edit_freezing(game, edited.replace(cell=cell), health, frozen)
    is_on_grid = cell != game.outside
    return edited.replace(
        cell=cell,
        health=jnp.where(is_on_grid, jnp.where(health > 0, health, game.agent_health), 0),
        turns_away=jnp.where(is_on_grid, 0, turns_away),
    )


def _move_agents(
    game: Game, cell: PerAgent, position: Int[Array, "N 2"], grid: Int[Array, "cells"]
) -> PerAgent:
    """Move all agents at once, so that two can swap. Those who would collide stay, and may stop others."""
    row, col = position.T
    is_inside = (row >= 0) & (row < game.height) & (col >= 0) & (col < game.width)
    target = jnp.where(is_inside, row * game.width + col, game.outside)

    def collides(target: PerAgent) -> Array:
        return (target != cell) & (jnp.sum(target == target[:, None], axis=1) > 1)

    return jax.lax.while_loop(
        lambda target: collides(target).any(),
        lambda target: jnp.where(collides(target), cell, target),
        jnp.where(is_inside & (grid[target] == FLOOR), target, cell),
    )


def _edit_freezing(game: Game, state: State, health: PerAgent, frozen: PerAgent) -> State:
    """Keep an agent frozen just when it has no health. A changed timer decides, or else its health."""
    is_frozen = state.plays & jnp.where(frozen != state.frozen, frozen > 0, health == 0)
    return state.replace(
        health=jnp.where(is_frozen | ~state.plays, 0, jnp.where(health > 0, health, game.agent_health)),
        frozen_for=jnp.where(is_frozen, jnp.where(frozen > 0, frozen, game.freeze_duration), 0),
    )


def _refuse_impossible(state: State, given: Mapping[str, Array]) -> State:
    """Raise if an accessor does not read back: at once, or from a callback if the values are traced."""
    pairs = {name: (values, getattr(state, name)) for name, values in given.items()}
    if not any(map(is_traced, jax.tree.leaves(pairs))):
        _raise_on_mismatch(pairs)
        return state

    def check(pairs: Mapping[str, tuple[Array, Array]], turn: Array) -> Array:
        _raise_on_mismatch(pairs)
        return turn  # It passes through the callback, so that the compiler cannot leave that out.

    turn = jax.pure_callback(check, state.turn, pairs, state.turn, vmap_method="broadcast_all")
    return state.replace(turn=turn)


def _raise_on_mismatch(pairs: Mapping[str, tuple[Array, Array]]) -> None:
    for name, (wanted, result) in jax.tree.map(np.asarray, pairs).items():
        if np.any(wanted != result):
            index = tuple(np.argwhere(wanted != result)[0].tolist())
            where = f"{name}{list(index) if index else ''}"
            raise ValueError(
                f"impossible edit: {where} cannot be {wanted[index]}, and would be {result[index]}"
            )
