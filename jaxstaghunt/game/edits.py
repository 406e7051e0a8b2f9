"""A state with other values of its accessors. An edit is impossible where it does not read back."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxstaghunt._core.modes import jit
from jaxstaghunt._core.options import is_traced, mapping, refuse_unknown, take
from jaxstaghunt.game import edited_agents, edited_cells
from jaxstaghunt.game.constants import MAX_TURNS
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, as_memory

EDITABLE = (*edited_cells.FIELDS, *edited_agents.FIELDS, "turn", "length", "memory")
DERIVED = {
    "active": "edit position or health",
    "can_act": "edit health or frozen",
    "ready": "edit stags or hares",
    "is_over": "edit length",
    "spawned": "who plays is fixed for the episode",
}


def edit(game: Game, state: State, fields: Mapping[str, Any], strict: bool) -> State:
    for name in take(DERIVED, fields):
        raise ValueError(f"{name} cannot be edited: {DERIVED[name]}")
    refuse_unknown(fields, EDITABLE, "accessor to edit")
    _refuse_lacking(game, fields)
    given = {name: like(name, fields[name], getattr(state, name)) for name in fields if name != "memory"}
    edited = _edited(game, with_memory(state, fields.get("memory", {})), given)
    return _refusing_impossible(edited, given) if strict else edited


def _refuse_lacking(game: Game, fields: Mapping[str, Any]) -> None:
    """An edit of what this game does not keep would do nothing. Prey that moves may take its list along."""
    if "frozen" in fields and not game.freezes:
        raise ValueError(
            "frozen cannot be edited, since nobody freezes here; make the game with punishment='freeze'"
        )
    if "turns_away" in fields and game.freezes:
        raise ValueError(
            "turns_away cannot be edited, since punishment freezes and removes nobody; edit frozen"
        )
    if (
        "wounded_by" in fields
        and not game.accurate_reward_allocation
        and fields.keys().isdisjoint(["grid", "damage"])
    ):
        raise ValueError(
            "wounded_by cannot be edited alone: only a game with accurate_reward_allocation keeps it"
        )


@jit
def _edited(game: Game, state: State, given: dict[str, Array]) -> State:
    of_cells = take(given, edited_cells.FIELDS)
    state = edited_agents.edit(game, state, given, edited_cells.wanted_grid(state, of_cells))
    return _with_clock(game, edited_cells.edit(game, state, of_cells) if of_cells else state, given)


def with_memory(state: State, memories: Mapping[str, Any]) -> State:
    """Of the rules with these names."""

    def read(name: str) -> Any:
        if name not in state.memory:
            raise ValueError(f"no rule called {name} has a memory; it needs initial_memory")
        old, new = state.memory[name], as_memory(name, memories[name])
        wanted, found = map(str, map(jax.tree.structure, (old, new)))
        if wanted != found:
            raise ValueError(f"the memory of {name} must keep the structure {wanted}, not {found}")
        return jax.tree.map(lambda old, new: like(f"the memory of {name}", new, old), old, new)

    return state.replace(memory=state.memory | {name: read(name) for name in mapping("memory", memories)})


def like(name: str, values: Any, old: Array) -> Array:
    """Refuse a shape or a dtype that JAX would broadcast or truncate in silence."""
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


def _with_clock(game: Game, state: State, given: Mapping[str, Array]) -> State:
    """Every episode must end, so time only runs forward, and one that has ended stays so."""
    if "turn" in given:
        state = state.replace(turn=jnp.clip(given["turn"], state.turn, MAX_TURNS))
    if "length" in given:
        length = jnp.clip(given["length"], 1, jnp.maximum(game.max_turns, state.length))
        state = state.replace(length=jnp.where(state.turn > state.length, state.length, length))
    return state


def _refusing_impossible(state: State, given: Mapping[str, Array]) -> State:
    pairs = {name: (values, getattr(state, name)) for name, values in given.items()}
    if not any(map(is_traced, jax.tree.leaves(pairs))):
        _complain(pairs)
        return state
    # The turn passes through the callback, so that the compiler cannot leave it out.
    turn = jax.pure_callback(
        lambda pairs, turn: _complain(pairs) or turn,
        state.turn,
        pairs,
        state.turn,
        vmap_method="broadcast_all",
    )
    return state.replace(turn=turn)


def _complain(pairs: Mapping[str, Any]) -> Any:
    for name, (wanted, result) in jax.tree.map(np.asarray, pairs).items():
        for index in map(tuple, np.argwhere(wanted != result).tolist()):
            where = f"{name}{list(index) if index else ''}"
            raise ValueError(
                f"impossible edit: {where} cannot be {wanted[index]}, and would be {result[index]}"
            )
