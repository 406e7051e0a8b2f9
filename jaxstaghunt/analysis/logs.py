"""Tables of where agents were and what they did, from the same episodes as `evaluate` plays."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxstaghunt.analysis.players import Player, policy_of
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import FACINGS, Action
from jaxstaghunt.game.state import Events, State
from jaxstaghunt.options import plain
from jaxstaghunt.policies import random_policy, rollouts
from jaxstaghunt.policies.interface import Policy
from jaxstaghunt.policies.rollouts import DEFAULT_EPISODES, EPISODES, episode_keys, in_batches

MAX_ROWS = 2_000_000  # Each takes about a kilobyte as a dict.
AS_LOGGED = (
    "health", "reward", "stag_hits", "hare_hits", "stags", "hares", "shares_given", "shares_received",
    "costs", "removed", "unknown_action",
)  # fmt: skip


def events(
    env: Env, policy: Player = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """A row for each spawned agent in each turn of each episode."""
    episodes, turns = EPISODES("episodes", episodes), rollouts.turns_to_record(env)
    if (size := episodes * turns * env.game.num_agents_to_spawn) > MAX_ROWS:
        raise ValueError(
            f"episodes is {episodes}, which makes {size:,} rows of events; at most {MAX_ROWS:,} fit"
        )
    counts, log = jax.device_get(_log(env, policy_of(env, policy), episode_keys(seed, episodes), turns))
    episode, turn, agent = np.nonzero(counts)
    log = {name: values[counts] for name, values in log.items()}
    row, col = np.where(log["position"] < 0, np.array(None), log["position"]).T
    table = {
        "episode": episode,
        "turn": turn,
        "agent": agent,
        "kind": np.take(env.game.agent_config.kinds, agent),
        "action": np.take(list(Action.__members__), log["last_action"]),
        "row": row,
        "col": col,
        "facing": np.where(log["health"] > 0, np.take(FACINGS, log["facing"]), np.array(None)),
        **{name: log[name] for name in AS_LOGGED},
    }
    lists = {
        name: plain(values) if values.dtype.kind == "f" else values.tolist() for name, values in table.items()
    }
    lists["punished"] = [np.flatnonzero(victims).tolist() for victims in log["punished"]]
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


@partial(jax.jit, static_argnames="turns")
def _log(env: Env, policy: Policy, keys: PRNGKeyArray, turns: int) -> tuple[Array, dict[str, Array]]:
    """Which entries count, and arrays of `[episode, turn, agent]`."""

    def episode(key: PRNGKeyArray) -> tuple[Array, dict[str, Array]]:
        states, happened = rollouts.record(env, policy, key, turns)
        log = dict(vars(happened), reward=states.last_reward)
        shared = jnp.where(np.eye(env.num_agents, dtype=bool), 0, log.pop("shares"))
        log |= {"shares_given": shared.sum(axis=2), "shares_received": shared.sum(axis=1)}
        log |= {name: getattr(states, name) for name in ("last_action", "position", "facing", "health")}
        return states.spawned & ((states.turn > 0) & (states.turn <= states.length))[:, None], log

    return in_batches(env, episode, keys)


def occupancy(
    env: Env, policy: Player = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """A row for each kind and cell: the `share` of that kind's turns on the grid that ended there."""
    keys, names = episode_keys(seed, EPISODES("episodes", episodes)), env.game.agent_config.kind_names
    visits = np.asarray(_visits(env, policy_of(env, policy), keys)).sum(axis=0, dtype=np.float64)
    shares = visits / np.maximum(visits.sum(axis=1, keepdims=True), 1)
    return [
        {"kind": names[kind], "row": row, "col": col, "share": float(share)}
        for (kind, row, col), share in np.ndenumerate(shares.reshape(-1, env.game.height, env.game.width))
    ]


@jax.jit
def _visits(env: Env, policy: Policy, keys: PRNGKeyArray) -> Float[Array, "E K cells"]:
    roster = env.game.agent_config

    def note(visits: Array, _: State, after: State, __: Events) -> Array:
        return visits.at[roster.kind_ids, after.cell].add(1, mode="drop")

    blank = jnp.zeros((len(roster.kind_names), env.game.outside), jnp.int32)
    return in_batches(
        env, lambda key: rollouts.play_out(env, policy, *rollouts.start(env, key), note, blank)[1], keys
    )
