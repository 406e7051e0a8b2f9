"""The state of an episode, its grid as flat masks, and the events of a turn."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxstaghunt._core import bitsets
from jaxstaghunt.game import cells, geometry
from jaxstaghunt.game.constants import FLOOR, IntLike
from jaxstaghunt.game.parameters import Game

CellMask = Bool[Array, "cells"]


class Round(NamedTuple):
    """The round that is being played, in a game whose rules make rounds."""

    number: Int[Array, ""]
    start: Int[Array, ""]  # The turns that were played before it.
    waiting: Bool[Array, "N"]


class State(struct.PyTreeNode):
    """Everything about an episode at one moment, as a pytree. Change it with `Env.edit`.

    The documented attributes work under `jit` and on a batch of states. The other fields are private.

    Attributes:
        turn: The number of turns played.
        length: The number of turns that this episode lasts.
        spawned: Whether each agent was drawn to play this episode.
        facing: Each agent's direction: 0 north, 1 east, 2 south, 3 west.
        health: Each agent's health. It is 0 off the grid, and while frozen.
        turns_away: The turns since each agent was removed, or 0.
        attack_cooldown: The turns that each agent must still wait to `ATTACK`.
        beam_cooldown: The turns that each agent must still wait to `PUNISH`.
        stags: The stags that each agent has defeated in this episode.
        hares: The hares that each agent has defeated in this episode.
        pending_reward: Each agent's shares of others' catches, which the next turn will pay.
        last_reward: Each agent's reward in the latest turn.
        last_action: Each agent's move in the latest turn, or `NOOP` if it was refused.
        interacted: Whether the latest turn paid each agent a positive `pending_reward`.
        memory: The memory of each rule that keeps one, under the name of its class.
    """

    shape: tuple[int, int] = struct.field(pytree_node=False)
    capacity: int = struct.field(pytree_node=False)  # Upper bound on spawned agents.
    turn: Int[Array, ""]
    length: Int[Array, ""]
    words: cells.Cells
    attackers: bitsets.Bitset | None  # For each cell; kept only with `accurate_reward_allocation`.

    spawned: Bool[Array, "N"]
    cell: Int[Array, "N"]  # `game.outside` for an agent that is off the grid.
    facing: Int[Array, "N"]
    health: Int[Array, "N"]
    turns_away: Int[Array, "N"]
    frozen_for: Int[Array, "N"] | None  # Kept only where punishment freezes.
    attack_cooldown: Int[Array, "N"]
    beam_cooldown: Int[Array, "N"]
    stags: Int[Array, "N"]
    hares: Int[Array, "N"]
    pending_reward: Float[Array, "N"]
    last_reward: Float[Array, "N"]
    last_action: Int[Array, "N"]
    interacted: Bool[Array, "N"]
    memory: dict[str, PyTree]
    choices: dict[str, Int[Array, "N"]]  # The latest, of each rule that offers any.
    current_round: Round | None

    @property
    def is_over(self) -> Bool[Array, ""]:
        """Whether the episode has reached its length."""
        return self.turn >= self.length

    @property
    def active(self) -> Bool[Array, "N"]:
        """Whether each agent is on the grid, though perhaps frozen."""
        return self.health > 0 if self.frozen_for is None else (self.health > 0) | (self.frozen_for > 0)

    @property
    def round(self) -> Int[Array, ""]:
        """The number of the round, from 0. An episode is one round unless a rule makes more."""
        return jnp.zeros_like(self.turn) if self.current_round is None else self.current_round.number

    @property
    def round_start(self) -> Int[Array, ""]:
        """The turns that were played before this round."""
        return jnp.zeros_like(self.turn) if self.current_round is None else self.current_round.start

    @property
    def waiting(self) -> Bool[Array, "N"]:
        """Whether each agent has spawned, but sits this round out. It is off the grid, yet not removed."""
        return jnp.zeros_like(self.spawned) if self.current_round is None else self.current_round.waiting

    @property
    def plays(self) -> Bool[Array, "N"]:
        """Whether each agent takes part in this round, though perhaps removed or frozen."""
        return self.spawned if self.current_round is None else self.spawned & ~self.current_round.waiting

    @property
    def frozen(self) -> Int[Array, "N"]:
        """The turns until each agent thaws, or 0."""
        return jnp.zeros_like(self.health) if self.frozen_for is None else self.frozen_for

    @property
    def can_act(self) -> Bool[Array, "N"]:
        """Whether each agent's next action counts. One that thaws acts in that same turn."""
        return self.active if self.frozen_for is None else self.active & (self.frozen_for <= 1)

    @property
    def ready(self) -> Bool[Array, "N"]:
        """Whether each agent has defeated any prey in this episode."""
        return (self.stags > 0) | (self.hares > 0)

    @property
    def position(self) -> Int[Array, "N 2"]:
        """Each agent's row and column, or -1 off the grid."""
        position = jnp.stack(geometry.row_col(self.cell, self.shape[1]), axis=-1)
        return jnp.where(self.active[..., None], position, -1)

    @property
    def grid(self) -> Int[Array, "H W"]:
        """What each cell holds: 0 floor, 1 wall, 2 stag, 3 hare."""
        return jnp.where(self.sand, FLOOR, cells.content(self._planes))

    @property
    def damage(self) -> Int[Array, "H W"]:
        """The health that each cell's stag or hare has lost."""
        return cells.damage(self._planes)

    @property
    def turns_ago(self) -> Int[Array, "H W"]:
        """The turns since the latest hit, for a wound, or since the defeat, for sand. Otherwise 0."""
        return cells.age(self._planes)

    @property
    def wounded_by(self) -> Bool[Array, "H W N"]:
        """Who has wounded each cell's prey. It is all false without `accurate_reward_allocation`."""
        *batch, num_agents = self.cell.shape
        if self.attackers is None:
            return jnp.zeros((*batch, *self.shape, num_agents), bool)
        listed = bitsets.unpack(self.attackers[..., : self.shape[0] * self.shape[1], :], num_agents)
        return listed.reshape(*batch, *self.shape, num_agents)

    @property
    def sand(self) -> Bool[Array, "H W"]:
        """Whether each cell is sand: floor on which prey was lately defeated, and none can appear."""
        return cells.is_sand(self._planes)

    @property
    def attack_beams(self) -> Bool[Array, "H W"]:
        """Whether an `ATTACK` covered each cell in the latest turn."""
        return self._planes & cells.ATTACK_BEAM != 0

    @property
    def punish_beams(self) -> Bool[Array, "H W"]:
        """Whether a `PUNISH` covered each cell in the latest turn."""
        return self._planes & cells.PUNISH_BEAM != 0

    @property
    def _planes(self) -> Int[Array, "H W"]:
        height, width = self.shape
        return self.words[..., : height * width].reshape(*self.words.shape[:-1], height, width)


class Terrain:
    """The grid as flat arrays, so that code outside the game need not know how a cell is packed.

    `state.cell` indexes them. From `game.outside` on they are padding, which is wall.
    """

    def __init__(self, state: State) -> None:
        self._words = state.words

    def __len__(self) -> int:
        return len(self._words)

    def holds(self, content: IntLike) -> CellMask:
        """Whether each cell holds `content`, which is `WALL`, `STAG` or `HARE`."""
        return cells.content(self._words) == content

    def awaits(self, species: int) -> CellMask:
        """Whether each cell is sand whose prey of this species has yet to return."""
        return self.holds(cells.SAND | species)

    @property
    def is_open(self) -> CellMask:
        return cells.is_open(self._words)

    @property
    def is_sand(self) -> CellMask:
        return cells.is_sand(self._words)

    @property
    def has_just_fallen(self) -> CellMask:
        """Whether each cell's prey was defeated in the turn just played."""
        return self.is_sand & (cells.age(self._words) == 0)

    @property
    def damage(self) -> Int[Array, "cells"]:
        return cells.damage(self._words)

    @property
    def in_attack_beam(self) -> CellMask:
        return self._words & cells.ATTACK_BEAM != 0

    @property
    def in_punish_beam(self) -> CellMask:
        return self._words & cells.PUNISH_BEAM != 0


class Events(struct.PyTreeNode):
    """What each agent did in one turn.

    Attributes:
        stag_hits: Each agent's hits that took health from a stag.
        hare_hits: Each agent's hits that took health from a hare.
        stags: The stags that each agent defeated.
        hares: The hares that each agent defeated.
        shares: At `[i, j]`, what `j` earned from the prey that `i` defeated. The diagonal is paid in this
            turn, and the rest in the next.
        costs: What each agent paid to attack or punish.
        punished: At `[i, j]`, whether `i` hit `j` with `PUNISH`.
        removed: Whether each agent was punished off the grid in this turn.
        unknown_action: Whether each agent could act, but its action was not from 0 to `A - 1`.
    """

    stag_hits: Int[Array, "N"]
    hare_hits: Int[Array, "N"]
    stags: Int[Array, "N"]
    hares: Int[Array, "N"]
    shares: Float[Array, "N N"]
    costs: Float[Array, "N"]
    punished: Bool[Array, "N N"]
    removed: Bool[Array, "N"]
    unknown_action: Bool[Array, "N"]


def permute_agents(state: State, roles: Int[Array, "N"]) -> State:
    """Put agent `i` in the place of agent `roles[i]`. Lists of attackers and rules' memories stay as is."""
    shared = ("shape", "capacity", "turn", "length", "words", "attackers", "memory", "current_round")
    per_agent = {name: field for name, field in vars(state).items() if name not in shared}
    now = state.current_round and state.current_round._replace(waiting=state.waiting[roles])
    return state.replace(**jax.tree.map(lambda field: field[roles], per_agent), current_round=now)


def as_memory(name: str, memory: PyTree) -> PyTree:
    """Convert a rule's memory to strongly typed arrays, so that a loop's carry keeps its type."""

    def as_array(leaf: Any) -> Array:
        dtype = leaf.dtype if hasattr(leaf, "dtype") else np.dtype(type(leaf))
        if not jnp.issubdtype(dtype, jnp.number) and not jnp.issubdtype(dtype, bool):
            raise TypeError(f"the memory of {name} must hold numbers or arrays of them, not {leaf!r}")
        return jnp.asarray(leaf, jnp.result_type(leaf))

    return jax.tree.map(as_array, memory)


def no_events(game: Game) -> Events:
    """The events of a turn in which nothing happened."""
    size = game.num_agents
    counts, flags = jnp.zeros(size, jnp.int32), jnp.zeros(size, bool)
    return Events(
        stag_hits=counts,
        hare_hits=counts,
        stags=counts,
        hares=counts,
        shares=jnp.zeros((size, size), jnp.float32),
        costs=jnp.zeros(size, jnp.float32),
        punished=jnp.zeros((size, size), bool),
        removed=flags,
        unknown_action=flags,
    )


def empty_state(game: Game, words: cells.Cells) -> State:
    """The state at turn 0 on this grid, before any agent has spawned."""
    size = game.num_agents
    counts, rewards, flags = (jnp.zeros(size, dtype) for dtype in (jnp.int32, jnp.float32, bool))
    attackers = jnp.zeros((len(words), bitsets.num_words(size)), jnp.uint32)
    return State(
        shape=(game.height, game.width),
        capacity=game.num_agents_to_spawn,
        turn=jnp.int32(0),
        length=game.max_turns,
        words=words,
        attackers=attackers if game.accurate_reward_allocation else None,
        spawned=flags,
        cell=counts + game.outside,
        facing=counts,
        health=counts,
        turns_away=counts,
        frozen_for=counts if game.freezes else None,
        attack_cooldown=counts,
        beam_cooldown=counts,
        stags=counts,
        hares=counts,
        pending_reward=rewards,
        last_reward=rewards,
        last_action=counts,
        interacted=flags,
        memory={},
        choices={},
        current_round=None,
    )
