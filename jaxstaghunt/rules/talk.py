"""Cheap talk."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

import jaxstaghunt as jsh


class Talk(jsh.Rule):
    """With each move, an agent may say a word at no cost, which others on the grid then observe.

    Attributes:
        words: The number of different words. Choice 0 is silence, and choice `k` is word `k`.
        radius: How many cells a word carries in each direction. By default it reaches the whole grid.
        mute: The agents that hear, but cannot speak.
    """

    words: int = 2
    radius: int | None = None
    mute: tuple[int, ...] = ()

    def check_game(self, env: jsh.Env) -> None:
        self.require("words", 1, 256)
        self.require("radius", 1, 512)
        self.require("mute", 0, env.num_agents - 1, axes=1)
        if env.num_agents < 2:
            raise ValueError("Talk needs two agents or more")

    def choices(self, env: jsh.Env) -> int:
        """Count an agent's choices.

        Args:
            env: The environment.

        Returns:
            `1 + words`: silence, or one of the words.
        """
        return 1 + self.words

    def choice_mask(self, env: jsh.Env, state: jsh.State) -> Bool[Array, "N choices"]:
        return super().choice_mask(env, state) & ~np.isin(np.arange(env.num_agents), self.mute)[:, None]

    def observe(self, env: jsh.Env, state: jsh.State) -> Float[Array, "N (N-1)*words"]:
        """Tell each agent the word that it heard from each other agent. No word carries into a new round.

        Args:
            env: The environment.
            state: One state of the game.

        Returns:
            One-hot words `[N, (N - 1) * words]`, in the order of `env.others`. Silence is all zeros.
        """
        hears = state.active[:, None] & state.active[env.others] & (state.turn > state.round_start)
        if self.radius is not None:
            hears &= jnp.abs(state.position[:, None] - state.position[env.others]).max(axis=2) <= self.radius
        heard = jnp.where(hears, self.chosen(state)[env.others], 0)
        return jax.nn.one_hot(heard - 1, self.words).reshape(env.num_agents, -1)

    def in_words(self, env: jsh.Env, agent: int, told: np.ndarray) -> str:
        heard = np.argwhere(told.reshape(-1, self.words))
        said = [f"Agent {env.others[agent, other]} said word {word + 1}." for other, word in heard]
        return " ".join(said) or "You heard nothing."

    def turn_metrics(self, env: jsh.Env, state: jsh.State, events: jsh.Events) -> dict[str, Array]:
        return {"words": self.chosen(state) > 0}
