"""Tables of where agents were and what they did, from the same episodes as `evaluate` plays."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxstaghunt._core.options import subset
from jaxstaghunt.acting import play
from jaxstaghunt.acting.interface import traced_for
from jaxstaghunt.acting.play import DEFAULT_EPISODES, EPISODES, Numbers, Scorer, in_batches, new_episodes
from jaxstaghunt.analysis.players import policy_of
from jaxstaghunt.analysis.statistics import Row
from jaxstaghunt.analysis.tables import refuse_too_many, rows_of
from jaxstaghunt.env import Env, Transition, refresh_versions
from jaxstaghunt.game.constants import FACINGS, Action
from jaxstaghunt.game.geometry import plan
from jaxstaghunt.policies import random_policy
from jaxstaghunt.rule import has_rounds
from jaxstaghunt.runs.players import Player

AS_LOGGED = (
    "health", "reward", "stag_hits", "hare_hits", "stags", "hares", "shares_given", "shares_received",
    "costs", "removed", "unknown_action",
)  # fmt: skip


def events(
    env: Env, policy: Player = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """Log every turn of the episodes that `analysis.evaluate` plays with this seed.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        seed: The seed of the episodes.
        episodes: The number of episodes.

    Returns:
        A row for each `episode`, `turn` and `agent` in the episode. It has the agent's `action`, `row`,
        `col`, `facing`, `health` and `reward`, and its part of the turn's `jsh.Events`.
    """
    env = refresh_versions(env)
    episodes, turns = EPISODES("episodes", episodes), play.turns_to_record(env)
    refuse_too_many("events", episodes, turns * env.game.num_agents_to_spawn)
    player, rows = traced_for(policy_of(env, policy), env), []
    for numbers in play.numbered_batches(env, episodes):
        for counts, log in play.record(env, player, new_episodes(env, seed, numbers), numbers, _entry):
            rows += _rows(env, numbers, counts & (numbers < episodes)[:, None, None], log)
    return sorted(rows, key=lambda row: row["episode"])


def _entry(env: Env, turn: Transition) -> tuple[Array, dict[str, Array]]:
    """Return which agents get a row in this turn, and each one's values."""
    state = turn.in_its_round
    log = dict(vars(turn.events), reward=state.last_reward, turn=jnp.full_like(state.health, state.turn))
    shared = jnp.where(np.eye(env.num_agents, dtype=bool), 0, log.pop("shares"))
    log |= {"shares_given": shared.sum(axis=1), "shares_received": shared.sum(axis=0)}
    log |= {name: getattr(state, name) for name in ("last_action", "position", "facing", "health", "frozen")}
    log |= {"round": jnp.full_like(state.health, state.round), "waiting": state.waiting}
    log |= {f"choice_{name}": chosen for name, chosen in state.choices.items()}
    return state.spawned & (state.turn <= turn.after.length), log


def _rows(env: Env, numbers: Numbers, counts: np.ndarray, log: dict[str, Any]) -> list[Row]:
    (episode, _, agent), log = np.nonzero(counts), {name: values[counts] for name, values in log.items()}
    row, col = np.where(log["position"] < 0, np.array(None), log["position"]).T
    table = {
        "episode": numbers[episode],
        "turn": log["turn"],
        "agent": agent,
        "kind": np.take(env.game.agent_config.kinds, agent),
        "action": np.take(list(Action.__members__), log["last_action"]),
        "row": row,
        "col": col,
        "facing": np.where(log["position"][:, 0] >= 0, np.take(FACINGS, log["facing"]), np.array(None)),
        **{name: log[name] for name in AS_LOGGED},
        **({"frozen": log["frozen"]} if env.game.freezes else {}),
        **subset(log, ("round", "waiting") * has_rounds(env)),
        **{name: values for name, values in log.items() if name.startswith("choice_")},
    }
    return rows_of(table | {"punished": [np.flatnonzero(victims).tolist() for victims in log["punished"]]})


def occupancy(
    env: Env, policy: Player = random_policy, *, seed: int = 0, episodes: int = DEFAULT_EPISODES
) -> list[Row]:
    """Measure where the agents of each kind spend their time.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        seed: The seed of the episodes.
        episodes: The number of episodes.

    Returns:
        A row for each `kind`, `row` and `col`, with the `share` of that kind's turns on the grid that ended
        on that cell.
    """
    env = refresh_versions(env)
    names, player = env.game.agent_config.kind_names, traced_for(policy_of(env, policy), env)
    blank = np.zeros((len(names), env.game.outside), np.int32)

    def visits_in(numbers: Numbers) -> Int[Array, "E K cells"]:
        started = new_episodes(env, seed, numbers, blank)
        return play.play(env, player, started, numbers, Scorer(_note_visits)).notes

    each = in_batches(env, EPISODES("episodes", episodes), visits_in)
    visits = sum((visits.sum(axis=0, dtype=np.float64) for visits in each), start=np.zeros(blank.shape))
    shares = visits / np.maximum(visits.sum(axis=1, keepdims=True), 1)
    is_wall = plan(env.game).reshape(env.game.height, env.game.width) == "W"
    return [
        {"kind": names[kind], "row": row, "col": col, "share": float(share), "wall": bool(is_wall[row, col])}
        for (kind, row, col), share in np.ndenumerate(shares.reshape(-1, env.game.height, env.game.width))
    ]


def _note_visits(env: Env, visits: Int[Array, "K cells"], turn: Transition) -> Array:
    return visits.at[env.game.agent_config.kind_ids, turn.in_its_round.cell].add(1, mode="drop")
