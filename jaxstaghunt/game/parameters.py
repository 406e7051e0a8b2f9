"""Every parameter of the game, with its default, its range and its meaning."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxstaghunt._core.options import (
    Boolean,
    Choice,
    Integer,
    ListOf,
    Real,
    accepts,
    complaint,
    option,
    swept,
)
from jaxstaghunt.game.constants import (
    MAX_AGENTS,
    MAX_BEAM,
    MAX_HEALTH,
    MAX_PATCHES,
    MAX_SIDE,
    MAX_TIMER,
    MAX_TURNS,
    Action,
)
from jaxstaghunt.game.maps import read_map
from jaxstaghunt.game.roster import Roster, read_roster

CHANCE = Real(0, 1)
HEALTH = Integer(1, MAX_HEALTH)
TIMER = Integer(0, MAX_TIMER)


@accepts("[row, col]")
def read_point(name: str, value: object) -> tuple[int, int]:
    point = ListOf(Integer(0, MAX_SIDE - 1))(name, value)
    if len(point) != 2:
        raise ValueError(complaint(name, "[row, col]", value))
    return point


class Game(struct.PyTreeNode):
    """The rules in force. Sizes and switches are static; swept parameters are leaves.

    `build.make_game` settles the defaults that are None here, since they depend on other parameters.
    """

    height: int = option(13, Integer(1, MAX_SIDE), "rows of the grid, including the wall round it")
    width: int = option(13, Integer(1, MAX_SIDE), "columns of the grid, including the wall round it")
    map: tuple[str, ...] | None = option(
        None,
        read_map,
        "a fixed grid: `W` wall, `.` floor, `P` spawn point, `1` stag, `2` hare, `a` stag or hare",
    )
    wall_density: Array = swept(
        0.0, CHANCE, "probability of a wall on each inner cell whose row and column are both even"
    )

    resource_density: Array = swept(
        0.15, CHANCE, "probability that a free cell starts with a resource, which is a stag or a hare"
    )
    resource_patches: int = option(
        0, Integer(0, MAX_PATCHES), "number of patches in which resources start; with 0 they are scattered"
    )
    patch_radius: Array = swept(1.0, Real(0, MAX_TIMER), "radius of a patch, in cells (Euclidean, inclusive)")
    patch_distance: Array = swept(
        0.0, Real(0, MAX_TIMER), "least distance between the centres of two patches, in cells (Euclidean)"
    )
    stag_probability: Array = swept(0.5, CHANCE, "probability that a resource is a stag and not a hare")
    stag_reward: Array = swept(100.0, Real(), "reward for a stag, divided among the agents that share it")
    hare_reward: Array = swept(3.0, Real(), "reward for a hare, divided among the agents that share it")
    stag_health: Array = swept(2, HEALTH, "hits needed to defeat a stag")
    hare_health: Array = swept(1, HEALTH, "hits needed to defeat a hare")
    health_regeneration_rate: Array = swept(
        1, Integer(0, MAX_HEALTH), "health that a wounded resource regains in each turn"
    )
    heal_delay: Array = swept(1, TIMER, "turns from a resource's latest hit until it starts to heal")
    stag_regeneration_cooldown: Array = swept(
        1, TIMER, "turns that a defeated stag stays away before it comes back"
    )
    hare_regeneration_cooldown: Array = swept(
        1, TIMER, "turns that a defeated hare stays away before it comes back"
    )
    site_cooldown: Array = swept(
        10, TIMER, "turns for which no resource appears on a cell where one was defeated"
    )
    resource_respawn: str = option(
        None,
        Choice("elsewhere", "in_place", "off"),
        "where a defeated resource comes back: on a random cell, on its own cell, or never",
        unset="in_place with a map, else elsewhere",
    )

    num_agents: int = option(
        None,
        Integer(1, MAX_AGENTS),
        "number of agents on the roster; any but the id's gives identical agents of kind A",
        unset="the id's",
    )
    num_agents_to_spawn: int = option(
        None,
        Integer(1, MAX_AGENTS),
        "number of agents drawn from the roster to play each episode",
        unset="the id's, or all of a new roster",
    )
    agent_config: Roster = swept(
        None, read_roster, "the roster: each agent's kind, traits and own rewards", unset="the id's"
    )
    agent_health: Array = swept(5, HEALTH, "hits by PUNISH needed to remove or freeze an agent")
    punishment: str = option(
        "remove",
        Choice("remove", "freeze"),
        "whether an agent with no health left is removed from the grid or frozen on it",
    )
    freeze_duration: Array = swept(25, Integer(1, MAX_TIMER), "turns until a frozen agent thaws")
    respawn_lag: Array = swept(
        10, Integer(1, MAX_TIMER), "turns that a removed agent misses before it comes back"
    )
    random_agent_spawning: bool = option(
        True,
        Boolean(),
        "start agents on random cells with random facings, instead of fixed cells facing north",
    )
    spawn_points: tuple[tuple[int, int], ...] | None = option(
        None, ListOf(read_point), "the cells on which agents may start"
    )

    simplified_movement: bool = option(True, Boolean(), "turn an agent that steps to face the way it went")
    disabled_actions: tuple[str, ...] | None = option(
        None,
        ListOf(Choice(*list(Action.__members__)[1:])),
        "actions that are always masked, and are played as NOOP",
    )
    area_attack: bool = option(
        True, Boolean(), "let ATTACK cover the 3 x 3 cells ahead of the agent, its own row included"
    )
    single_tile_attack: bool = option(
        True, Boolean(), "without area_attack, make ATTACK a line if true, and a fan if false"
    )
    attack_range: int = option(3, Integer(1, MAX_BEAM), "length of ATTACK's line, in cells")
    attack_radius: int = option(
        0, Integer(0, MAX_BEAM), "cells by which ATTACK's line is widened on each side"
    )
    attack_cooldown: Array = swept(1, TIMER, "turns that an agent must wait after an ATTACK before the next")
    attack_cost: Array = swept(0.0, Real(), "reward lost for each ATTACK, whether or not it hits")
    punish_shape: str = option("fan", Choice("fan", "box"), "shape of the PUNISH beam")
    punish_victims: str = option(
        "all", Choice("all", "first"), "whether PUNISH hits all agents in its beam, or only the nearest"
    )
    beam_length: int = option(
        3, Integer(1, MAX_BEAM), "length of the PUNISH beam, and of ATTACK's fan, in cells"
    )
    beam_radius: int = option(
        2, Integer(0, MAX_BEAM), "cells that the PUNISH beam, and ATTACK's fan, reach to each side"
    )
    beam_cooldown: Array = swept(3, TIMER, "turns that an agent must wait after a PUNISH before the next")
    punish_cost: Array = swept(0.1, Real(), "reward lost for each PUNISH, whether or not it hits")

    reward_sharing_radius: Array = swept(
        2,
        Integer(0, MAX_TIMER),
        "agents within this many rows and columns of a defeated resource share its reward",
    )
    accurate_reward_allocation: bool = option(
        False,
        Boolean(),
        "share a reward among the agents that wounded the resource, instead of those near it",
    )
    max_turns: Array = swept(50, Integer(1, MAX_TURNS), "length of an episode, in turns")
    random_max_turns: bool = option(
        False, Boolean(), "draw each episode's length uniformly from 1 to max_turns"
    )

    @property
    def outside(self) -> int:
        """The cell number that stands for everywhere off the grid: the one after the last."""
        return self.height * self.width

    @property
    def freezes(self) -> bool:
        return self.punishment == "freeze"

    @property
    def values(self) -> Float[Array, "N 2"]:
        """What a stag and a hare, in that order, are worth to each agent."""
        roster, common = self.agent_config, jnp.stack([self.stag_reward, self.hare_reward])
        return jnp.where(roster.has_own_values, roster.own_values, common)

    @property
    def prize(self) -> Float[Array, ""]:
        """The size of the largest value or cost, or 1 if all are 0: a natural unit of reward."""
        costs = jnp.stack([self.attack_cost, self.punish_cost])
        largest = jnp.abs(jnp.append(self.values, costs)).max()
        return jnp.where(largest > 0, largest, 1)
