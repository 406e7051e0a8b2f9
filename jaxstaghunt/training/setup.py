"""The options that every learner takes: how much is played, by whom, and for what reward."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from jaxstaghunt._core.options import (
    FRACTION,
    Choice,
    ChoiceOrOwn,
    Integer,
    ListOf,
    OneOrEach,
    Radians,
    Real,
    checked,
    mapping,
    option,
    swept,
)
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.training.groups import group_ids
from jaxstaghunt.training.partners import Partners, read_partners
from jaxstaghunt.training.rewards import PLAIN, SOCIAL, WEIGHTS
from jaxstaghunt.training.tasks import Tasks, read_tasks
from jaxstaghunt.vector import NUM_ENVS


def _is_unmade(reward: Any) -> bool:
    """A class with a memory, given where an object of it was meant."""
    return isinstance(reward, type) and hasattr(reward, "initial_memory")


STEPS = Integer(1, 10**13)
REWARD = ChoiceOrOwn((*PLAIN, *SOCIAL), "a function", lambda own: callable(own) and not _is_unmade(own))
STRENGTH = Real(-1000, 1000)
DEFAULT_WEIGHTS = {name: value for each in WEIGHTS.values() for name, value in each.items()}


def _weight(name: str, check: Real, help: str) -> Any:
    """It is None unless the reward takes it."""
    return swept(None, OneOrEach(check), f"{help}; without it, {DEFAULT_WEIGHTS[name]:.4g}")


class Setup(struct.PyTreeNode):
    total_steps: int = option(3_000_000, STEPS, "environment steps, rounded up to whole updates")
    num_envs: int = option(128, NUM_ENVS, "environments played at once, over all devices")
    rollout_length: int = option(32, Integer(1, 100_000), "turns collected for each update")
    num_devices: int | None = option(
        None, Integer(1, 100_000), "devices that share the environments; without it, as many as can"
    )
    parameter_sharing: str = option("kind", Choice("all", "kind", "none"), "which agents share networks")
    reward: Any = option("own", REWARD, "learn from one's own reward, a mean of rewards, or a social one")
    prosocial_weight: Any = _weight("prosocial_weight", Real(-1, 1), "prosocial: weight of the others' mean")
    envy: Any = _weight("envy", STRENGTH, "inequity: cost of being behind")
    guilt: Any = _weight("guilt", STRENGTH, "inequity: cost of being ahead")
    svo_angle: Any = _weight(
        "svo_angle", Radians(-3.1416, 3.1416), "svo: 0 is selfish, and pi / 2 altruistic"
    )
    svo_weight: Any = _weight("svo_weight", STRENGTH, "svo: cost of missing that angle by a radian")
    svo_threshold: Any = _weight("svo_threshold", Real(1e-9, 1e9), "svo: smaller rewards have no angle")
    reward_smoothing: Any = _weight("reward_smoothing", FRACTION, "inequity, svo: decay of past rewards")
    tasks: Tasks = swept(None, mapping, "swept parameters that vary in training, and how")
    partners: Partners = swept(
        None, mapping, "players, run folders or pools that hold seats, as in {1: [hare_hunter, self]}"
    )
    init_agents: tuple[int, ...] | None = option(
        None, ListOf(Integer(0, MAX_AGENTS - 1)), "the agents that start from init_from; without it, all"
    )

    @property
    def reward_weights(self) -> dict[str, Array]:
        """Those that the reward takes, with a value for each agent."""
        return {name: getattr(self, name) for name in DEFAULT_WEIGHTS if getattr(self, name) is not None}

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
        """Without `num_devices`, as many as divide the environments. Several processes must use all."""
        if self.num_devices or jax.process_count() > 1:
            return self.num_devices or jax.device_count()
        return max(count for count in range(1, jax.device_count() + 1) if self.num_envs % count == 0)

    def is_learner(self, env: Env) -> np.ndarray:
        """For each agent, whether no partner ever holds its seat."""
        return ~np.isin(np.arange(env.num_agents), list(self.partners))


def make_setup(env: Env, options: Mapping[str, Any]) -> Setup:
    given = Setup(**checked(Setup, options))
    return given.replace(
        partners=read_partners(env, given.partners or {}),
        tasks=read_tasks(env, given.tasks or {}, given.num_envs),
        init_agents=_init_agents(env, given),
        **_reward_weights(env, given),
    )


def _reward_weights(env: Env, given: Setup) -> dict[str, Array]:
    defaults = WEIGHTS.get(given.reward, {})
    for name in (name for name in given.reward_weights if name not in defaults):
        owners = " or ".join(reward for reward, names in WEIGHTS.items() if name in names)
        raise ValueError(f"{name} has no effect unless reward is {owners}")
    weights: dict[str, Any] = defaults | given.reward_weights
    for name, value in weights.items():
        if isinstance(value, tuple) and len(value) != env.num_agents:
            raise ValueError(
                f"{name} must be one number, or one for each of {env.num_agents} agents, not {len(value)}"
            )
    return {
        name: jnp.full(env.num_agents, jnp.asarray(value, jnp.float32)) for name, value in weights.items()
    }


def _init_agents(env: Env, given: Setup) -> tuple[int, ...] | None:
    if given.init_agents is None:
        return None
    agents = sorted(set(ListOf(Integer(0, env.num_agents - 1))("init_agents", given.init_agents)))
    if not agents:
        raise ValueError("init_agents must list at least one agent")
    groups = group_ids(given.parameter_sharing, env.game.agent_config.kinds)
    if (sharing := np.flatnonzero(np.isin(groups, groups[agents])).tolist()) != agents:
        raise ValueError(
            f"init_agents is {agents}, but agents {sharing} share those networks; see parameter_sharing"
        )
    return tuple(agents)


def check_devices(setup: Setup) -> None:
    if setup.device_count > 1 and not jax.sharding.get_abstract_mesh().empty:
        raise ValueError("num_devices must be 1 under a mesh of your own, since training makes its own mesh")
    wanted, present = setup.device_count, jax.device_count()
    if wanted > present or (wanted < present and jax.process_count() > 1):
        raise ValueError(f"num_devices is {wanted}, but JAX finds {present}")
    if setup.num_envs % wanted:
        raise ValueError(
            f"num_envs is {setup.num_envs}, which does not divide among {wanted} devices; "
            "change it or num_devices"
        )
