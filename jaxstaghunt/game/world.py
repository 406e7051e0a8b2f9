"""What happens before anyone acts: agents return or thaw, wounds heal, sand clears and resources regrow."""

from functools import partial

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.dice import Rolls
from jaxstaghunt._core.tuning import cond_any_on_cpu, materialised, while_needed
from jaxstaghunt.game import cells, geometry
from jaxstaghunt.game.constants import FLOOR, STAG
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State, Terrain


def age_cells(game: Game, state: State) -> State:
    """One turn passes for every cell. The words are rebuilt without last turn's beams."""
    content, damage = cells.content(state.words), cells.damage(state.words)
    age = jnp.minimum(cells.age(state.words) + 1, cells.MAX_AGE)
    gain = jnp.where(age >= game.heal_delay, jnp.minimum(game.health_regeneration_rate, damage), 0)
    content = jnp.where((content == cells.SAND) & (age > game.site_cooldown), FLOOR, content)
    is_timed = (damage > gain) | cells.is_sand(content)
    return state.replace(
        words=cells.pack(content, damage - gain, jnp.where(is_timed, age, 0)),
        attackers=None if state.attackers is None else jnp.where(gain[:, None] > 0, 0, state.attackers),
    )


def regrow_resources(game: Game, rolls: Rolls, state: State) -> State:
    """Bring back the resources that are due. With `off`, none ever waits."""
    if game.resource_respawn == "in_place":
        return _regrow_in_place(game, state)
    if game.resource_respawn == "elsewhere":
        return _regrow_elsewhere(game, rolls, state)
    return state


def _is_due(game: Game, words: cells.Cells) -> Bool[Array, "*cells"]:
    is_stag = cells.species(words) == STAG
    cooldown = jnp.where(is_stag, game.stag_regeneration_cooldown, game.hare_regeneration_cooldown)
    return cells.is_waiting(words) & (cells.age(words) > cooldown)


def _has_rested(game: Game, words: cells.Cells) -> Bool[Array, "*cells"]:
    return cells.age(words) > game.site_cooldown


def _regrow_in_place(game: Game, state: State) -> State:
    returns = _is_due(game, state.words) & _has_rested(game, state.words)
    words = jnp.where(returns, cells.species(state.words), state.words)
    return state.replace(words=words.at[state.cell].set(state.words[state.cell]))  # Not under an agent.


def _regrow_elsewhere(game: Game, rolls: Rolls, state: State) -> State:
    """Two rolls return one resource: the first picks it among those due, so none starves."""
    is_soil = (state.words == FLOOR) & cells.padded(geometry.plan(game) != "P", False)
    soil = bitsets.without(bitsets.pack(is_soil), state.cell)

    def regrow_one(count: Array, carry: tuple) -> tuple:
        words, due, soil = carry
        site, any_due = bitsets.draw(due, rolls[2 * count])
        word, just_site = words[site], bitsets.only(site, due)
        has_rested = _has_rested(game, word)
        options = jnp.where(has_rested & jnp.all(state.cell != site), soil | just_site, soil)
        target, any_room = bitsets.draw(options, rolls[2 * count + 1])
        returns = any_due & any_room
        left_behind = jnp.where(has_rested, FLOOR, cells.pack(cells.SAND, age=cells.age(word)))
        words = words.at[jnp.where(returns, site, len(words))].set(left_behind, mode="drop")
        words = words.at[jnp.where(returns, target, len(words))].set(cells.species(word), mode="drop")
        soil = jnp.where(returns, options & ~bitsets.only(target, soil), soil)
        return words, due & ~just_site, soil

    due = bitsets.pack(materialised(_is_due(game, state.words).astype(jnp.uint8), state.turn))
    words, *_ = while_needed(
        lambda carry: carry[1].any(), regrow_one, (state.words, due, soil), len(rolls) // 2
    )
    return state.replace(words=words)


def free_cells(game: Game, state: State) -> Bool[Array, "H W"]:
    is_free = (cells.content(state.words) == FLOOR) & (geometry.padded_plan(game) != "P")
    return is_free.at[state.cell].set(False)[: game.outside].reshape(state.shape)


def after_healing(game: Game, state: State) -> Terrain:
    """As the next turn's agents will find the wounds."""
    return Terrain(age_cells(game, state))


def return_agents(game: Game, rolls: Rolls, state: State) -> State:
    """Bring back the removed agents whose time is served."""
    is_due = state.spawned & ~state.active & (state.turns_away >= game.respawn_lag)
    return place_agents(game, rolls, state, is_due)


def place_agents(game: Game, rolls: Rolls, state: State, is_due: Bool[Array, "N"]) -> State:
    """Put the due agents on the grid, fresh. One that finds no cell stays off it."""
    if game.random_agent_spawning:
        # Under `shard_map` both branches must vary alike, so this one is made like the other's inputs.
        nowhere = jnp.full_like(state.cell + state.words[0] + is_due + (rolls > 0), game.outside)
        facing = (rolls & 3).astype(jnp.int32)
        draw = partial(_random_cells, game, rolls >> 2, state, is_due, nowhere)
        cell = cond_any_on_cpu(is_due.any(), draw, nowhere, rounds=state.capacity)
    else:
        cell, facing = _own_cells(game, state, is_due), jnp.zeros_like(state.facing)
    enters = cell != game.outside
    return state.replace(
        cell=jnp.where(enters, cell, state.cell),
        facing=jnp.where(enters, facing, state.facing),
        health=jnp.where(enters, game.agent_health, state.health),
        turns_away=jnp.where(enters, 0, state.turns_away),
        attack_cooldown=jnp.where(enters, 0, state.attack_cooldown),
        beam_cooldown=jnp.where(enters, 0, state.beam_cooldown),
    )


def _random_cells(
    game: Game, rolls: Rolls, state: State, is_due: Bool[Array, "N"], nowhere: Int[Array, "N"]
) -> Int[Array, "N"]:
    """One agent after another, in id order."""
    is_declared = cells.padded(geometry.plan(game) == "P", False)
    allowed = cells.is_open(state.words) & (is_declared if np.any(is_declared) else True)

    def take_cell(_: Array, carry: tuple) -> tuple:
        free, waiting, taken = carry
        agent = waiting.argmax()
        cell, found = bitsets.draw(free, rolls[agent])
        is_next = waiting & (jnp.arange(game.num_agents) == agent)
        return free & ~bitsets.only(cell, free), waiting & ~is_next, jnp.where(is_next & found, cell, taken)

    start = bitsets.without(bitsets.pack(allowed), state.cell), is_due, nowhere
    return while_needed(lambda carry: carry[1].any(), take_cell, start, state.capacity)[2]


def _own_cells(game: Game, state: State, is_due: Bool[Array, "N"]) -> Int[Array, "N"]:
    # A snapshot may hold more agents than the game spawns. Those beyond the points have none.
    points = jnp.asarray(geometry.fixed_cells(game), jnp.int32)
    own = points.at[jnp.cumsum(state.spawned) - 1].get(mode="fill", fill_value=game.outside)
    is_free = cells.is_open(state.words[own]) & jnp.all(own[:, None] != state.cell, axis=1)
    return jnp.where(is_due & is_free, own, game.outside)
