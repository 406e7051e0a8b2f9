"""The world moves on: beams vanish, wounds heal, sand clears and resources return."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxstaghunt._core.dice import Rolls
from jaxstaghunt._core.tuning import materialised, while_needed
from jaxstaghunt.game import bitsets, cells, layout
from jaxstaghunt.game.constants import FLOOR, STAG
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State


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
    is_soil = (state.words == FLOOR) & cells.padded(layout.plan(game) != "P", False)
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
