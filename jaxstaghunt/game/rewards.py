"""Who shares in a defeat, and when they are paid."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxstaghunt.game import bitsets, geometry
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import Events, State


def share_out(
    game: Game,
    state: State,
    attacker: Int[Array, ""],
    beam: Int[Array, "B"],
    defeated: Bool[Array, "B"],
    is_stag: Bool[Array, "B"],
) -> Float[Array, "N"]:
    """Each agent's share of the resources that one attack defeats."""
    sharers = _sharers(game, state, attacker, beam)
    values = jnp.where(is_stag, game.values[:, :1], game.values[:, 1:])
    return jnp.sum(jnp.where(sharers & defeated, values / sharers.sum(axis=0), 0), axis=1)


def _sharers(game: Game, state: State, attacker: Int[Array, ""], beam: Int[Array, "B"]) -> Bool[Array, "N B"]:
    if state.attackers is None:
        took_part = geometry.distance(game, state.cell[:, None], beam) <= game.reward_sharing_radius
    else:
        took_part = bitsets.unpack(state.attackers[beam], game.num_agents).T
    roster = game.agent_config
    may_share = state.active & roster.can_receive_shared_reward & ~roster.exclusive_reward[attacker]
    return (took_part & may_share[:, None]) | (jnp.arange(game.num_agents) == attacker)[:, None]


def pay(state: State, events: Events) -> State:
    """Pay last turn's shares and the attackers' own. The last turn leaves nothing pending."""
    is_own = jnp.eye(len(events.shares), dtype=bool)
    own, owed = jnp.diagonal(events.shares), jnp.where(is_own, 0, events.shares).sum(axis=0)
    return state.replace(
        interacted=state.pending_reward > 0,
        last_reward=state.pending_reward + own - events.costs + jnp.where(state.is_over, owed, 0),
        pending_reward=jnp.where(state.is_over, 0, owed),
    )
