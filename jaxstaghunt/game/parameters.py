"""Every parameter of the game, with its default, its range and its meaning."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from jaxstaghunt._core.options import Boolean, Choice, Integer, ListOf, Real, complaint, option, swept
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


def read_point(name: str, value: object) -> tuple[int, int]:
    point = ListOf(Integer(0, MAX_SIDE - 1))(name, value)
    if len(point) != 2:
        raise ValueError(complaint(name, "[row, col]", value))
    return point


class Game(struct.PyTreeNode):
    """The rules in force. Sizes and switches are static; swept parameters are leaves.

    `build.make_game` settles the defaults that are None here, since they depend on other parameters.
    """

    height: int = option(13, Integer(1, MAX_SIDE), "rows, border wall included")
    width: int = option(13, Integer(1, MAX_SIDE), "columns, border wall included")
    map: tuple[str, ...] | None = option(None, read_map, "ASCII map: text, a list of rows, or a path")
    wall_density: Array = swept(0.0, CHANCE, "chance of a wall on a cell whose row and column are even")

    resource_density: Array = swept(0.15, CHANCE, "chance of a resource on a free cell at reset")
    resource_patches: int = option(0, Integer(0, MAX_PATCHES), "above 0, resources start in so many patches")
    patch_radius: Array = swept(1.0, Real(0, MAX_TIMER), "Euclidean radius of a patch, inclusive")
    patch_distance: Array = swept(
        0.0, Real(0, MAX_TIMER), "least Euclidean distance between patches' centres"
    )
    stag_probability: Array = swept(0.5, CHANCE, "chance that a resource is a stag")
    stag_reward: Array = swept(100.0, Real(), "value of a stag")
    hare_reward: Array = swept(3.0, Real(), "value of a hare")
    stag_health: Array = swept(2, HEALTH, "hits that defeat a stag")
    hare_health: Array = swept(1, HEALTH, "hits that defeat a hare")
    health_regeneration_rate: Array = swept(1, Integer(0, MAX_HEALTH), "health that a wound heals a turn")
    heal_delay: Array = swept(1, TIMER, "healing starts this many turns after the last hit")
    stag_regeneration_cooldown: Array = swept(1, TIMER, "turns that a defeated stag stays away")
    hare_regeneration_cooldown: Array = swept(1, TIMER, "turns that a defeated hare stays away")
    site_cooldown: Array = swept(10, TIMER, "turns for which the cell of a defeat takes no resource")
    resource_respawn: str = option(
        None, Choice("elsewhere", "in_place", "off"), "where resources return: elsewhere; in_place with a map"
    )

    num_agents: int = option(None, Integer(1, MAX_AGENTS), "agents on the roster")
    num_agents_to_spawn: int = option(None, Integer(1, MAX_AGENTS), "agents drawn for each episode")
    agent_config: Roster = swept(None, read_roster, "a list with each agent's kind and traits")
    agent_health: Array = swept(5, HEALTH, "punishments that remove or freeze an agent")
    punishment: str = option("remove", Choice("remove", "freeze"), "what happens to an agent at 0 health")
    freeze_duration: Array = swept(25, Integer(1, MAX_TIMER), "a frozen agent thaws this many turns later")
    respawn_lag: Array = swept(10, Integer(1, MAX_TIMER), "turns that a removed agent misses")
    random_agent_spawning: bool = option(True, Boolean(), "spawn on random cells with random facings")
    spawn_points: tuple[tuple[int, int], ...] | None = option(None, ListOf(read_point), "list of [row, col]")

    simplified_movement: bool = option(True, Boolean(), "an agent that moved faces the way it went")
    disabled_actions: tuple[str, ...] | None = option(
        None, ListOf(Choice(*list(Action.__members__)[1:])), "actions that are masked and act as NOOP"
    )
    area_attack: bool = option(True, Boolean(), "ATTACK covers a 3 x 3 area")
    single_tile_attack: bool = option(True, Boolean(), "without area_attack, ATTACK is a line, else a fan")
    attack_range: int = option(3, Integer(1, MAX_BEAM), "length of the line")
    attack_radius: int = option(0, Integer(0, MAX_BEAM), "widens the line to a box: its lanes on each side")
    attack_cooldown: Array = swept(1, TIMER, "turns after an ATTACK in which another is refused")
    attack_cost: Array = swept(0.0, Real(), "cost of an ATTACK, hit or miss")
    punish_shape: str = option("fan", Choice("fan", "box"), "the shape of PUNISH")
    punish_victims: str = option("all", Choice("all", "first"), "whom PUNISH hits, of the agents in its beam")
    beam_length: int = option(3, Integer(1, MAX_BEAM), "length of the fan, or of PUNISH's box")
    beam_radius: int = option(2, Integer(0, MAX_BEAM), "its lanes on each side")
    beam_cooldown: Array = swept(3, TIMER, "turns after a PUNISH in which another is refused")
    punish_cost: Array = swept(0.1, Real(), "cost of a PUNISH, hit or miss")

    reward_sharing_radius: Array = swept(2, Integer(0, MAX_TIMER), "agents this near a defeat share in it")
    accurate_reward_allocation: bool = option(False, Boolean(), "share among the attackers, not by radius")
    max_turns: Array = swept(50, Integer(1, MAX_TURNS), "turns in an episode")
    random_max_turns: bool = option(False, Boolean(), "draw each episode's length from 1 to max_turns")

    @property
    def outside(self) -> int:
        """The cell number that stands for everywhere off the grid: the one after the last."""
        return self.height * self.width

    @property
    def freezes(self) -> bool:
        return self.punishment == "freeze"

    @property
    def values(self) -> Float[Array, "N 2"]:
        """What a stag and a hare are worth to each agent."""
        roster, common = self.agent_config, jnp.stack([self.stag_reward, self.hare_reward])
        return jnp.where(roster.has_own_values, roster.own_values, common)

    @property
    def prize(self) -> Float[Array, ""]:
        """The size of the largest value or cost, or 1 if all are 0: a natural unit of reward."""
        costs = jnp.stack([self.attack_cost, self.punish_cost])
        largest = jnp.abs(jnp.append(self.values, costs)).max()
        return jnp.where(largest > 0, largest, 1)
