"""A batch of states as named NumPy arrays. Like a snapshot, this form outlives the packed layout."""

import dataclasses
from collections.abc import Mapping

import jax
import numpy as np

from jaxstaghunt.game import bitsets, cells
from jaxstaghunt.game.constants import FLOOR, WALL
from jaxstaghunt.game.state import State

PACKED = ("shape", "capacity", "words", "attackers", "cell", "frozen_for")
AS_THEY_ARE = [field.name for field in dataclasses.fields(State) if field.name not in PACKED]


def to_arrays(states: State) -> dict[str, np.ndarray]:
    """Maps are `[E, H, W]`, and an agent off the grid has the position -1."""
    height, width = states.shape
    words = np.asarray(states.words)[:, : height * width].reshape(-1, height, width)
    arrays = {
        name: getattr(states, name)
        for name in (*AS_THEY_ARE, *cells.BEAM_BITS, "sand", "turns_ago", "position")
    }
    arrays = jax.tree.map(np.asarray, arrays)
    arrays |= {name: np.asarray(getattr(states, name), np.uint8) for name in ("grid", "damage")}
    arrays["waiting"] = np.where(arrays["sand"], cells.species(words), FLOOR).astype(np.uint8)
    if states.frozen_for is not None:
        arrays["frozen"] = np.asarray(states.frozen)
    if states.attackers is not None:
        arrays["attackers"] = np.asarray(states.wounded_by)
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> State:
    """The states that `to_arrays` was given, with NumPy leaves."""
    _, height, width = arrays["grid"].shape
    content = np.where(arrays["sand"], cells.SAND | arrays["waiting"], arrays["grid"]).astype(np.int32)
    words = cells.pack(content, arrays["damage"].astype(np.int32), arrays["turns_ago"])
    words |= sum(arrays[name] * np.int32(bit) for name, bit in cells.BEAM_BITS.items())
    words = np.stack([cells.padded(grid, WALL) for grid in words])
    row, col = np.moveaxis(arrays["position"], -1, 0)
    fields: dict = {
        "words": words,
        "attackers": _packed(arrays["attackers"], words.shape[1]) if "attackers" in arrays else None,
        "cell": np.where(row < 0, height * width, row * width + col),
        "frozen_for": arrays.get("frozen"),
        **{name: arrays[name] for name in AS_THEY_ARE},
    }
    return State((height, width), capacity=int(arrays["spawned"].sum(axis=1).max()), **fields)


def _packed(attackers: np.ndarray, num_cells: int) -> np.ndarray:
    packed = np.asarray(bitsets.pack(attackers.reshape(len(attackers), -1, attackers.shape[-1])))
    return np.pad(packed, ((0, 0), (0, num_cells - packed.shape[1]), (0, 0)))
