"""The options that every learner takes: how much is played, by whom, and for what reward."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, PRNGKeyArray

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
from jaxstaghunt.acting.interface import Policy, as_policy, with_versions, without_partners
from jaxstaghunt.acting.pools import Pool, may_leave_open
from jaxstaghunt.env import Env
from jaxstaghunt.game.constants import MAX_AGENTS
from jaxstaghunt.game.state import State
from jaxstaghunt.training.groups import group_ids
from jaxstaghunt.training.rewards import PLAIN, SOCIAL, WEIGHTS, PerAgent
from jaxstaghunt.training.tasks import Tasks, read_tasks
from jaxstaghunt.vector import NUM_ENVS

SELF = "self"

Partners = dict[int, Policy]
"""The fixed player, or the pool, of each seat that has one."""


class Absent(struct.PyTreeNode):
    """A stand-in for a partner that could not be loaded, so that the run's own weights can play."""

    reason: str = struct.field(pytree_node=False)

    def initial_memory(self, env: Env) -> None:
        raise ValueError(self.reason)

    def act(self, key: PRNGKeyArray, env: Env, state: State, memory: None) -> tuple[Array, None]:
        raise ValueError(self.reason)


def by_seat(env: Env, partners: Mapping) -> dict[int, list]:
    """Check a user's partners, and make each entry a list. A seat that is always `self` is left out."""
    seat = Integer(0, env.num_agents - 1)
    pools = {seat("a seat in partners", at): as_list(entry) for at, entry in partners.items()}
    if len(pools) < len(partners):
        raise ValueError(f"partners names a seat twice, among {list(partners)}")
    if empty := [at for at, members in pools.items() if not members]:
        raise ValueError(f"partners[{empty[0]}] must list at least one player")
    return {at: members for at, members in sorted(pools.items()) if not all(map(is_self, members))}


def as_list(entry: object) -> list:
    """Return a pool's members, or a single player in a list. A named tuple may be a policy."""
    return list(entry) if isinstance(entry, list) or type(entry) is tuple else [entry]


def is_self(member: object) -> bool:
    return isinstance(member, str) and member == SELF


def policy_of(member: Any) -> Policy:
    """Return a member's policy, without any partners of its own. A run stands for its policy."""
    is_run = hasattr(member, "policy") and not (isinstance(member, Policy) or callable(member))
    return without_partners(as_policy(member.policy if is_run else member))


def read_partners(env: Env, given: Mapping) -> Partners:
    def partner(seat: int, members: list) -> Policy:
        policies = (policy_of(member) for member in members if not is_self(member))
        others = [with_versions(f"partners[{seat}]", each, env) for each in policies]
        return others[0] if len(members) == 1 else Pool.of(others, len(members) - len(others))

    partners = {seat: partner(seat, members) for seat, members in by_seat(env, given).items()}
    if len(seats_without_learner(partners)) == env.num_agents:
        raise ValueError("partners hold every seat, so nobody would learn")
    return partners


def seats_without_learner(partners: Partners) -> list[int]:
    return [seat for seat, each in partners.items() if not may_leave_open(each)]


def _is_unmade(reward: object) -> bool:
    """Tell whether a class with a memory was given where an object of it was meant."""
    return isinstance(reward, type) and hasattr(reward, "initial_memory")


STEPS = Integer(1, 10**13)
REWARD = ChoiceOrOwn((*PLAIN, *SOCIAL), "a function", lambda own: callable(own) and not _is_unmade(own))
STRENGTH = Real(-1000, 1000)
DEFAULT_WEIGHTS = {name: value for each in WEIGHTS.values() for name, value in each.items()}


def _weight(name: str, check: Real, help: str) -> Any:
    """Declare a weight of a social reward. It is None unless the reward takes it."""
    return swept(None, OneOrEach(check), help, unset=f"{DEFAULT_WEIGHTS[name]:.4g}")


class Setup(struct.PyTreeNode):
    total_steps: int = option(
        3_000_000,
        STEPS,
        "length of the run, rounded up to whole updates; a step is one turn of one environment",
    )
    num_envs: int = option(128, NUM_ENVS, "environments played in parallel, over all devices")
    rollout_length: int = option(32, Integer(1, 100_000), "turns that each environment plays for one update")
    num_devices: int | None = option(
        None,
        Integer(1, 100_000),
        "devices among which the environments are divided",
        unset="the most that divide num_envs",
    )
    parameter_sharing: str = option(
        "kind",
        Choice("all", "kind", "none"),
        "which agents share networks: all of them, those of the same kind, or none",
    )
    reward: str | Callable = option(
        "own",
        REWARD,
        "what an agent learns from: its own reward, the mean of its kind or of all, or a social reward",
    )
    prosocial_weight: PerAgent | None = _weight(
        "prosocial_weight",
        Real(-1, 1),
        "for the prosocial reward: w in `(1 - w) * own reward + w * the others' mean`",
    )
    envy: PerAgent | None = _weight(
        "envy",
        STRENGTH,
        "for the inequity reward: penalty for each unit of smoothed reward that the others are ahead",
    )
    guilt: PerAgent | None = _weight(
        "guilt",
        STRENGTH,
        "for the inequity reward: penalty for each unit of smoothed reward that the others are behind",
    )
    svo_angle: PerAgent | None = _weight(
        "svo_angle",
        Radians(-3.1416, 3.1416),
        "for the svo reward: the social value orientation; 0 is selfish, and pi / 2 altruistic",
    )
    svo_weight: PerAgent | None = _weight(
        "svo_weight",
        STRENGTH,
        "for the svo reward: penalty for each radian by which the rewards miss svo_angle",
    )
    svo_threshold: PerAgent | None = _weight(
        "svo_threshold",
        Real(1e-9, 1e9),
        "for the svo reward: there is no penalty while the smoothed rewards are smaller than this",
    )
    reward_smoothing: PerAgent | None = _weight(
        "reward_smoothing",
        FRACTION,
        "for the inequity and svo rewards: d in `smoothed = d * smoothed + reward`",
    )
    tasks: Tasks = swept(
        None,
        mapping,
        'swept parameters to vary between episodes, as in `{"stag_reward": {"choice": [6, 12]}}`',
    )
    partners: Partners = swept(
        None,
        mapping,
        'a fixed player, or a pool to draw from, for some seats, as in `{1: ["hare_hunter", "self"]}`',
    )
    init_agents: tuple[int, ...] | None = option(
        None,
        ListOf(Integer(0, MAX_AGENTS - 1)),
        "the agents whose weights are taken from init_from",
        unset="all",
    )

    @property
    def reward_weights(self) -> dict[str, Array]:
        """The weights that the reward takes, with a value for each agent."""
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
        """`num_devices`, or else as many as divide the environments. Several processes must use all."""
        if self.num_devices or jax.process_count() > 1:
            return self.num_devices or jax.device_count()
        return max(count for count in range(1, jax.device_count() + 1) if self.num_envs % count == 0)

    def is_learner(self, env: Env) -> np.ndarray:
        """Mark the agents whose seats no partner ever holds."""
        return ~np.isin(np.arange(env.num_agents), list(self.partners))


def make_setup(env: Env, options: Mapping[str, object]) -> Setup:
    given = Setup(**checked(Setup, options))
    return given.replace(
        partners=read_partners(env, given.partners or {}),
        tasks=read_tasks(env, given.tasks or {}, given.num_envs),
        init_agents=_init_agents(env, given),
        **_reward_weights(env, given),
    )


def _reward_weights(env: Env, given: Setup) -> dict[str, Array]:
    defaults = WEIGHTS.get(given.reward, {}) if isinstance(given.reward, str) else {}
    if name := next((name for name in given.reward_weights if name not in defaults), None):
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
