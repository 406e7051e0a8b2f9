"""Social rewards. The others are the other agents that spawned, and one alone keeps its own reward."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

PerAgent = Float[Array, "N"]
Spawned = Bool[Array, "N"]

SVO_THRESHOLD = 0.01  # In the game's reward: a tenth of the usual cost of a punishment.


def prosocial(reward: PerAgent, spawned: Spawned, prosocial_weight: PerAgent) -> PerAgent:
    """(1 - w) r + w * mean(r_j), after Peysakhovich and Lerer (2018)."""
    mixed = (1 - prosocial_weight) * reward + prosocial_weight * _mean_over_others(reward, spawned)
    return jnp.where(spawned.sum() > 1, mixed, reward)


def inequity_averse(
    reward: PerAgent, spawned: Spawned, smoothed: PerAgent, envy: PerAgent, guilt: PerAgent
) -> PerAgent:
    """r - envy * mean(max(e_j - e, 0)) - guilt * mean(max(e - e_j, 0)), after Hughes and others (2018)."""
    leads = smoothed[:, None] - smoothed
    behind, ahead = (_mean_over_others(jnp.maximum(gaps, 0), spawned) for gaps in (-leads, leads))
    return reward - envy * behind - guilt * ahead


def social_value_orientation(
    reward: PerAgent,
    spawned: Spawned,
    smoothed: PerAgent,
    svo_angle: PerAgent,
    svo_weight: PerAgent,
    svo_threshold: PerAgent | float = SVO_THRESHOLD,
) -> PerAgent:
    """r - w * (the angle between svo_angle and the vector (e, mean(e_j))), after McKee and others (2020).

    Decay keeps a vector's direction however short it gets. So the penalty fades as its length falls from
    twice the threshold to the threshold, and there is none below that.
    """
    others = _mean_over_others(smoothed, spawned)
    gap = jnp.abs((svo_angle - jnp.arctan2(others, smoothed) + jnp.pi) % (2 * jnp.pi) - jnp.pi)
    strength = jnp.clip(jnp.hypot(others, smoothed) / svo_threshold - 1, 0, 1)
    return reward - jnp.where(spawned.sum() > 1, svo_weight * strength * gap, 0)


def first_social_value_orientation(
    reward: PerAgent, spawned: Spawned, smoothed: PerAgent, svo_angle: PerAgent, svo_weight: PerAgent
) -> PerAgent:
    """r - w * |angle - atan2(mean(e_j), e)| unless all e are 0. Stored runs that began with it resume so."""
    penalty = svo_weight * jnp.abs(svo_angle - jnp.arctan2(_mean_over_others(smoothed, spawned), smoothed))
    return reward - jnp.where((spawned.sum() > 1) & jnp.any(spawned & (smoothed != 0)), penalty, 0)


def _mean_over_others(values: Float[Array, "*agent N"], spawned: Spawned) -> PerAgent:
    counts = spawned & ~jnp.eye(len(spawned), dtype=bool)
    return jnp.where(counts, values, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)
