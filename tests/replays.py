"""Seeded episodes as they are stored: snapshots, rewards, and a weighted sum of each observation."""

import jax
import numpy as np

import jaxstaghunt as jsh

TURNS = 60  # Past the end of most ids' episodes, so that a reset is recorded too.


@jax.jit
def _play(batch, actions):
    def turn(states, moment):
        states, timesteps = batch.step(jax.random.fold_in(jax.random.key(1), moment[0]), states, moment[1])
        seen = batch.env.flatten(timesteps.observation)
        return states, (timesteps.reward, seen @ (np.arange(seen.shape[-1]) % 7 + 1))

    first, _ = batch.reset(jax.random.key(0))
    return first, *jax.lax.scan(turn, first, (np.arange(TURNS), actions))


def replay(id, actions):
    """`actions` has a string of digits for each turn. Two environments play them, and the second is kept."""
    env, actions = jsh.make(id), np.array([[list(map(int, turn))] * 2 for turn in actions])
    first, last, (rewards, sums) = _play(jsh.VectorEnv(env, 2), actions)
    first, last = (env.to_dict(jax.tree.map(lambda leaf: leaf[1], states)) for states in (first, last))
    rewards, sums = (np.asarray(values[:, 1], float).round(2).tolist() for values in (rewards, sums))
    return {"first": first, "last": last, "rewards": rewards, "observation_sums": sums}
