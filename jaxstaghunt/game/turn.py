"""One turn of the game."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.game import dice
from jaxstaghunt.game.actions import allowed_or_noop, fire, is_known, move, punish
from jaxstaghunt.game.beams import trace_beams
from jaxstaghunt.game.constants import MAX_TIMER, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.rewards import pay
from jaxstaghunt.game.spawning import return_agents
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.game.world import age_cells, regrow_resources

PerAgent = Int[Array, "N"]


def play_turn(
    game: Game, key: PRNGKeyArray, state: State, actions: PerAgent, order: PerAgent | None = None
) -> tuple[State, Events]:
    """Agents return, the world moves on, the agents act in a random order, and all are paid."""
    counts = game.num_agents, 2 * game.num_agents_to_spawn, game.num_agents
    return_rolls, regrow_rolls, order_rolls = dice.roll(key, *counts)
    order = dice.permutation(order_rolls) if order is None else order
    unknown_action = state.active & ~is_known(actions)
    actions = allowed_or_noop(game, state, actions)

    state = return_agents(game, return_rolls, _count_turn(state))
    state = regrow_resources(game, regrow_rolls, age_cells(game, state))
    state, events = _act_in_order(game, state, actions, order)
    return pay(state, events), events.replace(unknown_action=unknown_action)


def _count_turn(state: State) -> State:
    return state.replace(
        turn=state.turn + 1,
        turns_away=jnp.minimum(state.turns_away + (state.spawned & ~state.active), MAX_TIMER),
        attack_cooldown=jnp.maximum(state.attack_cooldown - 1, 0),
        beam_cooldown=jnp.maximum(state.beam_cooldown - 1, 0),
    )


def _act_in_order(game: Game, before: State, actions: PerAgent, order: PerAgent) -> tuple[State, Events]:
    """Each agent sees what those before it did. One that they removed does not act."""
    beams = trace_beams(game, before, actions)

    def act(state: State, agent: Array) -> tuple[State, tuple]:
        action = jnp.where(state.active[agent], actions[agent], Action.NOOP.value)
        state = move(game, state, agent, action)
        state, hunt = fire(game, state, agent, action, beams[agent])
        state, punished = punish(game, state, action, beams[agent])
        return state, (action, hunt, punished)

    state, deeds = jax.lax.scan(act, before, order)
    places = jnp.argmax(order == jnp.arange(game.num_agents)[:, None], axis=1)
    performed, hunts, punished = jax.tree.map(lambda deed: deed[places], deeds)
    attacked, did_punish = performed == Action.ATTACK, performed == Action.PUNISH
    events = Events(
        **hunts._asdict(),
        costs=attacked * game.attack_cost + did_punish * game.punish_cost,
        punished=punished,
        removed=before.active & ~state.active,
        unknown_action=jnp.zeros_like(attacked),
    )
    state = state.replace(
        last_action=performed,
        attack_cooldown=jnp.where(attacked, game.attack_cooldown, state.attack_cooldown),
        beam_cooldown=jnp.where(did_punish, game.beam_cooldown, state.beam_cooldown),
        stags=state.stags + hunts.stags,
        hares=state.hares + hunts.hares,
    )
    return state, events
