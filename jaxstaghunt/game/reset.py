"""The first state of an episode."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.game import cells, dice, layout
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.spawning import place_agents
from jaxstaghunt.game.state import State, empty_state


def new_episode(game: Game, key: PRNGKeyArray) -> State:
    """Lay the terrain, spawn the agents, then scatter resources on the floor that is left."""
    terrain_key, agent_key, resource_key, length_key = jax.random.split(key, 4)
    state = empty_state(game, _map_terrain(game, terrain_key) if game.map else _walls(game, terrain_key))
    state = _spawn_agents(game, agent_key, state)
    if not game.map:
        state = _scatter_resources(game, resource_key, state)
    if game.random_max_turns:
        state = state.replace(length=jax.random.randint(length_key, (), 1, game.max_turns + 1, jnp.int32))
    return state


def _plan(game: Game) -> np.ndarray:
    return cells.padded(layout.plan(game), "W")


def _fixed_terrain(game: Game) -> cells.Cells:
    plan = _plan(game)
    terrain = np.select([plan == "W", plan == "1", plan == "2"], [cells.WALL, cells.STAG, cells.HARE])
    return jnp.asarray(terrain, jnp.int32)


def _map_terrain(game: Game, key: PRNGKeyArray) -> cells.Cells:
    sites = np.flatnonzero(_plan(game) == "a")
    return _fixed_terrain(game).at[sites].set(_random_species(game, key, len(sites)))


def _walls(game: Game, key: PRNGKeyArray) -> cells.Cells:
    sites = layout.pillars(game)
    is_wall = jax.random.bernoulli(key, game.wall_density, sites.shape)
    return _fixed_terrain(game).at[sites].set(jnp.where(is_wall, cells.WALL, cells.FLOOR))


def _random_species(game: Game, key: PRNGKeyArray, count: int) -> Int[Array, "count"]:
    return jnp.where(jax.random.bernoulli(key, game.stag_probability, (count,)), cells.STAG, cells.HARE)


def _spawn_agents(game: Game, key: PRNGKeyArray, state: State) -> State:
    roster_rolls, cell_rolls = dice.roll(key, game.num_agents, game.num_agents)
    spawned = dice.permutation(roster_rolls) < game.num_agents_to_spawn
    return place_agents(game, cell_rolls, state.replace(spawned=spawned), spawned)


def _scatter_resources(game: Game, key: PRNGKeyArray, state: State) -> State:
    site_key, species_key = jax.random.split(key)
    is_free = ((state.words == cells.FLOOR) & (_plan(game) != "P")).at[state.cell].set(False)
    is_site = is_free & jax.random.bernoulli(site_key, game.resource_density, is_free.shape)
    species = _random_species(game, species_key, len(is_free))
    return state.replace(words=jnp.where(is_site, species, state.words))
