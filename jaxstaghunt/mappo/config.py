"""Every hyperparameter, with its default, its range and its meaning."""

from collections.abc import Mapping
from typing import Any

from flax import struct
from jaxtyping import Array

from jaxstaghunt.env import Env
from jaxstaghunt.options import Boolean, Integer, ListOf, Real, checked, option, swept, with_leaves
from jaxstaghunt.vector import NUM_ENVS

FRACTION = Real(0, 1)


class Config(struct.PyTreeNode):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    total_steps: int = option(3_000_000, Integer(1, 10**13), "environment steps, rounded up to whole updates")
    num_envs: int = option(128, NUM_ENVS, "environments played at once")
    rollout_length: int = option(32, Integer(1, 100_000), "turns collected for each update")
    epochs: int = option(2, Integer(1, 1000), "passes over each rollout")
    minibatches: int = option(8, Integer(1, 100_000), "gradient steps in each pass")

    learning_rate: Array = swept(2e-3, FRACTION, "Adam's step size at the start")
    anneal_learning_rate: bool = option(True, Boolean(), "lower the step size linearly to 0")
    discount: Array = swept(0.95, FRACTION, "weight of the next turn's value")
    gae_lambda: Array = swept(0.8, FRACTION, "0 trusts the critic, and 1 the rewards alone")
    clip_range: Array = swept(0.2, Real(0, 10), "how far a probability ratio may leave 1")
    entropy_weight: Array = swept(0.01, Real(0, 100), "bonus for an uncertain policy")
    max_grad_norm: Array = swept(0.5, Real(1e-9, 1e9), "each network's gradient is clipped to this norm")
    bootstrap_truncation: bool = option(
        None, Boolean(), "value what would follow the last turn: on, unless the observation shows the turn"
    )

    net_hidden_sizes: tuple[int, ...] = option((64, 64), ListOf(Integer(1, 16_384)), "units in each layer")
    net_turn_view: bool = option(True, Boolean(), "turn the network's input so that forward is up")
    net_identity: bool = option(False, Boolean(), "tell the actor its id and kind")
    net_critic_view: bool = option(True, Boolean(), "show the critic the view of the agent that it values")

    @property
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def num_updates(self) -> int:
        return -(-self.total_steps // self.steps_per_update)


def make_config(env: Env, hyperparameters: Mapping[str, Any]) -> Config:
    config = Config(**checked(Config, hyperparameters))
    if config.steps_per_update % config.minibatches:
        raise ValueError(
            f"minibatches is {config.minibatches}, which does not divide "
            f"num_envs x rollout_length = {config.num_envs} x {config.rollout_length}"
        )
    if not config.net_hidden_sizes:
        raise ValueError("net_hidden_sizes must list at least one layer")
    if config.bootstrap_truncation is None:
        config = config.replace(bootstrap_truncation=not env.encoder.shows_turn)
    return with_leaves(config)
