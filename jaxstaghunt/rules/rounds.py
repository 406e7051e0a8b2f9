"""An episode as a series of meetings."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import jaxstaghunt as jsh


class Rounds(jsh.Rule):
    """An episode is a series of rounds. In each, one group plays on a fresh grid and the other agents wait.

    A host is drawn at random, and then its partners from among its neighbours.

    Attributes:
        turns: The length of a round.
        size: The number of agents in a group, the host included.
        by_choice: Let the host pick one partner, in the last turn of the round before. Choice `k` is the
            `k`-th agent in its row of `env.others`.
        network: The pairs of agents that are neighbours. By default all are.
        hosts: The agents that may host. By default all may.
    """

    turns: int = 25
    size: int = 2
    by_choice: bool = False
    network: tuple[tuple[int, int], ...] | None = None
    hosts: tuple[int, ...] | None = None
    has_rounds: ClassVar = True

    def check_game(self, env: jsh.Env) -> None:
        self.require("turns", 1, 10**9)
        self.require("size", 1 + bool(self.by_choice), env.game.num_agents_to_spawn)
        self.require("network", 0, env.num_agents - 1, axes=2)
        self.require("hosts", 0, env.num_agents - 1, axes=1)
        if not isinstance(self.by_choice, bool):
            raise TypeError(f"Rounds.by_choice must be True or False, not {self.by_choice!r}")
        if any(len(pair) != 2 for pair in self.network or ()) or self.hosts == ():
            raise ValueError("Rounds.network must list pairs of agents, and Rounds.hosts at least one agent")
        if (lonely := self._may_host(env) & (self._neighbours(env).sum(axis=1) < self.size - 1)).any():
            raise ValueError(f"Rounds.network gives agent {lonely.argmax()} too few neighbours to host")

    def initial_memory(self, env: jsh.Env, state: jsh.State) -> Int[Array, ""]:
        return jnp.argmax(state.spawned)  # The next round's host.

    def after_reset(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State) -> jsh.State:
        host_key, key = jax.random.split(key)
        return self._next_round(key, env, self.remember(state, self._host(host_key, env, state)), True)

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        is_due = (state.turn - state.round_start >= self.turns) & ~state.is_over
        return self._next_round(key, env, state, is_due)

    def choices(self, env: jsh.Env) -> int:
        """Count an agent's choices.

        Args:
            env: The environment.

        Returns:
            With `by_choice`, `N`: nobody, or one of the others. Otherwise 1.
        """
        return env.num_agents if self.by_choice else 1

    def choice_mask(self, env: jsh.Env, state: jsh.State) -> Bool[Array, "N N"]:
        is_last_turn = state.turn - state.round_start == self.turns - 1
        picks = is_last_turn & (jnp.arange(env.num_agents) == self.recall(state))
        allowed = np.take_along_axis(self._neighbours(env), env.others, axis=1) & state.spawned[env.others]
        return jnp.pad(picks[:, None] & allowed, ((0, 0), (1, 0)))

    def observe(self, env: jsh.Env, state: jsh.State) -> Float[Array, "N 2"]:
        """Tell each agent whether it is waiting, and the fraction of the round that has passed.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            Floats `[N, 2]`.
        """
        passed = jnp.full(env.num_agents, (state.turn - state.round_start) / self.turns)
        return jnp.stack([state.waiting, passed], axis=1, dtype=jnp.float32)

    def in_words(self, env: jsh.Env, agent: int, told: np.ndarray) -> str:
        left = round(self.turns * (1 - told[1]))
        ways = ", ".join(f"{choice} for agent {other}" for choice, other in enumerate(env.others[agent], 1))
        picking = f" When you may pick your next partner, choose {ways}." if self.by_choice else ""
        return f"You {'wait' if told[0] else 'play'} in this round. Turns left in it: {left}.{picking}"

    def badges(self, env: jsh.Env, state: jsh.State) -> None:
        """Draw no character on any agent, since the new round shows who was picked.

        Args:
            env: The environment.
            state: One state of the game.
        """

    def _next_round(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, when: Array | bool) -> jsh.State:
        (lots_key, grid_key, host_key), host = jax.random.split(key, 3), self.recall(state)
        agents, lots = jnp.arange(env.num_agents), jax.random.uniform(lots_key, (env.num_agents,))
        may_join = jnp.asarray(self._neighbours(env))[host] & state.spawned | (agents == host)
        if self.by_choice:
            lots += agents == (host + self.chosen(state)[host]) % env.num_agents
        lots = jnp.where(may_join, lots + 2 * (agents == host), -1)
        is_ahead = (lots > lots[:, None]) | (lots == lots[:, None]) & (agents < agents[:, None])
        state = env.new_round(grid_key, state, may_join & (is_ahead.sum(axis=1) < self.size), when=when)
        return self.remember(state, jnp.where(when, self._host(host_key, env, state), host))

    def _host(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State) -> Int[Array, ""]:
        """Draw one of the `hosts` that spawned or, if none did, any agent that did."""
        lots = jax.random.uniform(key, (env.num_agents,))
        return jnp.argmax(lots + self._may_host(env) + 2 * state.spawned)

    def _may_host(self, env: jsh.Env) -> Bool[np.ndarray, "N"]:
        return np.isin(np.arange(env.num_agents), self.hosts or range(env.num_agents))

    def _neighbours(self, env: jsh.Env) -> Bool[np.ndarray, "N N"]:
        is_linked = np.full((env.num_agents, env.num_agents), self.network is None)
        for one, other in self.network or ():
            is_linked[one, other] = is_linked[other, one] = True
        return is_linked & ~np.eye(env.num_agents, dtype=bool)
