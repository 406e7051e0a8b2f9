"""What difference would it make? The rest of an episode, with and without a change."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from jaxstaghunt._core.memory import fetched
from jaxstaghunt._core.options import Integer, complaint
from jaxstaghunt.acting import play
from jaxstaghunt.acting.agents import FREE
from jaxstaghunt.acting.interface import Policy
from jaxstaghunt.acting.play import (
    DEFAULT_EPISODES,
    EPISODES,
    RETURNS,
    Episodes,
    Numbers,
    no_returns,
    repeated,
)
from jaxstaghunt.analysis.players import as_it_sees
from jaxstaghunt.analysis.statistics import Moments, Row
from jaxstaghunt.env import Env, check_state, refresh_versions
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.runs.players import Player

Change = Mapping[Any, Any] | Callable[[State], State] | State | None


def what_if(
    env: Env,
    policy: Player,
    state: State,
    change: Change = None,
    *,
    baseline: Change = None,
    memory: PyTree = None,
    seed: int = 0,
    episodes: int = DEFAULT_EPISODES,
) -> list[Row]:
    """Measure how a change affects the rest of an episode, by playing on with and without it.

        difference = mean(return after the change - return after the baseline)

    Both sides of each pair of episodes use the same random keys.

    Args:
        env: The environment.
        policy: Who plays: a name such as `"stag_hunter"`, a run folder, a `Run` or a policy.
        state: The state from which to play on.
        change: A dict of fields for `Env.edit` and of first actions by agent, as in `{0: jsh.Action.PUNISH}`.
            It may also be an edited state, or a function from the state to one.
        baseline: What to compare with, in the same form. By default nothing is changed.
        memory: The policy's memory at this state. A policy that has one needs it after turn 0.
        seed: The seed of the episodes.
        episodes: The number of pairs of episodes.

    Returns:
        A row for each agent in the episode, with `difference`, `mean_return` and `baseline_return`, and their
        95 % intervals.
    """
    env = refresh_versions(env)
    player = as_it_sees(env, policy)  # The members of a population that are in these seats play on.
    episodes, state = EPISODES("episodes", episodes), check_state(env.game, state)
    memory = _checked_memory(env, player, state, memory)
    starts = _start(env, state, "change", change), _start(env, state, "baseline", baseline)

    def returns(numbers: Numbers, start: State, forced: np.ndarray) -> Float[Array, "E N"]:
        batch = repeated((start, no_returns(env), memory, forced), len(numbers))
        started = Episodes(play.episode_keys(seed, numbers), *batch)
        return play.play(env, player, started, numbers, RETURNS).notes.total

    both = play.in_batches(env, episodes, lambda numbers: [returns(numbers, *start) for start in starts])
    moments = Moments(
        {"difference": np.float64(changed) - usual, "mean_return": changed, "baseline_return": usual}
        for changed, usual in both
    )
    return [
        {"agent": agent, "kind": env.game.agent_config.kinds[agent], "episodes": episodes}
        | moments.means(agent)
        for agent in np.flatnonzero(state.spawned).tolist()
    ]


def _start(env: Env, state: State, name: str, change: Change) -> tuple[State, Int[np.ndarray, "N"]]:
    forced: Mapping = {}
    if isinstance(change, Mapping):
        forced = {agent: action for agent, action in change.items() if not isinstance(agent, str)}
        change = env.edit(state, strict=True, **{at: change[at] for at in change if isinstance(at, str)})
    start = state if change is None else change(state) if callable(change) else change
    if not isinstance(start, State):
        raise TypeError(complaint(name, "a dict, a state, or a function that returns a state", start))
    if check_state(env.game, start).is_over:
        raise ValueError(f"the episode is over at turn {start.turn}, so no {name} can make a difference")
    actions, allowed = np.full(env.num_agents, FREE, np.int32), fetched(env.action_mask(start))
    for agent, action in forced.items():
        agent = Integer(0, env.num_agents - 1)(f"an agent in {name}", agent)
        actions[agent] = Integer(0, env.num_actions - 1)(f"an action in {name}", action)
        if not allowed[agent, actions[agent]]:
            choice, move = divmod(actions[agent], len(Action))
            words = Action(move).name + " with that choice" * bool(choice)
            raise ValueError(f"{name} has agent {agent} {words}, which it may not do now")
    return fetched(start), actions


def _checked_memory(env: Env, policy: Policy, state: State, memory: PyTree) -> PyTree:
    blank = jax.eval_shape(policy.initial_memory, env)
    if memory is None:
        if state.turn > 0 and any(leaf.size for leaf in jax.tree.leaves(blank)):
            raise ValueError(
                f"memory must be given after turn {state.turn}, since this policy has one: pass what its "
                "last act returned, or its initial_memory(env) for a player that forgets the episode so far"
            )
        return None
    shapes = [jax.tree.map(jnp.shape, each) for each in (memory, blank)]
    if shapes[0] != shapes[1]:
        raise ValueError(
            f"memory must be what this policy's act returns, of the shapes {shapes[1]}, not {shapes[0]}"
        )
    return fetched(memory)
