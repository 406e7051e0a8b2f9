"""PPO's hyperparameters, each with its default, its range and its meaning, and the presets."""

from typing import Any

import flax.linen as nn
from flax import struct
from jaxtyping import Array

from jaxstaghunt.options import Boolean, Choice, ChoiceOrOwn, Integer, ListOf, Real, option, swept
from jaxstaghunt.training.schedules import SCHEDULES

FRACTION = Real(0, 1)
SIZES = ListOf(Integer(1, 16_384))
ARCHITECTURE = ChoiceOrOwn(
    ("feedforward", "convolutional", "gru"), "a flax module", lambda own: isinstance(own, nn.Module)
)


class Config(struct.PyTreeNode):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    epochs: int = option(2, Integer(1, 1000), "passes over each rollout")
    minibatches: int = option(8, Integer(1, 100_000), "gradient steps in each pass")
    critic: str = option(
        "central", Choice("central", "local"), "sees the whole game (MAPPO) or one view (IPPO)"
    )

    learning_rate: Array = swept(2e-3, FRACTION, "Adam's step size at the start")
    learning_rate_schedule: str = option("linear", Choice(*SCHEDULES), "its path to final_learning_rate")
    final_learning_rate: Array = swept(0.0, FRACTION, "where its schedule ends")
    entropy_weight: Array = swept(0.01, Real(0, 100), "bonus for an uncertain policy at the start")
    entropy_weight_schedule: str = option("constant", Choice(*SCHEDULES), "its path to final_entropy_weight")
    final_entropy_weight: Array = swept(0.0, Real(0, 100), "where its schedule ends")
    discount: Array = swept(0.95, FRACTION, "weight of the next turn's value")
    gae_lambda: Array = swept(0.8, FRACTION, "0 trusts the critic, and 1 the rewards alone")
    clip_range: Array = swept(0.2, Real(0, 10), "how far a probability ratio may leave 1")
    value_clip_range: Array = swept(
        0.0, Real(0, 1e9), "how far a value may move in an update; 0 for no limit"
    )
    max_grad_norm: Array = swept(0.5, Real(1e-9, 1e9), "each network's gradient is clipped to this norm")
    normalise_values: bool = option(False, Boolean(), "scale the critic's targets by their running moments")
    bootstrap_truncation: bool = option(
        None, Boolean(), "value what would follow the last turn: on, unless the observation shows the turn"
    )

    net_architecture: Any = option("feedforward", ARCHITECTURE, "the form of the actor and the critic")
    net_hidden_sizes: tuple[int, ...] = option(
        (64, 64), SIZES, "units in each dense layer; a GRU is as wide as the last"
    )
    net_channels: tuple[int, ...] = option(
        (16,), SIZES, "filters in each 3 x 3 layer of the convolutional network"
    )
    net_dtype: str = option("float32", Choice("float32", "bfloat16"), "precision of the hidden layers")
    net_turn_view: bool = option(True, Boolean(), "turn the network's input so that forward is up")
    net_identity: bool = option(False, Boolean(), "tell the actor its id and kind")
    net_critic_view: bool = option(
        True, Boolean(), "show a central critic the view of the agent that it values"
    )

    @property
    def is_recurrent(self) -> bool:
        return self.net_architecture == "gru" or isinstance(self.net_architecture, nn.RNNCellBase)

    def sequence_length(self, rollout_length: int) -> int:
        """A recurrent network learns from whole rollouts, and any other from single turns."""
        return rollout_length if self.is_recurrent else 1


def takes_planes(architecture: Any) -> bool:
    return architecture == "convolutional" or bool(getattr(architecture, "takes_planes", False))


def idle_options(config: Config) -> dict[str, str]:
    is_own = isinstance(config.net_architecture, nn.Module)
    idle = {
        "final_learning_rate": config.learning_rate_schedule == "constant"
        and "a constant learning_rate_schedule",
        "final_entropy_weight": config.entropy_weight_schedule == "constant"
        and "a constant entropy_weight_schedule",
        "net_hidden_sizes": is_own and "a net_architecture of your own",
        "net_channels": config.net_architecture != "convolutional"
        and "a net_architecture that is not convolutional",
        "net_critic_view": config.critic == "local" and "a local critic",
    }
    return {name: cause for name, cause in idle.items() if cause}


PRESETS: dict[str, dict[str, Any]] = {
    # Hunters settle too soon on habits, so both of these start with a large bonus for entropy, which fades.
    "quick": {
        "total_steps": 1_600_000,
        "learning_rate": 6e-3,
        "entropy_weight": 0.05,
        "entropy_weight_schedule": "linear",
        "gae_lambda": 0.5,
    },
    "large": {
        "total_steps": 10_000_000,
        "num_envs": 4096,
        "minibatches": 16,
        "learning_rate": 8e-3,
        "entropy_weight": 0.04,
        "entropy_weight_schedule": "linear",
        "discount": 0.96,
        "gae_lambda": 0.5,
        "clip_range": 0.3,
        "net_dtype": "bfloat16",
    },
    # The defaults of the code that Yu and others (2022) published with their paper.
    "paper": {
        "total_steps": 10_000_000,
        "num_envs": 32,
        "rollout_length": 200,
        "epochs": 15,
        "minibatches": 1,
        "parameter_sharing": "all",
        "learning_rate": 5e-4,
        "learning_rate_schedule": "constant",
        "discount": 0.99,
        "gae_lambda": 0.95,
        "value_clip_range": 0.2,
        "max_grad_norm": 10.0,
        "normalise_values": True,
        "net_architecture": "gru",
    },
}
