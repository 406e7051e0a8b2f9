"""Gifts between agents, after Wang and others (2021)."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

import jaxstaghunt as jsh


class Gifts(jsh.Rule):
    """With each move, an agent may pay another agent on the grid out of its own reward.

    Choice 0 gives nothing, and choice `k` pays the `k`-th agent in its row of `env.others`. The giver's
    reward may fall below 0.

    Attributes:
        amount: The reward that a gift costs the giver, and pays the receiver.
    """

    amount: float = 1.0
    bounds: ClassVar = {"amount": (0, 1e9)}

    def check_game(self, env: jsh.Env) -> None:
        if env.num_agents < 2:
            raise ValueError("Gifts needs two agents or more")

    def choices(self, env: jsh.Env) -> int:
        """Count an agent's choices.

        Args:
            env: The environment.

        Returns:
            `N`: no gift, or a gift to one of the others.
        """
        return env.num_agents

    def choice_mask(self, env: jsh.Env, state: jsh.State) -> Bool[Array, "N N"]:
        return jnp.pad(state.can_act[:, None] & state.active[env.others], ((0, 0), (1, 0)))

    def after_turn(self, key: PRNGKeyArray, env: jsh.Env, state: jsh.State, events: jsh.Events) -> jsh.State:
        gifts = self.turn_metrics(env, state, events)
        return env.edit(state, last_reward=state.last_reward + gifts["gifts_received"] - gifts["gifts_given"])

    def observe(self, env: jsh.Env, state: jsh.State) -> Float[Array, "N N-1"]:
        """Tell each agent who has just paid it. Nobody learns of a gift to another.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            Zeros and ones `[N, N - 1]`, in the order of `env.others`.
        """
        return (self.chosen(state)[env.others] == np.arange(env.num_agents - 1, 0, -1)).astype(jnp.float32)

    def in_words(self, env: jsh.Env, agent: int, told: np.ndarray) -> str:
        paid = [f"Agent {other} gave you {self.amount:g}." for other in env.others[agent, told > 0]]
        ways = ", ".join(f"{choice} to agent {other}" for choice, other in enumerate(env.others[agent], 1))
        return " ".join([*paid, f"A gift costs you {self.amount:g}; choose {ways}."])

    def turn_metrics(self, env: jsh.Env, state: jsh.State, events: jsh.Events) -> dict[str, Array]:
        given, received = self.chosen(state) > 0, self.observe(env, state).sum(axis=1)
        return {"gifts_given": self.amount * given, "gifts_received": self.amount * received}

    def badges(self, env: jsh.Env, state: jsh.State) -> Int[Array, "N"]:
        gives, receives = self.chosen(state) > 0, self.observe(env, state).any(axis=1)
        return jnp.select([gives, receives], [ord("$"), ord("+")])
