"""What must hold of every turn, checked on the device."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxstaghunt.channels import choice_masks
from jaxstaghunt.env import Env
from jaxstaghunt.game.actions import action_mask
from jaxstaghunt.game.constants import HARE, STAG, WALL
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.game.state import Events, State, Terrain
from jaxstaghunt.rules import Gifts

# A new round lays a fresh grid, so these do not hold across its start.
WITHIN_ROUNDS = (
    "walls stay", "stags are conserved", "hares are conserved", "a step is one cell",
    "only punishment takes health", "a hit to 0 health freezes for its time", "nobody returns early",
)  # fmt: skip


def invariants(env: Env, before: State, after: State, events: Events) -> dict[str, Bool[Array, ""]]:
    """For a game in which all agents value prey alike."""
    holds = (
        _of_world(env.game, before, after, events)
        | _of_agents(env.game, before, after, events)
        | _of_rewards(env, before, after, events)
        | _of_rules(env, before, after, events)
    )
    return holds | {name: holds[name] | (after.round > before.round) for name in WITHIN_ROUNDS}


def _of_world(game: Game, before: State, after: State, events: Events) -> dict[str, Array]:
    def census(state: State, species: int) -> Array:
        return jnp.sum(Terrain(state).holds(species) | Terrain(state).awaits(species))

    is_final, terrain = game.resource_respawn == "off", Terrain(after)
    health = jnp.select([terrain.holds(STAG), terrain.holds(HARE)], [game.stag_health, game.hare_health], 1)
    return {
        "walls stay": jnp.all(terrain.holds(WALL) == Terrain(before).holds(WALL)),
        "stags are conserved": census(after, STAG) == census(before, STAG) - is_final * events.stags.sum(),
        "hares are conserved": census(after, HARE) == census(before, HARE) - is_final * events.hares.sum(),
        "only living prey is wounded": jnp.all(terrain.damage < health),
        "the clock runs to the end": (after.turn == before.turn + 1)
        & (after.turn <= after.length)
        & (after.length <= game.max_turns),
    }


def _of_agents(game: Game, before: State, after: State, events: Events) -> dict[str, Array]:
    stayed, performed = before.active & after.active, after.last_action[:, None]
    moved = jnp.abs(after.position - before.position).sum(axis=1)
    hits, most_victims = events.punished.sum(axis=0), 1 if game.punish_victims == "first" else game.num_agents
    health = jnp.maximum(jnp.where(before.frozen == 1, game.agent_health, before.health) - hits, 0)
    is_frozen_anew = game.freezes & (hits > 0) & (after.health == 0)
    timer = jnp.where(is_frozen_anew, game.freeze_duration, jnp.maximum(before.frozen - 1, 0))
    return {
        "the roster stays": jnp.all(after.spawned == before.spawned)
        & (after.spawned.sum() == game.num_agents_to_spawn),
        "no two share a cell": jnp.all(
            ~after.active | (jnp.sum(after.cell == after.cell[:, None], axis=1) == 1)
        ),
        "agents stand on floor": jnp.all(after.active == Terrain(after).is_open[after.cell]),
        "a step is one cell": jnp.all(~stayed | (moved <= 1)),
        "only punishment takes health": jnp.all(~before.active | (after.health == health)),
        "a hit to 0 health freezes for its time": jnp.all(after.frozen == timer),
        "nobody leaves where punishment freezes": jnp.all(after.active == after.plays) | (not game.freezes),
        "the frozen get no share": jnp.all((before.frozen <= 1) | jnp.all(events.shares == 0, axis=0)),
        "a beam has no more victims than it may": jnp.all(events.punished.sum(axis=1) <= most_victims),
        "only allowed actions are performed": jnp.all(
            jnp.take_along_axis(action_mask(game, before), performed, axis=1)
        ),
        "only hunters harm stags": jnp.all(game.agent_config.can_hunt | (events.stag_hits == 0)),
        "nobody returns early": jnp.all(
            before.active | ~after.active | (before.turns_away + 1 >= game.respawn_lag)
        ),
    }


def _of_rewards(env: Env, before: State, after: State, events: Events) -> dict[str, Array]:
    prizes = events.stags * env.game.stag_reward + events.hares * env.game.hare_reward
    paid = after.last_reward + after.pending_reward - before.pending_reward + events.costs
    for rule in (each for each in env.rules if isinstance(each, Gifts)):  # Choice 0 pays the giver itself.
        receivers = (jnp.arange(env.num_agents) + rule.chosen(after)) % env.num_agents
        paid = (paid + rule.amount).at[receivers].add(-rule.amount)
    return {
        "a prize is shared out whole": jnp.allclose(events.shares.sum(axis=1), prizes, atol=1e-3),
        "every share and gift is paid, and nothing more": jnp.allclose(
            paid, events.shares.sum(axis=0), atol=1e-3
        )
        & ~jnp.any(after.is_over & (after.pending_reward != 0)),
        "the absent get nothing": jnp.all(after.spawned | (after.last_reward == 0) & ~after.active),
    }


def _of_rules(env: Env, before: State, after: State, events: Events) -> dict[str, Array]:
    is_new, masks = after.round > before.round, choice_masks(env, before)
    allowed = [
        jnp.take_along_axis(mask, after.choices[name][:, None], axis=1) for name, mask in masks.items()
    ]
    is_away = after.spawned & ~after.active & (after.turns_away == 0)
    return {
        "only allowed choices are made": jnp.array(allowed, bool).all(),
        "one who waits is off the grid, and not removed": jnp.all(~after.waiting | is_away),
        "one who waits has no part in a hunt": jnp.all(
            ~before.waiting | (after.last_action == 0) & jnp.all(events.shares == 0, axis=0)
        ),
        "who waits changes only with the round": is_new | jnp.all(after.waiting == before.waiting),
        "a round starts afresh": ~is_new
        | (after.round_start == after.turn) & ~jnp.any(after.sand | (after.damage > 0)),
    }
