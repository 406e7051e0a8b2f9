"""Recurrent PPO in self-play, in one file that you can copy and change. It ends by scoring its agent.

    python examples/ppo.py --env StagHunt-Pair-v0 --seed 1

All agents share one network, which sees only their own observations. In shapes, `T` is the turns of a
rollout, `E` the environments, and `N` the agents.
"""

import argparse
import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

import jaxstaghunt as jsh
from jaxstaghunt import analysis, policies


@dataclasses.dataclass(frozen=True)
class Config:
    env: str = "StagHunt-Pair-v0"
    suite: str = "dilemma-v1"  # Its games must have the roster of `env`.
    seed: int = 0
    total_steps: int = 1_500_000
    num_envs: int = 128
    rollout_length: int = 32
    epochs: int = 2
    minibatches: int = 8  # It must divide `num_envs`.
    hidden_size: int = 64
    learning_rate: float = 4e-3  # It falls to 0 over the run.
    discount: float = 0.95
    gae_lambda: float = 0.5
    clip_range: float = 0.2
    value_weight: float = 0.5
    entropy_weight: float = 0.02
    max_grad_norm: float = 0.5

    @property
    def num_updates(self) -> int:
        return max(1, self.total_steps // (self.num_envs * self.rollout_length))


class Inputs(NamedTuple):
    observation: Float[Array, "*batch N D"]
    action_mask: Bool[Array, "*batch N 9"]
    is_first: Bool[Array, "*batch"]  # An episode starts here, so the memory is wiped.


class ActorCritic(nn.Module):
    """It takes a sequence of turns, and gives the next memory, log-probabilities and values."""

    size: int

    @nn.compact
    def __call__(self, memory: Float[Array, "*batch N H"], inputs: Inputs) -> tuple[Array, Array, Array]:
        def dense(size: int, gain: float) -> nn.Dense:
            return nn.Dense(size, kernel_init=nn.initializers.orthogonal(gain))

        def recall(cell: nn.GRUCell, memory: Array, turn: tuple[Array, Array]) -> tuple[Array, Array]:
            hidden, is_first = turn
            return cell(jnp.where(is_first[..., None, None], 0, memory), hidden)

        hidden = nn.relu(dense(self.size, 2**0.5)(inputs.observation))
        scan = nn.scan(recall, variable_broadcast="params", split_rngs={"params": False})
        memory, recalled = scan(nn.GRUCell(self.size), memory, (hidden, inputs.is_first))
        hidden += recalled  # With a path round the GRU, reflexes are learnt sooner.
        logits = dense(inputs.action_mask.shape[-1], 0.01)(nn.relu(dense(self.size, 2**0.5)(hidden)))
        value = dense(1, 1)(nn.relu(dense(self.size, 2**0.5)(hidden)))
        return memory, jax.nn.log_softmax(jnp.where(inputs.action_mask, logits, -1e9)), value[..., 0]


def one_turn(agent: TrainState, memory: Array, inputs: Inputs) -> tuple[Array, Array, Array]:
    memory, log_policy, value = agent.apply_fn(agent.params, memory, jax.tree.map(lambda x: x[None], inputs))
    return memory, log_policy[0], value[0]


def inputs_of(env: jsh.Env, state: jsh.State) -> Inputs:
    return Inputs(env.flatten(env.observe(state)), env.action_mask(state), state.turn == 0)


class Episodes(NamedTuple):
    states: jsh.State
    memory: Float[Array, "E N H"]
    returns: Float[Array, "E N"]


class Transition(NamedTuple):
    inputs: Inputs
    action: Int[Array, "T E N"]
    log_probability: Float[Array, "T E N"]
    value: Float[Array, "T E N"]
    reward: Float[Array, "T E N"]
    can_act: Bool[Array, "T E N"]  # The action of an agent that is away or frozen teaches nothing.
    spawned: Bool[Array, "T E N"]
    ended: Bool[Array, "T E"]
    mean_return: Float[Array, "T E"]  # Of the episode so far.


def collect(
    config: Config, envs: jsh.VectorEnv, agent: TrainState, episodes: Episodes, key: PRNGKeyArray
) -> tuple[Episodes, Transition, Float[Array, "E N"]]:
    """Play a rollout. Also return the value of the states that it stops in."""
    look = jax.vmap(partial(inputs_of, envs.env))

    def step(episodes: Episodes, key: PRNGKeyArray) -> tuple[Episodes, Transition]:
        (action_key, step_key), before = jax.random.split(key), episodes.states
        inputs = look(before)
        memory, log_policy, value = one_turn(agent, episodes.memory, inputs)
        action = jax.random.categorical(action_key, log_policy)
        states, timesteps = envs.step(step_key, before, action)
        ended, returns = timesteps.truncated, episodes.returns + timesteps.reward

        # Agents cannot see the clock, so the end only cuts the episode short. What would follow is valued.
        def value_of_rest() -> Array:
            return jnp.where(ended[:, None], one_turn(agent, memory, look(timesteps.last_state))[2], 0)

        rest = jax.lax.cond(ended.any(), value_of_rest, lambda: jnp.zeros_like(value))
        reward = timesteps.reward / envs.env.game.values.max() + config.discount * rest
        choice = inputs, action, chosen(log_policy, action), value
        mean_return = returns.sum(-1) / before.spawned.sum(-1)
        transition = Transition(*choice, reward, before.can_act, before.spawned, ended, mean_return)
        return Episodes(states, memory, jnp.where(ended[:, None], 0, returns)), transition

    episodes, rollout = jax.lax.scan(step, episodes, jax.random.split(key, config.rollout_length))
    return episodes, rollout, one_turn(agent, episodes.memory, look(episodes.states))[2]


def chosen(log_policy: Array, action: Array) -> Array:
    return jnp.take_along_axis(log_policy, action[..., None], axis=-1)[..., 0]


def advantages(config: Config, rollout: Transition, last_value: Array) -> Float[Array, "T E N"]:
    """Estimate generalised advantages, from the last turn backwards."""

    def step(following: tuple[Array, Array], turn: Transition) -> tuple[tuple[Array, Array], Array]:
        (next_value, next_advantage), discount = following, config.discount * ~turn.ended[:, None]
        advantage = turn.reward + discount * (next_value + config.gae_lambda * next_advantage) - turn.value
        return (turn.value, advantage), advantage

    return jax.lax.scan(step, (last_value, jnp.zeros_like(last_value)), rollout, reverse=True)[1]


def loss(
    params: PyTree, network: Callable, config: Config, memory: Array, rollout: Transition, advantage: Array
) -> Array:
    def mean(values: Array, where: Array = rollout.can_act) -> Array:
        return jnp.sum(values, where=where) / jnp.maximum(where.sum(), 1)

    _, log_policy, value = network(params, memory, rollout.inputs)
    value_loss = mean(jnp.square(rollout.value + advantage - value), rollout.spawned)

    advantage -= mean(advantage)
    advantage /= jnp.sqrt(mean(jnp.square(advantage))) + 1e-8
    ratio = jnp.exp(chosen(log_policy, rollout.action) - rollout.log_probability)
    clipped = jnp.clip(ratio, 1 - config.clip_range, 1 + config.clip_range)
    gain = mean(jnp.minimum(ratio * advantage, clipped * advantage))
    entropy = mean(-jnp.sum(jnp.exp(log_policy) * log_policy, axis=-1))
    return config.value_weight * value_loss - gain - config.entropy_weight * entropy


@partial(jax.jit, static_argnames="config")
def update(
    config: Config, envs: jsh.VectorEnv, agent: TrainState, start: Episodes, key: PRNGKeyArray
) -> tuple[TrainState, Episodes, dict[str, Array]]:
    collect_key, shuffle_key = jax.random.split(key)
    episodes, rollout, last_value = collect(config, envs, agent, start, collect_key)
    batch = rollout, advantages(config, rollout, last_value)

    def learn(agent: TrainState, rows: Array) -> tuple[TrainState, None]:
        """A minibatch has whole sequences, so that the network can replay its memory."""
        minibatch = start.memory[rows], *jax.tree.map(lambda x: x[:, rows], batch)
        gradients = jax.grad(loss)(agent.params, agent.apply_fn, config, *minibatch)
        return agent.apply_gradients(grads=gradients), None

    rows = jnp.tile(jnp.arange(config.num_envs), (config.epochs, 1))
    rows = jax.random.permutation(shuffle_key, rows, axis=1, independent=True)
    agent, _ = jax.lax.scan(learn, agent, rows.reshape(config.epochs * config.minibatches, -1))
    metrics = {"episodes": rollout.ended.sum(), "mean_return": rollout.mean_return.mean(where=rollout.ended)}
    return agent, episodes, metrics


@partial(jax.jit, static_argnames="config")
def begin(config: Config, envs: jsh.VectorEnv, key: PRNGKeyArray) -> tuple[TrainState, Episodes]:
    (reset_key, weights_key), network = jax.random.split(key), ActorCritic(config.hidden_size)
    states, timesteps = envs.reset(reset_key)
    memory = jnp.zeros((*timesteps.reward.shape, config.hidden_size))
    params: PyTree = network.init(weights_key, memory[0], jax.vmap(partial(inputs_of, envs.env))(states))
    steps = config.num_updates * config.epochs * config.minibatches
    adam = optax.adam(optax.linear_schedule(config.learning_rate, 0, steps), eps=1e-5)
    optimiser = optax.chain(optax.clip_by_global_norm(config.max_grad_norm), adam)
    agent = TrainState(jnp.int32(0), network.apply, params, optimiser, optimiser.init(params))
    return agent, Episodes(states, memory, timesteps.reward)


def train(config: Config) -> Iterator[tuple[policies.Policy, dict[str, float]]]:
    """Yield the policy and a row of metrics after each update."""
    # With forward always up, one reflex serves all four facings.
    envs = jsh.VectorEnv(jsh.make(config.env, rotate_view=True), config.num_envs)
    first_key, *keys = jax.random.split(jax.random.key(config.seed), 1 + config.num_updates)
    agent, episodes = begin(config, envs, first_key)
    for done, key in enumerate(keys, 1):
        agent, episodes, metrics = update(config, envs, agent, episodes, key)
        row = {name: value.item() for name, value in metrics.items()}
        row["steps"] = done * config.num_envs * config.rollout_length
        yield as_policy(config, envs.env, agent), row


def as_policy(config: Config, env: jsh.Env, agent: TrainState) -> policies.Policy:
    def act(key: PRNGKeyArray, observation: PyTree, action_mask: Array, memory: Array) -> tuple[Array, Array]:
        inputs = Inputs(env.flatten(observation), action_mask, jnp.array(False))
        memory, log_policy, _ = one_turn(agent, memory, inputs)
        return jax.random.categorical(key, log_policy), memory

    blank = jnp.zeros((env.num_agents, config.hidden_size))
    return policies.from_observations(act, blank, encoder=env.encoder, rules=env.rules)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in vars(Config()).items():
        parser.add_argument("--" + name.replace("_", "-"), type=type(default), default=default)
    config = Config(**vars(parser.parse_args()))
    if config.num_envs % config.minibatches:
        parser.error("--minibatches must divide --num-envs")
    for policy, row in train(config):  # noqa: B007
        if row["episodes"]:
            print(f"{row['steps']:>11,} steps   return {row['mean_return']:7.1f}", flush=True)
    report = analysis.score(policy, config.suite)
    low, high = report["score_interval"]
    print(f"score on {config.suite}: {report['score']:.2f}, with a 95 % interval of {low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
