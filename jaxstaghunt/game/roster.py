"""Who the agents are: their kinds, their traits, and what a resource is worth to each."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxstaghunt._core.options import (
    Boolean,
    Integer,
    Real,
    accepts,
    checked,
    complaint,
    option,
    plain,
    swept,
    text,
)
from jaxstaghunt.game.constants import MAX_AGENTS

TRAITS = ("can_hunt", "can_receive_shared_reward", "exclusive_reward")
VALUES = ("stag_reward", "hare_reward")


@dataclasses.dataclass(frozen=True)
class RosterEntry:
    """One entry of `agent_config`."""

    kind: str = option(
        "A", text, "the agent's group, which others can see; by default a kind shares networks in training"
    )
    can_hunt: bool = swept(True, Boolean(), "whether its ATTACK harms stags; every agent can harm hares")
    can_receive_shared_reward: bool = swept(
        True, Boolean(), "whether it gets a share of the resources that others defeat"
    )
    exclusive_reward: bool = swept(
        False, Boolean(), "whether it keeps the whole reward of the resources that it defeats"
    )
    stag_reward: float | None = swept(None, Real(), "what a stag is worth to this agent", unset="the game's")
    hare_reward: float | None = swept(None, Real(), "what a hare is worth to this agent", unset="the game's")


class Roster(struct.PyTreeNode):
    """The parameter `agent_config` as arrays. Everything but the kinds is swept."""

    kinds: tuple[str, ...] = struct.field(pytree_node=False)
    can_hunt: Bool[Array, "N"]
    can_receive_shared_reward: Bool[Array, "N"]
    exclusive_reward: Bool[Array, "N"]
    own_values: Float[Array, "N 2"]
    has_own_values: Bool[Array, "N 2"]

    @property
    def kind_names(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.kinds)))

    @property
    def kind_ids(self) -> np.ndarray:
        """Each agent's kind, numbered in sorted order of the names."""
        return np.array([self.kind_names.index(kind) for kind in self.kinds], np.int32)

    @property
    def teammates(self) -> np.ndarray:
        """A row for each agent: the others of its kind in id order, padded with -1 to the longest row."""
        is_mate = (self.kind_ids == self.kind_ids[:, None]) & ~np.eye(len(self.kinds), dtype=bool)
        return _padded_ids(is_mate, is_mate.sum(axis=1).max())

    @property
    def enemies(self) -> np.ndarray:
        """A row for each agent: those of other kinds in id order, padded with -1 to one less than all."""
        return _padded_ids(self.kind_ids != self.kind_ids[:, None], len(self.kinds) - 1)

    def to_list(self) -> list[dict[str, Any]]:
        """The list of dicts from which `read_roster` gives this roster."""
        return [self._entry(agent) for agent in range(len(self.kinds))]

    def _entry(self, agent: int) -> dict[str, Any]:
        traits = {trait: plain(getattr(self, trait))[agent] for trait in TRAITS}
        values = zip(VALUES, plain(self.own_values)[agent], plain(self.has_own_values)[agent], strict=True)
        return {"kind": self.kinds[agent], **traits, **{name: value for name, value, own in values if own}}


def _padded_ids(is_member: np.ndarray, slots: int) -> np.ndarray:
    """List the true columns of each row in `slots` places, padded with -1."""
    ids = np.argsort(~is_member, axis=1, kind="stable")[:, :slots]
    return np.where(np.take_along_axis(is_member, ids, axis=1), ids, -1).astype(np.int32)


def _in_id_order(name: str, entries: Mapping) -> list:
    agent_id = Integer(0, len(entries) - 1)
    by_id = {agent_id(f"{name} keyed by id: each id", key): entry for key, entry in entries.items()}
    if len(by_id) < len(entries):
        raise ValueError(f"{name} gives an id twice")
    return [{} if by_id[agent] is None else by_id[agent] for agent in sorted(by_id)]


@accepts("a list with a dict of roster keys for each agent")
def read_roster(name: str, entries: Any) -> Roster:
    """Check `agent_config`, which is a list of dicts or a dict of them whose keys are the ids."""
    if isinstance(entries, Mapping):
        entries = _in_id_order(name, entries)
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise TypeError(complaint(name, "a list with one dict for each agent", entries))
    if not 1 <= len(entries) <= MAX_AGENTS:
        raise ValueError(f"{name} must list from 1 to {MAX_AGENTS} agents, not {len(entries)}")
    members = [
        RosterEntry(**checked(RosterEntry, entry, f"{name}[{agent}] ")) for agent, entry in enumerate(entries)
    ]
    values = [[getattr(member, species) for species in VALUES] for member in members]
    return Roster(
        kinds=tuple(member.kind for member in members),
        own_values=jnp.array([[0 if own is None else own for own in row] for row in values], jnp.float32),
        has_own_values=jnp.array([[own is not None for own in row] for row in values]),
        **{trait: jnp.array([getattr(member, trait) for member in members]) for trait in TRAITS},
    )
