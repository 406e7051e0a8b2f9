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
    """Let one turn pass for every cell: wounds heal, sand clears, and last turn's beams vanish."""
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
    """Whether each cell is sand whose resource has been away for its cooldown."""
    is_stag = cells.species(words) == STAG
    cooldown = jnp.where(is_stag, game.stag_regeneration_cooldown, game.hare_regeneration_cooldown)
    return cells.is_waiting(words) & (cells.age(words) > cooldown)


def _site_is_ready(game: Game, words: cells.Cells) -> Bool[Array, "*cells"]:
    return cells.age(words) > game.site_cooldown


def _regrow_in_place(game: Game, state: State) -> State:
    returns = _is_due(game, state.words) & _site_is_ready(game, state.words)
    words = jnp.where(returns, cells.species(state.words), state.words)
    return state.replace(words=words.at[state.cell].set(state.words[state.cell]))  # Not under an agent.


def _regrow_elsewhere(game: Game, rolls: Rolls, state: State) -> State:
    """Return each due resource to a random free cell, with two rolls for each.

    The first picks the resource, so that none waits for ever in a backlog. The second picks its cell.
    """
    is_free = (state.words == FLOOR) & cells.padded(geometry.plan(game) != "P", False)
    free = bitsets.without(bitsets.pack(is_free), state.cell)

    def regrow_one(count: Array, carry: tuple) -> tuple:
        words, due, free = carry
        site, any_due = bitsets.draw(due, rolls[2 * count])
        word, just_site = words[site], bitsets.only(site, due)
        site_is_ready = _site_is_ready(game, word)
        options = jnp.where(site_is_ready & jnp.all(state.cell != site), free | just_site, free)
        target, any_room = bitsets.draw(options, rolls[2 * count + 1])
        returns = any_due & any_room
        left_behind = jnp.where(site_is_ready, FLOOR, cells.pack(cells.SAND, age=cells.age(word)))
        words = words.at[jnp.where(returns, site, len(words))].set(left_behind, mode="drop")
        words = words.at[jnp.where(returns, target, len(words))].set(cells.species(word), mode="drop")
        free = jnp.where(returns, options & ~bitsets.only(target, free), free)
        return words, due & ~just_site, free

    due = bitsets.pack(materialised(_is_due(game, state.words).astype(jnp.uint8), state.turn))
    words, *_ = while_needed(
        lambda carry: carry[1].any(), regrow_one, (state.words, due, free), len(rolls) // 2
    )
    return state.replace(words=words)


def return_agents(game: Game, rolls: Rolls, state: State) -> State:
    """Bring back the removed agents whose time is served."""
    is_due = state.plays & ~state.active & (state.turns_away >= game.respawn_lag)
    return place_agents(game, rolls, state, is_due)


def place_agents(game: Game, rolls: Rolls, state: State, is_due: Bool[Array, "N"]) -> State:
    """Put the due agents on the grid, fresh. One that finds no cell stays off it."""
    if game.random_agent_spawning:
        # Under `shard_map` both branches must vary alike, so `nowhere` is built from the draw's inputs.
        nowhere = jnp.full_like(state.cell + state.words[0] + is_due + (rolls > 0), game.outside)
        facing = (rolls & 3).astype(jnp.int32)
        draw = partial(_random_cells, game, rolls >> 2, state, is_due, nowhere)
        cell = cond_any_on_cpu(is_due.any(), draw, nowhere, rounds=state.capacity)
    else:
        cell, facing = _fixed_cells(game, state, is_due), jnp.zeros_like(state.facing)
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
    """Draw a free cell for each due agent in id order, or `game.outside` if there is none."""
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


def _fixed_cells(game: Game, state: State, is_due: Bool[Array, "N"]) -> Int[Array, "N"]:
    """Give each due agent its own spawn point, or `game.outside` while that is taken."""
    # A snapshot may hold more agents than the game spawns. Those beyond the points have none.
    points = jnp.asarray(geometry.fixed_cells(game), jnp.int32)
    own = points.at[jnp.cumsum(state.plays) - 1].get(mode="fill", fill_value=game.outside)
    is_free = cells.is_open(state.words[own]) & jnp.all(own[:, None] != state.cell, axis=1)
    return jnp.where(is_due & is_free, own, game.outside)


def thaw(game: Game, state: State) -> State:
    """Count down each frozen agent's timer. At 0 it has full health again, where it stands."""
    health = jnp.where(state.frozen == 1, game.agent_health, state.health)
    return state.replace(health=health, frozen_for=jnp.maximum(state.frozen - 1, 0))


def free_cells(game: Game, state: State) -> Bool[Array, "H W"]:
    """The floor with no agent on it that is neither sand nor a declared spawn point."""
    is_free = (cells.content(state.words) == FLOOR) & (geometry.padded_plan(game) != "P")
    return is_free.at[state.cell].set(False)[: game.outside].reshape(state.shape)


def after_healing(game: Game, state: State) -> Terrain:
    """The terrain with its wounds as the next turn's agents will find them."""
    return Terrain(age_cells(game, state))
