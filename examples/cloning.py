"""Clone a player from a recording of its play, and compare their returns.

python examples/cloning.py
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray, PyTree

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies

NETWORK = nn.Sequential([nn.Dense(128), nn.relu, nn.Dense(64), nn.relu, nn.Dense(9)])
BATCH_SIZE = 256


def logits(params: PyTree, observation: Array, action_mask: Array) -> Array:
    return jnp.where(action_mask, jnp.asarray(NETWORK.apply(params, observation)), -1e9)


def cloned(env: jsh.Env, teacher: str, episodes: int, steps: int) -> policies.Policy:
    recording = policies.record(env, teacher, episodes=episodes, seed=1)
    places = np.argwhere(recording["counts"])  # The episode, turn and agent of each action that counted.
    optimiser = optax.adamw(optax.linear_schedule(3e-3, 0, steps), weight_decay=0.1)

    @jax.jit
    def learn(params: PyTree, state: optax.OptState, batch: dict[str, Array]) -> tuple[PyTree, PyTree]:
        def loss(params: PyTree) -> Array:
            predicted = logits(params, batch["observation"], batch["action_mask"])
            return optax.softmax_cross_entropy_with_integer_labels(predicted, batch["action"]).mean()

        changes, state = optimiser.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, changes), state

    params = NETWORK.init(jax.random.key(0), recording["observation"][0, 0])
    state, generator = optimiser.init(params), np.random.default_rng(0)
    for _ in range(steps):
        at = tuple(generator.choice(places, BATCH_SIZE).T)
        params, state = learn(params, state, {name: array[at] for name, array in recording.items()})

    def act(key: PRNGKeyArray, observation: Array, action_mask: Array, memory: None) -> tuple[Array, None]:
        return jax.random.categorical(key, logits(params, observation, action_mask)), memory

    return policies.from_observations(act, encoder=env.encoder)


if __name__ == "__main__":
    env = jsh.make("StagHunt-Dilemma-v0")
    turned = jsh.make("StagHunt-Dilemma-v0", rotate_view=True)  # One reflex then serves all four facings.
    clone = cloned(turned, "cooperator-v0", episodes=512, steps=4000)
    for name, player in {"cooperator-v0": policies.player("cooperator-v0"), "its clone": clone}.items():
        report = analysis.evaluate(env, player)
        print(name, round(report["mean_return"], 1), np.round(report["mean_return_interval"], 1))
