"""From ledgers to the metrics of each episode. NaN stands where one is undefined.

`docs/analysis.md` has the formulas. `E` counts episodes.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import entr

from jaxstaghunt.analysis import intergroup
from jaxstaghunt.analysis.ledgers import Ledger
from jaxstaghunt.analysis.moments import divided

NAMES = (
    "mean_return", "stags", "hares", "joint_hunts", "failed_hunts", "shares_given", "shares_received",
    "costs", "punishments_given", "punishments_received", "victims", "victim_entropy", "turns_removed",
    "turns_frozen", "distance", "efficiency", "equality", "sustainability", "peace", "disallowed_actions",
    *intergroup.NAMES,
)  # fmt: skip
SUMMED = (
    "stags", "hares", "shares_given", "shares_received", "costs", "punishments_given",
    "punishments_received", "turns_removed", "turns_frozen", "efficiency", "disallowed_actions",
)  # fmt: skip


def of_agents(ledger: Ledger, spawned: Bool[np.ndarray, "E N"]) -> dict[str, Float[np.ndarray, "E N"]]:
    _refuse_not_finite(ledger, spawned)
    turns, hits = ledger.turns[:, None], ledger.punished.sum(axis=2)
    metrics = {
        "mean_return": ledger.returns,
        "stags": ledger.stags,
        "hares": ledger.hares,
        "joint_hunts": ledger.in_joint_hunts,
        "failed_hunts": ledger.in_failed_hunts,
        "shares_given": ledger.shares.sum(axis=2),
        "shares_received": ledger.shares.sum(axis=1),
        "costs": ledger.costs,
        "punishments_given": hits,
        "punishments_received": ledger.punished.sum(axis=1),
        "victims": np.count_nonzero(ledger.punished, axis=2),
        "victim_entropy": entr(divided(ledger.punished, hits[..., None])).sum(axis=2) / np.log(2),
        "turns_removed": ledger.turns_removed,
        "turns_frozen": ledger.turns_frozen,
        "distance": divided(ledger.distances, ledger.num_distances),
        "efficiency": divided(ledger.returns, turns),
        "sustainability": divided(ledger.payday_turns, ledger.paydays),
        "peace": 1 - divided(ledger.turns_removed + ledger.turns_frozen, turns),
        "disallowed_actions": ledger.disallowed,
        **{name: values for name, values in ledger.own.items() if values.ndim > 1},
    }
    return {name: np.where(spawned, values, np.nan) for name, values in metrics.items()}


def of_episodes(ledger: Ledger, spawned: Bool[np.ndarray, "E N"]) -> dict[str, Float[np.ndarray, "E"]]:
    agents = of_agents(ledger, spawned)
    pooled: dict[str, Any] = {
        name: (np.nansum if name in SUMMED else _mean)(each, axis=1) for name, each in agents.items()
    }
    of_all: dict[str, Any] = {
        "joint_hunts": ledger.joint_hunts,  # A hunt counts once, however many took part.
        "failed_hunts": ledger.failed_hunts,
        "distance": divided(ledger.distances.sum(axis=1), ledger.num_distances.sum(axis=1)),
        "equality": equality(agents["mean_return"]),
        **{name: values for name, values in ledger.own.items() if values.ndim == 1},
    }
    return pooled | of_all


def equality(returns: Float[np.ndarray, "E N"]) -> Float[np.ndarray, "E"]:
    """1 - Gini. Dividing by the sum of absolute returns keeps it from 0 to 1 when some are negative."""
    returns = np.sort(returns.astype(np.float64), axis=1)  # NaN, for those that did not spawn, comes last.
    count = np.sum(~np.isnan(returns), axis=1)
    gaps = np.nansum((2 * np.arange(returns.shape[1]) + 1 - count[:, None]) * returns, axis=1)
    return 1 - np.nan_to_num(divided(gaps, count * np.nansum(np.abs(returns), axis=1)))


def _refuse_not_finite(ledger: Ledger, spawned: Bool[np.ndarray, "E N"]) -> None:
    """NaN marks what is undefined, so such an episode would drop out of the mean in silence."""
    for name, values in ledger.own.items():
        if not np.isfinite(values[spawned] if values.ndim > 1 else values).all():
            raise ValueError(
                f"the metric {name} is NaN or infinite in some episodes; it is summed over the turns, "
                "so make it give 0 where it has no value, for example with jnp.where"
            )


def _mean(values: np.ndarray, axis: int) -> np.ndarray:
    return divided(np.nansum(values, axis), np.sum(~np.isnan(values), axis))
