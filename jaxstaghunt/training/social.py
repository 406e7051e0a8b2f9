"""Social rewards. The others are the other agents that spawned, and one alone keeps its own reward."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

PerAgent = Float[Array, "N"]
Spawned = Bool[Array, "N"]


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
    reward: PerAgent, spawned: Spawned, smoothed: PerAgent, svo_angle: PerAgent, svo_weight: PerAgent
) -> PerAgent:
    """r - w * |angle - atan2(mean(e_j), e)|, after McKee and others (2020). All e at 0 make no angle."""
    penalty = svo_weight * jnp.abs(svo_angle - jnp.arctan2(_mean_over_others(smoothed, spawned), smoothed))
    return reward - jnp.where((spawned.sum() > 1) & jnp.any(spawned & (smoothed != 0)), penalty, 0)


def _mean_over_others(values: Float[Array, "*agent N"], spawned: Spawned) -> PerAgent:
    counts = spawned & ~jnp.eye(len(spawned), dtype=bool)
    return jnp.where(counts, values, 0).sum(axis=1) / jnp.maximum(counts.sum(axis=1), 1)
