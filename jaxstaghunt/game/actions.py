"""What one agent does when its place in the order comes: it moves, attacks or punishes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.tracing import usual_promotion
from jaxstaghunt.game import cells, geometry
from jaxstaghunt.game.beams import aimed_cells, attack_shape, nearness, trace_beams
from jaxstaghunt.game.constants import STAG, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import State

Scalar = Int[Array, ""]

# For each action, quarter turns clockwise from the facing: of its step, or of its turn.
QUARTER_TURNS = np.array([0, 0, 2, 3, 1, 3, 1, 0, 0], np.int32)


class Intent(NamedTuple):
    """What one agent is about to do."""

    agent: Scalar
    action: Scalar
    heading: Scalar
    reach: Int[Array, "B"]  # The cells of its beam, or the one that it steps to, padded with `game.outside`.


class Strike(NamedTuple):
    """What a beam found, and who was where. Rewards are worked out from this, once all have acted."""

    cells: Int[Array, "A"]  # Those that an attack can cover, of all in `reach`.
    is_stag: Bool[Array, "A"]
    hit: Bool[Array, "A"]
    defeated: Bool[Array, "A"]
    attackers: bitsets.Bitset | None  # Who had wounded each of those cells.
    agent_cells: Int[Array, "N"]  # `game.outside` for those who cannot share: the absent and the frozen.


@usual_promotion()
def action_mask(game: Game, state: State) -> Bool[Array, "N 9"]:
    """The actions that the next turn will accept."""
    actions = np.arange(len(Action), dtype=np.int32)
    return _is_allowed(game, state, jnp.asarray(actions[:, None])).T


def allowed_or_noop(game: Game, state: State, actions: Int[Array, "N"]) -> Int[Array, "N"]:
    """Replace each action that the mask forbids, or that is unknown, by NOOP."""
    return jnp.where(_is_allowed(game, state, actions), actions, Action.NOOP.value)


def is_known(actions: Array) -> Array:
    return (actions >= 0) & (actions < len(Action))


def _is_allowed(game: Game, state: State, actions: Array) -> Array:
    allowed = state.can_act & is_known(actions)
    allowed &= (actions != Action.ATTACK) | (state.attack_cooldown == 0)
    allowed &= (actions != Action.PUNISH) | (state.beam_cooldown == 0)
    for name in game.disabled_actions or ():
        allowed &= actions != Action[name]
    return allowed | (actions == Action.NOOP)


def intents_of(game: Game, state: State, agents: Int[Array, "S"], actions: Int[Array, "S"]) -> Intent:
    """Aim every action before anyone acts. Only walls stop a beam, and nobody moves another agent."""
    cell, facing = state.cell[agents], state.facing[agents]
    heading = (facing + jnp.asarray(QUARTER_TURNS)[actions]) % 4
    target = geometry.cell_from(game, cell, heading, ahead=1, right=0)
    beams = trace_beams(game, state.words, cell, facing, actions)
    is_target = _is_step(actions)[:, None] & (np.arange(beams.shape[1]) == 0)
    return Intent(agents, actions, heading, jnp.where(is_target, target[:, None], beams))


def _is_step(action: Array) -> Array:
    return (action >= Action.FORWARD) & (action <= Action.STEP_RIGHT)


def move(game: Game, state: State, intent: Intent, word: cells.Cells) -> State:
    """Step onto the cell that holds `word`, or turn. A blocked step changes nothing, not even the facing."""
    action, target = intent.action, intent.reach[0]
    steps = _is_step(action) & cells.is_open(word) & jnp.all(state.cell != target)
    turns = (action == Action.TURN_LEFT) | (action == Action.TURN_RIGHT) | (steps & game.simplified_movement)
    is_agent = jnp.arange(game.num_agents) == intent.agent
    return state.replace(
        cell=jnp.where(is_agent & steps, target, state.cell),
        facing=jnp.where(is_agent & turns, intent.heading, state.facing),
    )


def fire(game: Game, state: State, intent: Intent, words: cells.Cells) -> tuple[State, Strike]:
    """Light the cells of a beam. An attack also takes 1 health from each resource that it can harm."""
    agent, action, beam = intent.agent, intent.action, intent.reach
    is_stag = cells.content(words) == STAG
    can_harm = cells.is_resource(words) & (game.agent_config.can_hunt[agent] | ~is_stag)
    hit = can_harm & (action == Action.ATTACK)
    defeated = hit & (cells.damage(words) + 1 >= jnp.where(is_stag, game.stag_health, game.hare_health))
    size = len(attack_shape(game))
    attackers = None if state.attackers is None else state.attackers[beam[:size]]
    present = jnp.where(state.frozen > 0, game.outside, state.cell) if game.freezes else state.cell
    strike = Strike(beam[:size], is_stag[:size], hit[:size], defeated[:size], attackers, present)

    words = jnp.where(hit, _after_hit(game, words, defeated), words) | _beam_bits(game, action, beam)
    state = state.replace(words=state.words.at[beam].set(words))
    return _record_attacker(state, agent, beam, hit, defeated), strike


def _after_hit(game: Game, words: cells.Cells, defeated: Bool[Array, "B"]) -> cells.Cells:
    """The words of resources that have been hit: one more damage, or sand if they are defeated."""
    wounded = cells.pack(cells.content(words), cells.damage(words) + 1)
    sand = cells.SAND if game.resource_respawn == "off" else cells.SAND | cells.species(words)
    return jnp.where(defeated, sand, wounded) | words & cells.BEAMS


def _beam_bits(game: Game, action: Scalar, beam: Int[Array, "B"]) -> cells.Cells:
    bit = (action == Action.ATTACK) * cells.ATTACK_BEAM | (action == Action.PUNISH) * cells.PUNISH_BEAM
    return jnp.where(beam == game.outside, 0, bit)


def _record_attacker(
    state: State, agent: Scalar, beam: Int[Array, "B"], hit: Bool[Array, "B"], defeated: Bool[Array, "B"]
) -> State:
    """Add the agent to the attackers of each cell that it hit, and clear those of a defeat."""
    if state.attackers is None:
        return state
    lists = state.attackers[beam]
    lists = jnp.where(hit[:, None], lists | bitsets.only(agent, lists), lists)
    return state.replace(attackers=state.attackers.at[beam].set(jnp.where(defeated[:, None], 0, lists)))


def _victims(game: Game, state: State, beam: Int[Array, "B"]) -> Bool[Array, "N"]:
    """The agents that a PUNISH with this beam hits: all in it, or the nearest."""
    is_on = state.cell[:, None] == beam
    in_beam = state.active & is_on.any(axis=1)
    if game.punish_victims == "all":
        return in_beam
    ranks = jnp.where(is_on & in_beam[:, None], nearness(game), len(beam)).min(axis=1)
    return in_beam & (ranks == ranks.min())


def punish(game: Game, state: State, intent: Intent) -> tuple[State, Bool[Array, "N"]]:
    """Take 1 health from each victim. At 0 it leaves the grid at once, or its freezing starts anew."""
    punished = (intent.action == Action.PUNISH) & _victims(game, state, intent.reach)
    health = state.health - punished
    if game.freezes:
        frozen = jnp.where(punished & (health <= 0), game.freeze_duration, state.frozen)
        return state.replace(health=jnp.maximum(health, 0), frozen_for=frozen), punished
    return state.replace(health=health, cell=jnp.where(health > 0, state.cell, game.outside)), punished


def shielded(game: Game, state: State) -> Bool[Array, "N N"]:
    """A matrix whose entry `[i, j]` says that j is in the beam that i would fire, but behind its victim."""
    reach = aimed_cells(game, state, Action.PUNISH)
    hit = jax.vmap(_victims, (None, None, 0))(game, state, reach)
    return jnp.any(state.cell[:, None] == reach[:, None], axis=2) & ~hit
