"""PPO's hyperparameters, each with its default, its range and its meaning, and the presets."""

from collections.abc import Callable
from typing import Any

from jaxtyping import Array

from jaxstaghunt._core.options import FRACTION, Boolean, Choice, ChoiceOrOwn, Integer, Real, option, swept
from jaxstaghunt.env import Env
from jaxstaghunt.mappo.hooks import Auxiliary, with_numbers, without_numbers
from jaxstaghunt.mappo.methods import Alignment, PartnerAction
from jaxstaghunt.training.networks import (
    WITH_MEMORY,
    NetworkOptions,
    unused_network_options,
    with_network_defaults,
)
from jaxstaghunt.training.optimiser import SCHEDULES, scheduled

HOOKS = "advantage", "auxiliary"
ADVANTAGE = ChoiceOrOwn(
    ("gae", "alignment"), "a function", lambda own: callable(own) and not isinstance(own, type)
)
AUXILIARY = ChoiceOrOwn(("partner_action",), "a mappo.Auxiliary", lambda own: isinstance(own, Auxiliary))


class Config(NetworkOptions):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    epochs: int = option(2, Integer(1, 1000), "passes over each rollout")
    minibatches: int = option(8, Integer(1, 100_000), "minibatches, and so gradient steps, in each epoch")
    critic: str = option(
        "central",
        Choice("central", "local"),
        "whether the critic sees the global state (MAPPO), or only one agent's view (IPPO)",
    )

    learning_rate: Array = swept(2e-3, FRACTION, "Adam's learning rate at the start of the run")
    learning_rate_schedule: str = option(
        "linear", Choice(*SCHEDULES), "how the learning rate moves to final_learning_rate over the run"
    )
    final_learning_rate: Array = swept(
        0.0, FRACTION, "learning rate at the end of the run, unless its schedule is constant"
    )
    entropy_weight: Array = swept(
        0.01, Real(0, 100), "coefficient of the entropy bonus at the start of the run"
    )
    entropy_weight_schedule: str = option(
        "constant", Choice(*SCHEDULES), "how the entropy weight moves to final_entropy_weight over the run"
    )
    final_entropy_weight: Array = swept(
        0.0, Real(0, 100), "entropy weight at the end of the run, unless its schedule is constant"
    )
    discount: Array = swept(0.95, FRACTION, "discount factor for each turn (gamma)")
    gae_lambda: Array = swept(0.8, FRACTION, "lambda of generalised advantage estimation (GAE)")
    clip_range: Array = swept(
        0.2, Real(0, 10), "PPO's epsilon: the probability ratio is clipped to within this of 1"
    )
    value_clip_range: Array = swept(
        0.0, Real(0, 1e9), "range of PPO's clipped value loss; 0 turns the clipping off"
    )
    value_huber_threshold: float | None = option(
        None,
        Real(1e-9, 1e9),
        "make the value loss a Huber loss with this threshold, instead of a squared error",
    )
    max_grad_norm: Array = swept(0.5, Real(1e-9, 1e9), "norm to which each network's gradient is clipped")
    normalise_values: bool = option(
        False, Boolean(), "normalise the critic's targets by their running mean and variance (PopArt)"
    )
    death_masking: bool = option(
        False, Boolean(), "blank the critic's input for a removed agent, except for its identity"
    )
    max_sequence_length: int | None = option(
        None,
        Integer(1, 100_000),
        "most turns through which a recurrent network backpropagates",
        unset="rollout_length",
    )
    net_gru_residual: bool = option(
        True, Boolean(), "add the GRU's input to its output, as a residual connection"
    )
    net_critic_view: bool = option(
        True,
        Boolean(),
        "give a central critic the observation of the agent that it values, beside the global state",
    )

    advantage: str | Callable = option(
        "gae", ADVANTAGE, "the actors' advantages: GAE, Advantage Alignment, or a function of a mappo.Rollout"
    )
    alignment_weight: Array = swept(
        1.0,
        Real(-1000, 1000),
        "for Advantage Alignment: w in `A + w * past * B`, where B sums the others' advantages",
    )
    alignment_past: str = option(
        "mean",
        Choice("mean", "discounted"),
        "for Advantage Alignment: whether past is the mean or a discounted sum of earlier advantages",
    )
    alignment_discount: Array = swept(
        0.9, FRACTION, "for Advantage Alignment: the discount factor of a discounted past"
    )
    auxiliary: str | Auxiliary | None = option(
        None,
        AUXILIARY,
        "an auxiliary loss for the actor; partner_action predicts the other agents' next actions",
    )
    auxiliary_weight: Array = swept(0.1, Real(0, 1000), "coefficient of the auxiliary loss")
    hook_numbers: dict[str, dict[str, Array]] | None = None  # The `float` fields of a user's hooks.

    @property
    def has_hooks(self) -> bool:
        return self.advantage != "gae" or self.auxiliary is not None

    def hook(self, name: str) -> Any:
        """Return the object for the option `advantage` or `auxiliary`, or None for plain PPO."""
        alignment = Alignment(self.alignment_weight, self.alignment_discount, self.alignment_past)  # type: ignore[arg-type]
        if isinstance(chosen := getattr(self, name), str):
            return {"gae": None, "alignment": alignment, "partner_action": PartnerAction()}[chosen]
        return with_numbers(chosen, (self.hook_numbers or {}).get(name, {}))

    def without_memory(self) -> "Config":
        return self.replace(net_architecture="feedforward") if self.is_recurrent else self

    def sequence_length(self, rollout_length: int) -> int:
        """A recurrent network learns from equal parts of a rollout, and any other from single turns."""
        longest = min(self.max_sequence_length or rollout_length, rollout_length) if self.is_recurrent else 1
        return next(length for length in range(longest, 0, -1) if rollout_length % length == 0)

    def at(self, progress: Array) -> "Config":
        """Return the config with the learning rate and the entropy weight of this point in training."""
        rate = self.learning_rate_schedule, self.learning_rate, self.final_learning_rate
        entropy = self.entropy_weight_schedule, self.entropy_weight, self.final_entropy_weight
        return self.replace(
            learning_rate=scheduled(*rate, progress), entropy_weight=scheduled(*entropy, progress)
        )


def with_defaults(env: Env, config: Config) -> Config:
    """Fill in the defaults that depend on the game, and make the numbers of a user's hooks leaves."""
    split = {name: without_numbers(name, getattr(config, name)) for name in HOOKS}
    numbers = {name: own for name, (_, own) in split.items() if own}
    static = {name: hook for name, (hook, _) in split.items()}
    return with_network_defaults(env, config.replace(**static, hook_numbers=numbers or None))


def unused_options(config: Config) -> dict[str, str]:
    """Return the options that others make pointless, each with the cause."""
    unused = unused_network_options(config)
    for name in "learning_rate", "entropy_weight":
        if getattr(config, f"{name}_schedule") == "constant":
            unused[f"final_{name}"] = f"a constant {name}_schedule"
    if not config.is_recurrent:
        unused["max_sequence_length"] = "a net_architecture that has no memory"
    if config.net_architecture not in WITH_MEMORY:
        unused["net_gru_residual"] = "a net_architecture other than gru or mingru"
    if config.critic == "local":
        unused["net_critic_view"] = "a local critic"
    if config.alignment_past != "discounted":
        unused["alignment_discount"] = "an alignment_past that is not discounted"
    if config.advantage != "alignment":
        names = "alignment_weight", "alignment_past", "alignment_discount"
        unused |= dict.fromkeys(names, "an advantage other than alignment")
    if config.auxiliary is None:
        unused["auxiliary_weight"] = "no auxiliary"
    return unused


PRESETS: dict[str, dict[str, object]] = {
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
        "value_huber_threshold": 10.0,
        "death_masking": True,
        "max_sequence_length": 10,
        "net_architecture": "gru",
        "net_gru_residual": False,
        "net_orthogonal": True,
        "net_layer_norm": True,
    },
}
