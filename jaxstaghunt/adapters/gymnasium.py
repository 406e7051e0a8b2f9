"""One seat against fixed partners. Importing this module registers every id with Gymnasium."""

import operator
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.extras import require
from jaxstaghunt.options import Boolean

require("gymnasium", "this adapter", extra="gymnasium")

import gymnasium
from gymnasium.vector.utils import batch_space

from jaxstaghunt.adapters import common
from jaxstaghunt.adapters.spaces import Presentation
from jaxstaghunt.env import Env, TimeStep, as_integers
from jaxstaghunt.game.constants import Action
from jaxstaghunt.policies.guests import Guest, Sitting
from jaxstaghunt.policies.interface import PolicyLike
from jaxstaghunt.registry import DEFAULT_ID, registered_ids
from jaxstaghunt.vector import NUM_ENVS, restart_ended

__all__ = ["SeatEnv", "SeatVectorEnv"]


class _Seat:
    """What the single and the vector environment share: both hold a batch of episodes."""

    def __init__(
        self,
        game: Env | str = DEFAULT_ID,
        *,
        partners: PolicyLike = "reciprocator",
        seat: int = 0,
        flat: bool = False,
        render_mode: str | None = None,
        **params: Any,
    ) -> None:
        self.guest = Guest.seated(common.env_of(game, params), partners, seat)
        self.shown = Presentation(self.guest.env, Boolean()("flat", flat))
        self.render_mode = common.render_mode_of(render_mode)
        self.sittings: Sitting | None = None

    def reset(self, keys: PRNGKeyArray) -> TimeStep:
        self.sittings, timesteps = _reset(self.guest, keys, self.shown.flat)
        return jax.device_get(timesteps)

    def step(self, actions: Any, restarts: bool) -> TimeStep:
        sittings = common.begun(self.sittings)
        self.sittings, timesteps = _step(self.guest, sittings, actions, self.shown.flat, restarts)
        return jax.device_get(timesteps)

    def render(self, index: int) -> Any:
        state = jax.tree.map(operator.itemgetter(index), common.begun(self.sittings).state)
        return common.rendered(self.guest.env, state, self.render_mode)


class SeatEnv(gymnasium.Env):
    """Its options are `partners`, `seat`, `flat`, `render_mode`, and the keywords of `make`."""

    metadata = common.METADATA

    def __init__(self, game: Env | str = DEFAULT_ID, **options: Any) -> None:
        self._seat = _Seat(game, **options)
        self.render_mode = self._seat.render_mode
        self.observation_space, self.action_space = (
            self._seat.shown.space(),
            gymnasium.spaces.Discrete(len(Action)),
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        observation, *_, info = self._unbatched(self._seat.reset(common.key_from(self.np_random)[None]))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self._unbatched(
            self._seat.step(as_integers("action", np.asarray(action), ())[None], restarts=False)
        )

    def render(self) -> Any:
        return self._seat.render(0)

    def _unbatched(self, timesteps: TimeStep) -> tuple[Any, float, bool, bool, dict]:
        timestep = jax.tree.map(operator.itemgetter(0), timesteps)
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": timestep.action_mask.astype(np.int8), "active": bool(timestep.active)}
        return (
            self._seat.shown.value(timestep.observation),
            float(timestep.reward),
            False,
            bool(timestep.truncated),
            info,
        )


class SeatVectorEnv(gymnasium.vector.VectorEnv):
    """Many of `SeatEnv` in one compiled program. An episode that has ended is reset by the next step."""

    metadata = common.METADATA | {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, game: Env | str = DEFAULT_ID, *, num_envs: int = 1, **options: Any) -> None:
        self._seat, self.num_envs = _Seat(game, **options), NUM_ENVS("num_envs", num_envs)
        self.render_mode = self._seat.render_mode
        self.single_observation_space = self._seat.shown.space()
        self.single_action_space = gymnasium.spaces.Discrete(len(Action))
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if options and "reset_mask" in options:
            raise ValueError("reset_mask is not supported: episodes that end are reset by the next step")
        super().reset(seed=seed)
        keys = jax.random.split(common.key_from(self.np_random), self.num_envs)
        observations, *_, infos = self._handed_over(self._seat.reset(keys))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        actions = as_integers("actions", np.asarray(actions), (self.num_envs,))
        return self._handed_over(self._seat.step(actions, restarts=True))

    def render(self) -> tuple:
        return tuple(map(self._seat.render, range(self.num_envs)))

    def _handed_over(self, timesteps: TimeStep) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        if self.render_mode == "human":
            self.render()
        infos = {
            "action_mask": np.array(timesteps.action_mask, np.int8),
            "active": np.array(timesteps.active),
        }
        infos |= {f"_{name}": np.ones(self.num_envs, bool) for name in infos}  # Which environments have each.
        observations, rewards = (
            self._seat.shown.value(timesteps.observation, self.num_envs),
            np.array(timesteps.reward, float),
        )
        return observations, rewards, np.array(timesteps.terminated), np.array(timesteps.truncated), infos


@partial(jax.jit, static_argnames="flat")
def _reset(guest: Guest, keys: PRNGKeyArray, flat: bool) -> tuple[Sitting, TimeStep]:
    return _trimmed(guest, flat, *jax.vmap(guest.reset)(keys))


@partial(jax.jit, static_argnames=("flat", "restarts"))
def _step(
    guest: Guest, before: Sitting, actions: Int[Array, "E"], flat: bool, restarts: bool
) -> tuple[Sitting, TimeStep]:
    after = jax.vmap(guest.step)(before, actions)
    if restarts:
        after = restart_ended(lambda index: guest.reset(before.key[index]), after, before.state.is_over)
    return _trimmed(guest, flat, *after)


def _trimmed(guest: Guest, flat: bool, sittings: Sitting, timesteps: TimeStep) -> tuple[Sitting, TimeStep]:
    """Only what is handed over is copied to the host."""
    observation = guest.env.flatten(timesteps.observation) if flat else timesteps.observation
    return sittings, timesteps.replace(observation=observation, events=None)


for _id in registered_ids():
    gymnasium.register(
        _id, f"{__name__}:SeatEnv", vector_entry_point=f"{__name__}:SeatVectorEnv", kwargs={"game": _id}
    )
