"""Play the game through JaxMARL's interface."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jaxstaghunt._core.requirements import require
from jaxstaghunt._core.tracing import jit

require("jaxmarl", "this adapter", extra="jaxmarl")

from jaxmarl.environments import spaces
from jaxmarl.environments.multi_agent_env import MultiAgentEnv

from jaxstaghunt.adapters import common
from jaxstaghunt.channels import decides, global_vector
from jaxstaghunt.env import Env
from jaxstaghunt.game.state import State
from jaxstaghunt.registry import DEFAULT_ID
from jaxstaghunt.runs.plugins import Plugins, Source

__all__ = ["StagHunt"]

ByAgent = dict[str, Array]


class _Unbounded(spaces.Box):
    def sample(self, rng: PRNGKeyArray) -> Array:
        """A uniform draw between infinite bounds would be NaN."""
        return jax.random.normal(rng, self.shape, self.dtype)


class StagHunt(MultiAgentEnv):
    """A JaxMARL `MultiAgentEnv`, whose observations are flat vectors.

    Args:
        id: An environment, or its id.
        plugins: Modules or `.py` files that define the rules and encoders that you give by name.
        **params: With an id, keywords of `jsh.make`.
    """

    def __init__(self, id: Env | str = DEFAULT_ID, *, plugins: Sequence[Source] = (), **params: Any) -> None:
        self._process = common.NotForked()
        self._env = common.env_of(id, params, Plugins(plugins))
        super().__init__(self._env.num_agents)
        shapes = jax.eval_shape(self.reset, jax.random.key(0))[0]
        self._world_state_size = shapes["world_state"].shape[1]
        self.observation_spaces = {
            name: _Unbounded(-jnp.inf, jnp.inf, shapes[name].shape) for name in self.agents
        }
        self.action_spaces = {name: spaces.Discrete(self._env.num_actions) for name in self.agents}

    @partial(jit, static_argnums=0)
    def reset(self, key: PRNGKeyArray) -> tuple[ByAgent, State]:
        """Start an episode.

        Args:
            key: A JAX random key.

        Returns:
            The observations, as `get_obs` gives them, and the state.
        """
        state, _ = self._env.reset(key)
        return self.get_obs(state), state

    @partial(jit, static_argnums=0)
    def step_env(
        self, key: PRNGKeyArray, state: State, actions: Mapping[str, Array]
    ) -> tuple[ByAgent, State, ByAgent, ByAgent, dict]:
        """Play one turn. JaxMARL's `step` calls this, and then resets an episode that has ended.

        Args:
            key: A JAX random key.
            state: The state before the turn.
            actions: A dict from each agent's name to its action.

        Returns:
            `(observations, state, rewards, dones, info)`. All agents are done together, at the end.
            `info["active"]` marks the agents that could act.
        """
        after, timestep = self._env.step(
            key, state, jnp.stack([jnp.squeeze(actions[name]) for name in self.agents])
        )
        dones = dict.fromkeys([*self.agents, "__all__"], timestep.truncated)
        info = {"active": decides(self._env, state)}
        return self.get_obs(after), after, self._by_agent(timestep.reward), dones, info

    @partial(jit, static_argnums=0)
    def get_obs(self, state: State) -> ByAgent:
        """Compute what the agents and their critics see.

        Args:
            state: One state of the game.

        Returns:
            A dict from each agent's name to its vector. It also has `world_state`, with a row for each agent:
            the global state, followed by the agent's one-hot id.
        """
        shared = jnp.tile(global_vector(self._env, state), (self.num_agents, 1))
        world_state = jnp.hstack([shared, jnp.eye(self.num_agents, dtype=shared.dtype)])
        return self._by_agent(self._env.flatten(self._env.observe(state))) | {"world_state": world_state}

    @partial(jit, static_argnums=0)
    def get_avail_actions(self, state: State) -> ByAgent:
        """Find the actions that each agent may take.

        Args:
            state: One state of the game.

        Returns:
            A dict from each agent's name to booleans `[A]`.
        """
        return self._by_agent(self._env.action_mask(state))

    def world_state_size(self) -> int:
        """Give the size of a central critic's input.

        Returns:
            The length of a row of `world_state`.
        """
        return self._world_state_size

    @property
    def name(self) -> str:
        """The environment's id."""
        return self._env.id

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        """A dict from each kind to the names of its agents."""
        roster = self._env.game.agent_config
        return {
            kind: [name for name, own in zip(self.agents, roster.kinds, strict=True) if own == kind]
            for kind in roster.kind_names
        }

    def _by_agent(self, values: Array) -> ByAgent:
        return dict(zip(self.agents, values, strict=True))
