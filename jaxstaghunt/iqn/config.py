"""IQN's hyperparameters, each with its default, its range and its meaning."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxstaghunt._core.options import FRACTION, Boolean, Choice, Integer, OrNone, Real, option, swept
from jaxstaghunt.training.networks import NetworkOptions, unused_network_options
from jaxstaghunt.training.optimiser import SCHEDULES, scheduled


class Config(NetworkOptions):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    replay_capacity: int = option(65_536, Integer(1, 10**8), "environment steps that the replay buffer holds")
    gradient_steps: int = option(16, Integer(1, 100_000), "gradient steps after each rollout")
    batch_size: int = option(
        256,
        Integer(1, 10**6),
        "transitions in each gradient step, for each set of agents that share a network",
    )
    n_step: int = option(
        3, Integer(1, 1000), "n of the n-step return: rewards that are summed before bootstrapping"
    )
    num_quantiles: int = option(
        8, Integer(1, 1024), "quantiles sampled for each prediction, and for each target, in the loss"
    )
    value_quantiles: int | None = option(
        32,
        OrNone(Integer(1, 1024)),
        "quantiles averaged for an action's value; None takes num_quantiles evenly spaced ones",
    )
    num_frames: int = option(
        1, Integer(1, 64), "number of latest observations that are stacked as the network's input"
    )
    double_q: bool = option(
        True,
        Boolean(),
        "use double Q-learning: the online network picks the action that the target network values",
    )
    net_duelling: bool = option(
        True, Boolean(), "use a duelling network, with separate heads for the value and the advantages"
    )

    learning_rate: Array = swept(1e-3, FRACTION, "Adam's learning rate at the start of the run")
    learning_rate_schedule: str = option(
        "linear", Choice(*SCHEDULES), "how the learning rate moves to final_learning_rate over the run"
    )
    final_learning_rate: Array = swept(
        0.0, FRACTION, "learning rate at the end of the run, unless its schedule is constant"
    )
    discount: Array = swept(0.95, FRACTION, "discount factor for each turn (gamma)")
    max_grad_norm: Array = swept(10.0, Real(1e-9, 1e9), "norm to which each network's gradient is clipped")
    huber_threshold: Array = swept(
        0.0, Real(0, 1e9), "kappa of the quantile Huber loss; 0 gives the plain quantile loss"
    )
    target_period: Array = swept(16, Integer(1, 10**9), "gradient steps between copies to the target network")
    initial_epsilon: Array = swept(
        1.0, FRACTION, "probability of a random action (epsilon) at the start of the run"
    )
    final_epsilon: Array = swept(0.02, FRACTION, "epsilon once it has fallen; the trained policy keeps it")
    exploration_fraction: Array = swept(
        0.1, Real(1e-9, 1), "fraction of the run over which epsilon falls linearly to final_epsilon"
    )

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
