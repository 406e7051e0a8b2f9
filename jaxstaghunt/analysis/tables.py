"""Long tables, with a row for each episode and agent or for each turn, and the names of those who played."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Shaped

from jaxstaghunt._core.options import plain
from jaxstaghunt.acting.interface import Memory
from jaxstaghunt.acting.lineup import Lineup
from jaxstaghunt.acting.play import Numbers
from jaxstaghunt.acting.pools import Pool
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env
from jaxstaghunt.runs.loading import Run
from jaxstaghunt.runs.players import Player, as_one_policy, name_of
from jaxstaghunt.runs.user_code import brief
from jaxstaghunt.training.policy import TrainedPolicy
from jaxstaghunt.training.setup import is_self

MAX_ROWS = 2_000_000  # Each takes about a kilobyte as a dict.
PER_EPISODE = "per_episode"
RETURN = "episode_return"  # A column called `return` could not stand in a formula.

ByAgent = Shaped[np.ndarray, "#E #N"]


def refuse_too_many(what: str, episodes: int, rows_for_each: int) -> None:
    if (size := episodes * rows_for_each) > MAX_ROWS:
        raise ValueError(
            f"episodes is {episodes}, which makes {size:,} rows of {what}; at most {MAX_ROWS:,} fit"
        )


def rows_of(table: Mapping[str, np.ndarray | list]) -> list[Row]:
    """Turn columns into rows of plain values, with None for NaN."""

    def cells(values: np.ndarray | list) -> list:
        if isinstance(values, list):
            return values
        return (
            [None if math.isnan(each) else each for each in plain(values)]
            if values.dtype.kind == "f"
            else values.tolist()
        )

    return [dict(zip(table, values, strict=True)) for values in zip(*map(cells, table.values()), strict=True)]


def by_episode(
    env: Env, numbers: Numbers, spawned: Bool[np.ndarray, "E N"], values: Mapping[str, ByAgent]
) -> list[Row]:
    """Return a row for each agent that spawned in each of these episodes."""
    who = {
        "episode": numbers[:, None],
        "agent": np.arange(env.num_agents),
        "kind": np.array(env.game.agent_config.kinds),
    }
    return rows_of(
        {name: np.broadcast_to(each, spawned.shape)[spawned] for name, each in {**who, **values}.items()}
    )


def who_played(env: Env, player: Player, name: str, memory: Memory) -> ByAgent:
    """Name the player in each seat. A run's partners are among them, and its `memory` says who was drawn."""
    policy, seats = as_one_policy(player), np.arange(env.num_agents)
    if isinstance(policy, Lineup):
        return np.array([name_of(policy.policies[int(at)]) for at in policy.holders])
    names, record = np.array([name]), player.record if isinstance(player, Run) else None
    partners = policy.partners if isinstance(policy, TrainedPolicy) else {}
    for seat, partner in (each for each in partners.items() if each[0] < env.num_agents):
        if record:
            members = [brief(each) for each in record.partners[seat] if not is_self(each)]
            is_drawn = len(record.partners[seat]) > 1
        else:
            is_drawn = isinstance(partner, Pool)
            members = list(map(name_of, partner.members if isinstance(partner, Pool) else [partner]))
        drawn = np.minimum(memory.partners[seat].drawn, len(members)) if is_drawn else [0]
        names = np.where(seats == seat, np.take([*members, name], drawn)[:, None], names)
    return names
