"""Every hyperparameter, with its default, its range and its meaning."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
from flax import struct
from jaxtyping import Array

from jaxstaghunt.env import Env
from jaxstaghunt.mappo.presets import PRESET, PRESETS
from jaxstaghunt.mappo.rewards import REWARDS
from jaxstaghunt.mappo.schedules import SCHEDULES
from jaxstaghunt.mappo.tasks import Tasks, read_tasks
from jaxstaghunt.options import (
    Boolean,
    Choice,
    ChoiceOrOwn,
    Integer,
    ListOf,
    Real,
    checked,
    is_traced,
    mapping,
    option,
    options_of,
    swept,
    take,
    with_leaves,
)
from jaxstaghunt.policies.interface import Policy, as_policy
from jaxstaghunt.vector import NUM_ENVS

STEPS = Integer(1, 10**13)
FRACTION = Real(0, 1)
SIZES = ListOf(Integer(1, 16_384))
ARCHITECTURE = ChoiceOrOwn(
    ("feedforward", "convolutional", "gru"), "a flax module", lambda own: isinstance(own, nn.Module)
)
REWARD = ChoiceOrOwn(tuple(REWARDS), "a function", callable)


class Config(struct.PyTreeNode):
    """Continuous hyperparameters are leaves, so they can be traced. The rest are static."""

    total_steps: int = option(3_000_000, STEPS, "environment steps, rounded up to whole updates")
    num_envs: int = option(128, NUM_ENVS, "environments played at once, over all devices")
    rollout_length: int = option(32, Integer(1, 100_000), "turns collected for each update")
    epochs: int = option(2, Integer(1, 1000), "passes over each rollout")
    minibatches: int = option(8, Integer(1, 100_000), "gradient steps in each pass")
    num_devices: int | None = option(
        None, Integer(1, 100_000), "devices that share the environments; without it, all"
    )

    parameter_sharing: str = option("kind", Choice("all", "kind", "none"), "which agents share networks")
    reward: Any = option("own", REWARD, "learn from one's own reward, its kind's mean, or the mean of all")
    critic: str = option(
        "central", Choice("central", "local"), "sees the whole game (MAPPO) or one view (IPPO)"
    )
    tasks: Tasks = swept(None, mapping, "swept parameters that vary in training, and how")
    partners: dict[int, Policy] = struct.field(default_factory=dict)  # Fixed policies, by the seat they hold.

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
    def steps_per_update(self) -> int:
        return self.num_envs * self.rollout_length

    @property
    def num_updates(self) -> int:
        return self.updates_in(self.total_steps)

    def updates_in(self, steps: int) -> int:
        return -(-steps // self.steps_per_update)

    @property
    def device_count(self) -> int:
        return self.num_devices or jax.device_count()

    @property
    def is_recurrent(self) -> bool:
        return self.net_architecture == "gru" or isinstance(self.net_architecture, nn.RNNCellBase)

    @property
    def sequence_length(self) -> int:
        """A recurrent network learns from whole rollouts, and any other from single turns."""
        return self.rollout_length if self.is_recurrent else 1


def make_config(env: Env, hyperparameters: Mapping[str, Any]) -> Config:
    given = dict(hyperparameters)
    partners = _read_partners(env, given.pop("partners", None) or {})
    given = checked({**options_of(Config), "preset": PRESET}, given)
    config = _with_preset(PRESETS.get(given.pop("preset", None), {}), given).replace(partners=partners)
    _check_minibatches(config, num_devices=1)
    for name in ("net_hidden_sizes", "net_channels"):
        if not getattr(config, name):
            raise ValueError(f"{name} must list at least one layer")
    if config.bootstrap_truncation is None:
        config = config.replace(bootstrap_truncation=not env.encoder.shows_turn)
    return with_leaves(config.replace(tasks=read_tasks(env, config.tasks or {}, config.num_envs)))


def check_devices(config: Config) -> None:
    """Only training needs this: a policy plays on any machine."""
    wanted, present = config.device_count, jax.device_count()
    if wanted > present or (wanted < present and jax.process_count() > 1):
        raise ValueError(f"num_devices is {wanted}, but JAX finds {present}")
    if config.num_envs % wanted:
        raise ValueError(
            f"num_envs is {config.num_envs}, which does not divide among {wanted} devices; "
            "change it or num_devices"
        )
    _check_minibatches(config, wanted)


def _check_minibatches(config: Config, num_devices: int) -> None:
    count = config.steps_per_update // config.sequence_length // num_devices
    if count % config.minibatches:
        what = "num_envs" if config.is_recurrent else "num_envs x rollout_length"
        what += f" / {num_devices} devices" if num_devices > 1 else ""
        raise ValueError(f"minibatches is {config.minibatches}, which does not divide {what} = {count}")


def _read_partners(env: Env, partners: Any) -> dict[int, Policy]:
    seat = Integer(0, env.num_agents - 1)
    seated = {
        seat("a seat in partners", at): as_policy(own) for at, own in mapping("partners", partners).items()
    }
    if len(seated) == env.num_agents:
        raise ValueError("partners hold every seat, so nobody would learn")
    return seated


def _with_preset(preset: Mapping[str, Any], given: Mapping[str, Any]) -> Config:
    """An option that another makes pointless is more likely a mistake than a wish. A preset's is dropped."""
    idle = _idle_options(Config(**{**preset, **given}))
    for name in take(idle, given):
        if not is_traced(given[name]) and given[name] != getattr(Config, name):
            raise ValueError(f"{name} has no effect with {idle[name]}")
    return Config(**{name: preset[name] for name in preset if name not in idle} | dict(given))


def _idle_options(config: Config) -> dict[str, str]:
    """Each with what makes it pointless."""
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
