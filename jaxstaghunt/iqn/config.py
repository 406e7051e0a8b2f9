"""IQN's hyperparameters, each with its default, its range and its meaning."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxstaghunt._core.options import FRACTION, Boolean, Choice, Integer, OrNone, Real, option, swept
from jaxstaghunt.training.networks import NetworkOptions, unused_network_options
from jaxstaghunt.training.optimiser import SCHEDULES, scheduled


class Config(NetworkOptions):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    replay_capacity: int = option(65_536, Integer(1, 10**8), "steps that the replay buffer holds")
    gradient_steps: int = option(16, Integer(1, 100_000), "steps of Adam after each rollout")
    batch_size: int = option(256, Integer(1, 10**6), "transitions in each step, for each set of networks")
    n_step: int = option(3, Integer(1, 1000), "rewards that are summed before bootstrapping")
    num_quantiles: int = option(8, Integer(1, 1024), "quantiles for a loss, and for its target")
    value_quantiles: int | None = option(
        32, OrNone(Integer(1, 1024)), "quantiles for an action's value; null for num_quantiles even ones"
    )
    num_frames: int = option(1, Integer(1, 64), "latest observations that the network sees")
    double_q: bool = option(True, Boolean(), "the online network picks the action that the target values")
    net_duelling: bool = option(True, Boolean(), "separate heads for the value and the advantages")

    learning_rate: Array = swept(1e-3, FRACTION, "Adam's step size at the start")
    learning_rate_schedule: str = option("linear", Choice(*SCHEDULES), "its path to final_learning_rate")
    final_learning_rate: Array = swept(0.0, FRACTION, "where its schedule ends")
    discount: Array = swept(0.95, FRACTION, "weight of the next turn's value")
    max_grad_norm: Array = swept(10.0, Real(1e-9, 1e9), "each network's gradient is clipped to this norm")
    huber_threshold: Array = swept(0.0, Real(0, 1e9), "kappa: an error below this is squared")
    target_period: Array = swept(16, Integer(1, 10**9), "gradient steps between copies to the target network")
    initial_epsilon: Array = swept(1.0, FRACTION, "chance of a random action at the start")
    final_epsilon: Array = swept(0.02, FRACTION, "where that chance ends; the trained policy keeps it")
    exploration_fraction: Array = swept(0.1, Real(1e-9, 1), "share of the run over which it falls, linearly")

    def at(self, progress: Array) -> "Config":
        """Return the config with the learning rate that holds this far into training."""
        rate = self.learning_rate_schedule, self.learning_rate, self.final_learning_rate
        return self.replace(learning_rate=scheduled(*rate, progress))

    def epsilon_at(self, progress: Array) -> Array:
        share = jnp.minimum(progress / self.exploration_fraction, 1)
        return (1 - share) * self.initial_epsilon + share * self.final_epsilon


def unused_options(config: Config) -> dict[str, str]:
    is_constant = config.learning_rate_schedule == "constant"
    unused = {"final_learning_rate": "a constant learning_rate_schedule"} if is_constant else {}
    return unused_network_options(config) | unused
