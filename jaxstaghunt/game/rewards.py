"""Who shares in a defeat, and when they are paid."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt._core import bitsets
from jaxstaghunt._core.tuning import materialised, short_sum
from jaxstaghunt.game import geometry
from jaxstaghunt.game.actions import Strike
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import Events, State


class Hunt(NamedTuple):
    """What the attacks of `S` agents brought."""

    stag_hits: Int[Array, "S"]
    hare_hits: Int[Array, "S"]
    stags: Int[Array, "S"]
    hares: Int[Array, "S"]
    shares: Float[Array, "S N"]


def hunts_of(game: Game, attackers: Int[Array, "S"], strikes: Strike) -> Hunt:
    """Count each attack's hits and defeats, and share out its rewards."""

    def count(marked: Bool[Array, "S A"]) -> tuple[Array, Array]:
        """Count the marked stags and hares, in the two halves of one sum."""
        both = jnp.sum(jnp.where(strikes.is_stag, 2**16, 1), axis=1, where=marked, dtype=jnp.int32)
        return both >> 16, both & 0xFFFF

    return Hunt(*count(strikes.hit), *count(strikes.defeated), _shares(game, attackers, strikes))


def _shares(game: Game, attackers: Int[Array, "S"], strikes: Strike) -> Float[Array, "S N"]:
    """Each agent's share of the resources that each attack defeats."""
    is_stag, defeated = strikes.is_stag.T[..., None], strikes.defeated.T[..., None]
    sharers = _sharers(game, attackers, strikes)
    values = jnp.where(is_stag, game.values[:, 0], game.values[:, 1])
    shares = jnp.where(sharers & defeated, values / sharers.sum(axis=2, keepdims=True), 0)
    return materialised(short_sum(shares), attackers[0])


def _sharers(game: Game, attackers: Int[Array, "S"], strikes: Strike) -> Bool[Array, "A S N"]:
    """Mark who would share in each cell of each attack: the attacker, and the near or the listed."""
    if strikes.attackers is None:
        distances = geometry.distance(game, strikes.cells.T[..., None], strikes.agent_cells)
        took_part = distances <= game.reward_sharing_radius
    else:
        took_part = bitsets.unpack(strikes.attackers.swapaxes(0, 1), game.num_agents)
    roster = game.agent_config
    may_share = (strikes.agent_cells != game.outside) & roster.can_receive_shared_reward
    may_share &= ~roster.exclusive_reward[attackers, None]
    return (took_part & may_share) | (jnp.arange(game.num_agents) == attackers[:, None])


def pay(state: State, events: Events) -> State:
    """Pay last turn's shares and the attackers' own."""
    return state.replace(
        interacted=state.pending_reward > 0,
        last_reward=state.pending_reward + jnp.diagonal(events.shares) - events.costs,
        pending_reward=_deferred_shares(events),
    )


def settle(state: State) -> State:
    """Pay what is pending if the episode is over, since no turn will follow."""
    return state.replace(
        last_reward=state.last_reward + jnp.where(state.is_over, state.pending_reward, 0),
        pending_reward=jnp.where(state.is_over, 0, state.pending_reward),
    )


def undo_settle(state: State, events: Events) -> State:
    """Make the shares that the last turn paid early pending again, as after any other turn."""
    early = jnp.where(state.is_over, _deferred_shares(events), 0)
    return state.replace(last_reward=state.last_reward - early, pending_reward=state.pending_reward + early)


def _deferred_shares(events: Events) -> Float[Array, "N"]:
    """What each agent is owed from the others' defeats. It is paid a turn later."""
    return jnp.where(jnp.eye(len(events.shares), dtype=bool), 0, events.shares).sum(axis=0)
