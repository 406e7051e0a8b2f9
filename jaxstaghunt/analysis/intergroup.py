"""Who counts as an agent's own group, and the metrics that set its own against the others."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int

from jaxstaghunt._core.options import ListOf, complaint, text
from jaxstaghunt.analysis.ledgers import Ledger
from jaxstaghunt.analysis.moments import Ratio, divided
from jaxstaghunt.env import Env

Groups = Sequence[str] | None
"""A label for each agent. Without them, an agent's group is its kind."""

NAMES = (
    "outgroup_share", "outgroup_chance", "hits_per_pair_within", "hits_per_pair_across", "joint_hunts_within",
    "joint_hunts_across", "segregation",
)  # fmt: skip


def labels_of(env: Env, groups: Groups) -> tuple[str, ...]:
    if groups is None:
        return env.game.agent_config.kinds
    if len(labels := ListOf(text)("groups", groups)) != env.num_agents:
        raise ValueError(
            complaint("groups", f"a list of {env.num_agents} labels, one for each agent", groups)
        )
    return labels


def numbered(labels: Sequence[str]) -> Int[np.ndarray, "N"]:
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def of_agents(ledger: Ledger, spawned: Bool[np.ndarray, "E N"], groups: Int[np.ndarray, "N"]) -> dict:
    """Arrays and ratios of `[E, N]`."""
    totals = _totals(ledger, spawned, groups)
    return _metrics(ledger.in_joint_hunts, ledger.in_joint_hunts_across, **totals)


def of_episodes(ledger: Ledger, spawned: Bool[np.ndarray, "E N"], groups: Int[np.ndarray, "N"]) -> dict:
    totals = {name: each.sum(axis=1) for name, each in _totals(ledger, spawned, groups).items()}
    return _metrics(ledger.joint_hunts, ledger.joint_hunts_across, **totals)


def _totals(ledger: Ledger, spawned: np.ndarray, groups: np.ndarray) -> dict[str, np.ndarray]:
    """What adds up over agents. A last axis of two holds the part within its group, and the part across."""
    is_other = groups != groups[:, None]
    relations = np.stack([~is_other & ~np.eye(len(groups), dtype=bool), is_other], axis=-1) & is_other.any()
    pairs = np.einsum("ej,ijr->eir", spawned.astype(np.float64), relations) * spawned[..., None]
    hits = np.einsum("eij,ijr->eir", ledger.punished.astype(np.float64), relations)
    by_chance = hits.sum(axis=-1) * np.nan_to_num(divided(pairs[..., 1], pairs.sum(axis=-1)))
    return {
        "pairs": pairs,
        "hits": hits,
        "across_by_chance": by_chance,
        "distances": _split(ledger.distances, ledger.distances_across),
        "num_distances": _split(ledger.num_distances, ledger.num_distances_across),
    }


def _split(total: Any, across: Any) -> np.ndarray:
    return np.stack([total - across, across], axis=-1, dtype=np.float64)


def _metrics(
    hunts: Any,
    hunts_across: Any,
    *,
    pairs: np.ndarray,
    hits: np.ndarray,
    across_by_chance: np.ndarray,
    distances: np.ndarray,
    num_distances: np.ndarray,
) -> dict:
    all_hits = np.where(pairs[..., 1] > 0, hits.sum(axis=-1), np.nan)
    per_pair, joint = divided(hits, pairs), np.where(pairs > 0, _split(hunts, hunts_across), np.nan)
    mean_distances = divided(distances, num_distances)
    return {
        "outgroup_share": Ratio(hits[..., 1], all_hits),
        "outgroup_chance": Ratio(across_by_chance, all_hits),
        "hits_per_pair_within": per_pair[..., 0],
        "hits_per_pair_across": per_pair[..., 1],
        "joint_hunts_within": joint[..., 0],
        "joint_hunts_across": joint[..., 1],
        "segregation": Ratio(mean_distances[..., 1], mean_distances[..., 0]),
    }
