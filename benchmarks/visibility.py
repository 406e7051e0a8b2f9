"""How often an agent's teammate is inside its 3 x 3 image, under random play on 16 x 11."""

import argparse

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

import jaxstaghunt as jsh
from jaxstaghunt.analysis.statistics import means
from jaxstaghunt.policies import random_policy

AGENT_TYPE = 10


def share_in_view(env: jsh.Env, key: PRNGKeyArray, turns: int) -> Float[Array, ""]:
    """The share of one episode's observations, by agents on the grid, that show a teammate."""
    own_color = (env.game.agent_config.kind_ids + 1)[:, None, None]

    def turn(state: jsh.State, keys: PRNGKeyArray) -> tuple[jsh.State, Array]:
        state, timestep = env.step(keys[0], state, random_policy(keys[1], env, state))
        image = timestep.observation["image"]
        sees = jnp.any((image[..., 0] == AGENT_TYPE) & (image[..., 1] == own_color), axis=(1, 2))
        return state, jnp.stack([sees.sum(), timestep.active.sum()])

    reset_key, play_key = jax.random.split(key)
    _, counts = jax.lax.scan(turn, env.reset(reset_key)[0], jax.random.split(play_key, (turns, 2)))
    sightings, observations = counts.sum(axis=0)
    return sightings / observations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=32_768)
    keys = jax.random.split(jax.random.key(0), parser.parse_args().episodes)
    print("| `view` | teammate in view | 95 % interval |\n|---|--:|--:|")
    for view in ("centered", "minigrid"):
        env = jsh.make("StagHunt-Teams-IndObs-v0", view=view)
        shares = jax.vmap(share_in_view, (None, 0, None))(env, keys, env.params["max_turns"])
        row = means({"share": 100 * shares})  # Episodes are independent; their turns are not.
        low, high = row["share_interval"]
        print(f"| `{view}` | {row['share']:.2f} % | {low:.2f} to {high:.2f} % |")


if __name__ == "__main__":
    main()
