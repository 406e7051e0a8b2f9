"""One seat against fixed partners. Importing this module registers every id with Gymnasium."""

import operator
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxstaghunt.extras import require
from jaxstaghunt.modes import jit
from jaxstaghunt.options import Integer, OrNone

require("gymnasium", "this adapter", extra="gymnasium")

import gymnasium
from gymnasium.vector.utils import batch_space

from jaxstaghunt.adapters import common
from jaxstaghunt.adapters.spaces import Presentation
from jaxstaghunt.env import Env, TimeStep, as_integers
from jaxstaghunt.game.constants import MAX_TURNS, Action
from jaxstaghunt.game.state import State
from jaxstaghunt.memory import fetched
from jaxstaghunt.policies.guests import Guest, Sitting
from jaxstaghunt.policies.interface import PolicyLike
from jaxstaghunt.registry import DEFAULT_ID, LISTENERS, REGISTRY, register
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
        text: bool = True,
        render_mode: str | None = None,
        _rules: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> None:
        self.process = common.NotForked()
        for id, rules in (_rules or {}).items():
            if id not in REGISTRY:  # A spawned worker has yet to learn a user's id.
                register(id, **rules)
        self.guest = Guest.seated(common.env_of(game, params), partners, seat)
        self.shown = Presentation(self.guest.env, flat, text)
        self.render_mode = common.render_mode_of(render_mode)
        self.sittings: Sitting | None = None

    def reset(self, keys: PRNGKeyArray) -> TimeStep:
        self.sittings, timesteps = _reset(self.guest, keys, self.shown.flat)
        return fetched(timesteps)

    def step(self, actions: Any, shape: tuple[int, ...], limit: int = MAX_TURNS) -> TimeStep:
        """A batch of actions also restarts the episodes that have ended, or reached the `limit`."""
        sittings = common.begun(self.sittings)
        actions = as_integers("actions" if shape else "action", np.asarray(actions), shape)
        self.sittings, timesteps = _step(self.guest, sittings, actions, limit, self.shown.flat)
        return fetched(timesteps)

    def state(self, index: int) -> State:
        return jax.tree.map(operator.itemgetter(index), common.begun(self.sittings).state)

    def render(self, index: int) -> Any:
        return common.rendered(self.guest.env, self.state(index), self.render_mode)


class _Seated:
    _seat: _Seat
    _is_seeded = False

    def __getstate__(self) -> dict[str, Any]:
        """A copy of one that was never seeded draws its own entropy, and so its own episodes."""
        is_seeded = self._is_seeded or vars(self).get("_np_random_seed") == -1  # A generator was assigned.
        return vars(self) | ({} if is_seeded else {"_np_random": None, "_np_random_seed": None})


class SeatEnv(_Seated, gymnasium.Env):
    """Its options are `partners`, `seat`, `flat`, `text`, `render_mode`, and the keywords of `make`."""

    metadata = common.METADATA

    def __init__(self, game: Env | str = DEFAULT_ID, **options: Any) -> None:
        self._seat = _Seat(game, **options)
        self.render_mode = self._seat.render_mode
        self.observation_space, self.action_space = (
            self._seat.shown.space(),
            gymnasium.spaces.Discrete(len(Action)),
        )

    @property
    def jax_env(self) -> Env:
        return self._seat.guest.env

    @property
    def jax_state(self) -> State:
        """With `jax_env`, what a policy of ours needs to act."""
        return self._seat.state(0)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._is_seeded |= seed is not None
        observation, *_, info = self._unbatched(self._seat.reset(common.key_from(self.np_random)[None]))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        return self._unbatched(self._seat.step(action, ()))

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


class SeatVectorEnv(_Seated, gymnasium.vector.VectorEnv):
    """Many of `SeatEnv` in one compiled program. An episode that has ended is reset by the next step."""

    metadata = common.METADATA | {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        game: Env | str = DEFAULT_ID,
        *,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self._limit = OrNone(Integer(1, MAX_TURNS))("max_episode_steps", max_episode_steps) or MAX_TURNS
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
        self._is_seeded |= seed is not None
        keys = jax.random.split(common.key_from(self.np_random), self.num_envs)
        observations, *_, infos = self._handed_over(self._seat.reset(keys))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        return self._handed_over(self._seat.step(actions, (self.num_envs,), self._limit))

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


@partial(jit, static_argnames="flat")
def _reset(guest: Guest, keys: PRNGKeyArray, flat: bool) -> tuple[Sitting, TimeStep]:
    return _trimmed(guest, flat, *jax.vmap(guest.reset)(keys))


@partial(jit, static_argnames="flat")
def _step(
    guest: Guest, before: Sitting, actions: Int[Array, "*E"], limit: int, flat: bool
) -> tuple[Sitting, TimeStep]:
    sittings, timesteps = jax.vmap(guest.step)(before, actions.ravel())
    after = sittings, timesteps.replace(truncated=timesteps.truncated | (sittings.state.turn >= limit))
    if actions.ndim:
        has_ended = before.state.is_over | (before.state.turn >= limit)
        after = restart_ended(lambda index: guest.reset(before.key[index]), after, has_ended)
    return _trimmed(guest, flat, *after)


def _trimmed(guest: Guest, flat: bool, sittings: Sitting, timesteps: TimeStep) -> tuple[Sitting, TimeStep]:
    """Only what is handed over is copied to the host."""
    observation = guest.env.flatten(timesteps.observation) if flat else timesteps.observation
    return sittings, timesteps.replace(observation=observation, events=None)


def _register(id: str, rules: dict[str, Any]) -> None:
    """Gymnasium has its own rules for ids, and an id that it knows already is left as it is."""
    entries = {"entry_point": f"{__name__}:SeatEnv", "vector_entry_point": f"{__name__}:SeatVectorEnv"}
    if id not in gymnasium.registry:
        try:
            gymnasium.register(id, **entries, kwargs={"game": id, "_rules": {id: rules}})  # type: ignore[arg-type]
        except gymnasium.error.Error as error:
            warnings.warn(f"Gymnasium does not take the id {id!r}: {error}", stacklevel=3)
    elif gymnasium.registry[id].entry_point != entries["entry_point"]:
        warnings.warn(f"Gymnasium has another environment with the id {id!r}", stacklevel=3)


LISTENERS.append(_register)
for _entry in REGISTRY.items():
    _register(*_entry)
