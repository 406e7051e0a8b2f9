"""One turn of the game."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxstaghunt._core.dice import Dice, permutation
from jaxstaghunt._core.tracing import jit
from jaxstaghunt._core.tuning import short_scan
from jaxstaghunt.game.actions import Intent, allowed_or_noop, fire, intents_of, is_known, move, punish
from jaxstaghunt.game.constants import MAX_TIMER, Action
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.rewards import hunts_of, pay
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.game.world import age_cells, regrow_resources, return_agents, thaw

PerAgent = Int[Array, "N"]


@jit  # Every program that plays this game then shares one trace.
def play_turn(
    game: Game, dice: Dice, state: State, actions: PerAgent, order: PerAgent | None = None
) -> tuple[State, Events]:
    """Play one turn: agents return or thaw, the world moves on, and they act in a random order and are paid.

    The caller must still `settle`, once any added rules have acted.
    """
    return_rolls, regrow_rolls, order_rolls = dice.roll(
        game.num_agents, 2 * game.num_agents_to_spawn, game.num_agents
    )
    ranks = permutation(order_rolls if order is None else _as_rolls(order), first=state.spawned)
    unknown_action = state.can_act & ~is_known(actions)
    actions = allowed_or_noop(game, state, actions)

    state = _count_turn(state)
    state = thaw(game, state) if game.freezes else return_agents(game, return_rolls, state)
    state = regrow_resources(game, regrow_rolls, age_cells(game, state))
    state, events = _act_in_order(game, state, actions, ranks)
    return pay(state, events), events.replace(unknown_action=unknown_action)


def _as_rolls(order: PerAgent) -> Array:
    """The rolls that would have given this order."""
    return _inverse_permutation(order, len(order)).astype(jnp.uint32) << 24


def _inverse_permutation(ranks: Array, count: int) -> Array:
    """The index that has each of the first `count` ranks."""
    return jnp.sum((ranks == jnp.arange(count)[:, None]) * jnp.arange(len(ranks)), axis=1, dtype=jnp.int32)


def _count_turn(state: State) -> State:
    return state.replace(
        turn=state.turn + 1,
        turns_away=jnp.minimum(state.turns_away + (state.plays & ~state.active), MAX_TIMER),
        attack_cooldown=jnp.maximum(state.attack_cooldown - 1, 0),
        beam_cooldown=jnp.maximum(state.beam_cooldown - 1, 0),
    )


def _act_in_order(game: Game, before: State, actions: PerAgent, ranks: PerAgent) -> tuple[State, Events]:
    """Let each agent act on what those before it did. One that they removed or froze does not act."""

    def act(state: State, intent: Intent) -> tuple[State, tuple]:
        has_health = (state.health > 0)[intent.agent]
        intent = intent._replace(action=jnp.where(has_health, intent.action, Action.NOOP.value))
        words = state.words[intent.reach]
        state = move(game, state, intent, words[0])
        state, strike = fire(game, state, intent, words)
        state, punished = punish(game, state, intent)
        return state, (intent.action, strike, punished)

    agents = _inverse_permutation(
        ranks, before.capacity
    )  # Those that did not spawn come last, and cost nothing.
    state, (performed, strikes, punished) = short_scan(
        act, before, intents_of(game, before, agents, actions[agents])
    )
    in_order = performed, hunts_of(game, agents, strikes), punished
    performed, hunts, punished = jax.tree.map(
        lambda values: values.at[ranks].get(mode="fill", fill_value=0), in_order
    )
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
