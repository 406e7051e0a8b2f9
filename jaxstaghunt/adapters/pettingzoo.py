"""Play the game through PettingZoo's parallel and AEC interfaces."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxstaghunt._core.options import refuse_unknown
from jaxstaghunt._core.requirements import require
from jaxstaghunt._core.tracing import jit

require("pettingzoo", "this adapter", extra="pettingzoo")

from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import parallel_to_aec

from jaxstaghunt._core.memory import fetched
from jaxstaghunt.adapters import common
from jaxstaghunt.adapters.spaces import Presentation, unbounded
from jaxstaghunt.channels import decides, global_vector
from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import Action
from jaxstaghunt.game.state import State
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs.plugins import Plugins, Source

__all__ = ["env", "parallel_env"]


def parallel_env(
    id: Env | str = DEFAULT_ID,
    *,
    render_mode: str | None = None,
    flat: bool = False,
    text: bool = True,
    mask_key: str | None = None,
    plugins: Sequence[Source] = (),
    **params: Any,
) -> ParallelEnv:
    """Make a PettingZoo environment in which all agents act at once.

    Args:
        id: An environment, or its id.
        render_mode: `"rgb_array"`, `"ansi"`, or `"human"`, which prints the text after each step.
        flat: Give each observation as one float32 vector.
        text: Keep the constant string, such as `mission`, in a dict observation. Set it to false for a
            trainer that takes only numbers, which also gives a scalar `Box` the shape `(1,)`.
        mask_key: Put each observation in a dict beside its mask. `"action_mask"` gives the keys `observation`
            and `action_mask`, and `"mask"` gives `obs` and `mask`.
        plugins: Modules or `.py` files that define the rules and encoders that you give by name.
        **params: With an id, keywords of `jsh.make`.

    Returns:
        A `ParallelEnv` with the agents `agent_0`, `agent_1` and so on. Those that are off the grid stay
        listed until the episode ends.
    """
    shown = Presentation(common.env_of(id, params, Plugins(plugins)), flat, text, mask_key)
    return _Parallel(shown, common.render_mode_of(render_mode))


def env(id: Env | str = DEFAULT_ID, **options: Any) -> AECEnv:
    """Make a PettingZoo environment in which agents choose one by one. The turn is played after the last.

    Args:
        id: An environment, or its id.
        **options: Keywords of `pettingzoo.parallel_env`.

    Returns:
        An `AECEnv`.
    """
    return parallel_to_aec(parallel_env(id, **options))


class _Parallel(ParallelEnv):
    """An agent cannot leave PettingZoo and come back, so those off the grid stay listed."""

    metadata: ClassVar[dict[str, Any]] = {"name": "jaxstaghunt", **common.METADATA}

    def __init__(self, shown: Presentation, render_mode: str | None) -> None:
        self._process, env = common.NotForked(), shown.env
        self._env, self.render_mode, self._shown = env, render_mode, shown
        self.possible_agents, self.agents = [f"agent_{agent}" for agent in range(env.num_agents)], list[str]()
        self.observation_spaces = {name: self._shown.space() for name in self.possible_agents}
        self.action_spaces: dict[str, spaces.Space] = {
            name: spaces.Discrete(env.num_actions) for name in self.possible_agents
        }
        self.state_space = unbounded(
            jax.eval_shape(lambda: _global(env, env.reset(jax.random.key(0))[0])).shape
        )
        self._generator: np.random.Generator | None = None  # Until it is seeded, copies share no randomness.
        self._episode: tuple[PRNGKeyArray, State] | None = None

    @property
    def jax_env(self) -> Env:
        return self._env

    @property
    def jax_state(self) -> State:
        """The current state, which a policy of ours needs to act in `jax_env`."""
        return common.begun(self._episode)[1]

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._generator = self._generator if seed is None else np.random.default_rng(seed)
        key, reset_key = jax.random.split(common.key_from(self._generator or np.random.default_rng()))
        state, timestep = self._env.reset(reset_key)
        self.agents, self._episode = list(self.possible_agents), (key, state)
        return self._by_agent(state, timestep)

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        key, state = common.begun(self._episode)
        if not self.agents:
            return {}, {}, {}, {}, {}
        state, timestep = _step(self._env, key, state, self._in_order(actions, state))
        self._episode, is_over = (key, state), bool(timestep.truncated)
        observations, infos = self._by_agent(state, timestep)
        rewards = dict(zip(self.agents, timestep.reward.tolist(), strict=True))
        ends = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, is_over)
        self.agents = [] if is_over else self.agents
        return observations, rewards, *ends, infos

    def state(self) -> np.ndarray:
        return np.array(fetched(_global(self._env, self.jax_state)))

    def render(self) -> np.ndarray | str | None:
        return common.rendered(self._env, self.jax_state, self.render_mode)

    def _in_order(self, actions: Mapping[str, Any], state: State) -> Array:
        refuse_unknown(actions, self.possible_agents, "agent")
        actions = {name: action for name, action in actions.items() if action is not None}
        counts = fetched(_decides(self._env, state))
        for name, is_needed in zip(self.possible_agents, counts, strict=True):
            if is_needed and name not in actions:
                raise ValueError(f"{name} is on the grid or has a choice, so it needs an action")
        chosen = np.array([actions.get(name, Action.NOOP) for name in self.possible_agents])
        if chosen.shape == counts.shape:  # One that cannot act may be given a filler, such as -1.
            chosen = np.where(counts, chosen, np.zeros_like(chosen))
        return common.as_actions(self._env, "actions", chosen, (self._env.num_agents,))

    def _by_agent(self, state: State, timestep: TimeStep) -> tuple[dict, dict]:
        seen = _flatten(self._env, timestep.observation) if self._shown.flat else timestep.observation
        seen, masks, active, spawned = fetched((seen, timestep.action_mask, timestep.active, state.spawned))
        observations, infos = {}, {}
        for agent, name in enumerate(self.possible_agents):
            observations[name] = self._shown.value(
                jax.tree.map(operator.itemgetter(agent), seen), masks[agent]
            )
            flags = {"active": bool(active[agent]), "spawned": bool(spawned[agent])}
            infos[name] = {"action_mask": masks[agent].astype(np.int8), **flags}
        if self.render_mode == "human":
            self.render()
        return observations, infos


_flatten = jit(Env.flatten)
_global = jit(global_vector)
_decides = jit(decides)


@jit
def _step(env: Env, key: PRNGKeyArray, state: State, actions: Array) -> tuple[State, TimeStep]:
    return env.step(jax.random.fold_in(key, state.turn), state, actions)
