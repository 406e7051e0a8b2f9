"""The options that every learner takes: how much is played, by whom, and for what reward."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import struct

from jaxstaghunt.env import Env
from jaxstaghunt.options import Choice, ChoiceOrOwn, Integer, checked, mapping, option, swept
from jaxstaghunt.policies.interface import Policy, as_policy, without_partners
from jaxstaghunt.training.rewards import REWARDS
from jaxstaghunt.training.tasks import Tasks, read_tasks
from jaxstaghunt.vector import NUM_ENVS

STEPS = Integer(1, 10**13)
REWARD = ChoiceOrOwn(tuple(REWARDS), "a function", callable)


class Setup(struct.PyTreeNode):
    total_steps: int = option(3_000_000, STEPS, "environment steps, rounded up to whole updates")
    num_envs: int = option(128, NUM_ENVS, "environments played at once, over all devices")
    rollout_length: int = option(32, Integer(1, 100_000), "turns collected for each update")
    num_devices: int | None = option(
        None, Integer(1, 100_000), "devices that share the environments; without it, all"
    )
    parameter_sharing: str = option("kind", Choice("all", "kind", "none"), "which agents share networks")
    reward: Any = option("own", REWARD, "learn from one's own reward, its kind's mean, or the mean of all")
    tasks: Tasks = swept(None, mapping, "swept parameters that vary in training, and how")
    partners: dict[int, Policy] = swept(None, mapping, "players that hold seats, as in {1: hare_hunter}")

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

    def is_learner(self, env: Env) -> np.ndarray:
        """For each agent, whether no partner holds its seat."""
        return ~np.isin(np.arange(env.num_agents), list(self.partners))


def make_setup(env: Env, options: Mapping[str, Any]) -> Setup:
    given = Setup(**checked(Setup, options))
    seat = Integer(0, env.num_agents - 1)
    partners = {
        seat("a seat in partners", at): without_partners(as_policy(partner))
        for at, partner in (given.partners or {}).items()
    }
    if len(partners) == env.num_agents:
        raise ValueError("partners hold every seat, so nobody would learn")
    return given.replace(tasks=read_tasks(env, given.tasks or {}, given.num_envs), partners=partners)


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
