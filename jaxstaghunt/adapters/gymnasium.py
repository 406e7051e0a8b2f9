"""Control one agent through Gymnasium's interface. Importing this module registers every id with it."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxstaghunt._core.options import Choice, Integer, ListOf, OrNone
from jaxstaghunt._core.requirements import require
from jaxstaghunt._core.tracing import jit

require("gymnasium", "this adapter", extra="gymnasium")

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxstaghunt._core.memory import fetched
from jaxstaghunt.acting import turns
from jaxstaghunt.acting.turns import Guest, GuestState
from jaxstaghunt.adapters import common, words
from jaxstaghunt.adapters.spaces import Presentation
from jaxstaghunt.env import Env, TimeStep
from jaxstaghunt.game.constants import MAX_TURNS
from jaxstaghunt.game.state import State, no_events
from jaxstaghunt.registry import DEFAULT_ID, LISTENERS, REGISTRY, register
from jaxstaghunt.runs.plugins import Plugins, Source
from jaxstaghunt.vector import NUM_ENVS, restart_ended

__all__ = ["SeatEnv", "SeatVectorEnv"]

AUTORESET_MODE = Choice(*(mode.value for mode in AutoresetMode))


class _Seat:
    """What the single and the vector environment share: both hold a batch of episodes."""

    def __init__(
        self,
        game: Env | str = DEFAULT_ID,
        *,
        partners: Any = None,
        seat: int = 0,
        flat: bool = False,
        text: bool = True,
        mask_key: str | None = None,
        render_mode: str | None = None,
        plugins: Sequence[Source] = (),
        _rules: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> None:
        self.process, imported = common.NotForked(), Plugins(plugins)
        for id, rules in (_rules or {}).items():
            if id not in REGISTRY:  # A spawned worker has yet to learn a user's id.
                register(id, **imported.game_params(rules))
        env = common.env_of(game, params, imported)
        seat = Integer(0, env.num_agents - 1)("seat", seat)
        others = words.partners_of(env, partners, seat, imported)
        self.guest, self.agents = Guest.seated(env, others, seat), Guest.python_agents(env, others, seat)
        self.shown = Presentation(self.guest.env, flat, text, mask_key)
        self.render_mode = common.render_mode_of(render_mode)
        self.episodes: GuestState | None = None
        self.action_masks: Any = None

    def reset(self, keys: PRNGKeyArray, chosen: np.ndarray | None = None) -> TimeStep:
        """Start all episodes anew, or those that are `chosen`."""
        if chosen is None:
            return self._kept(*_reset(self.guest, keys, self.shown.flat))
        return self._kept(*_restart(self.guest, common.begun(self.episodes), keys, chosen, self.shown.flat))

    def step(
        self, actions: Any, shape: tuple[int, ...], limit: int = MAX_TURNS, restarts: bool = False
    ) -> TimeStep:
        """An episode ends at the `limit` too. If it `restarts`, those that have ended start again instead."""
        episodes = common.begun(self.episodes)
        actions = common.as_actions(self.guest.env, "actions" if shape else "action", actions, shape)
        forced = self.agents and self.agents.choose(episodes.state)
        return self._kept(*_step(self.guest, episodes, actions, forced, limit, restarts, self.shown.flat))

    def _kept(self, episodes: GuestState, timesteps: TimeStep) -> TimeStep:
        timesteps, fault = fetched((timesteps, episodes.fault))
        turns.refuse_faults(fault)
        self.episodes, self.action_masks = episodes, timesteps.action_mask
        return timesteps

    def state(self, index: int) -> State:
        return jax.tree.map(operator.itemgetter(index), common.begun(self.episodes).state)

    def render(self, index: int) -> Any:
        return common.rendered(self.guest.env, self.state(index), self.render_mode)


class _Seated:
    _seat: _Seat
    _is_seeded = False
    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and words.storable(spec)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of one that was never seeded draws its own entropy, and so its own episodes."""
        is_seeded = self._is_seeded or vars(self).get("_np_random_seed") == -1  # A generator was assigned.
        return vars(self) | ({} if is_seeded else {"_np_random": None, "_np_random_seed": None})


class SeatEnv(_Seated, gymnasium.Env):
    """A Gymnasium environment in which your learner controls one agent, and fixed partners the others.

    Args:
        game: An environment, or its id.
        **options: The keywords below and, with an id, those of `jsh.make`.

    Keyword Args:
        partners: Who controls the other agents: a player, a list from which each seat draws one for each
            episode, or a dict from seats to either. By default it is `"reciprocator"`.
        seat: The id of your learner's agent, which plays every episode. By default it is 0.
        render_mode: As for `pettingzoo.parallel_env`.
        flat: As for `pettingzoo.parallel_env`.
        text: As for `pettingzoo.parallel_env`.
        mask_key: As for `pettingzoo.parallel_env`.
        plugins: Modules or `.py` files that define the rules, encoders and players that you give by name.
    """

    metadata = common.METADATA

    def __init__(self, game: Env | str = DEFAULT_ID, **options: Any) -> None:
        self._seat = _Seat(game, **options)
        self.render_mode = self._seat.render_mode
        self.observation_space, self.action_space = (
            self._seat.shown.space(),
            gymnasium.spaces.Discrete(self._seat.guest.env.num_actions),
        )

    @property
    def jax_env(self) -> Env:
        """The `jsh.Env` that is being played."""
        return self._seat.guest.env

    @property
    def jax_state(self) -> State:
        """The current state, which a policy of ours needs to act in `jax_env`."""
        return self._seat.state(0)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        """Start an episode.

        Args:
            seed: The seed of this episode and the later ones.
            options: Ignored. Gymnasium's interface requires it.

        Returns:
            The observation, and a dict with `action_mask` and `active`.
        """
        super().reset(seed=seed)
        self._is_seeded |= seed is not None
        observation, *_, info = self._unbatched(self._seat.reset(common.key_from(self.np_random)[None]))
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        """Play one turn.

        Args:
            action: Your agent's action, as an integer in the action space.

        Returns:
            `(observation, reward, terminated, truncated, info)`. `terminated` is always false.
        """
        return self._unbatched(self._seat.step(action, ()))

    def render(self) -> Any:
        """Draw the current state as `render_mode` says.

        Returns:
            An RGB array for `"rgb_array"`, text for `"ansi"`, and otherwise None. `"human"` prints the text.
        """
        return self._seat.render(0)

    def action_masks(self) -> np.ndarray:
        """Find the actions that your agent may take now. MaskablePPO calls this.

        Returns:
            Booleans `[A]`.
        """
        return np.array(common.begun(self._seat.action_masks)[0])

    def _unbatched(self, timesteps: TimeStep) -> tuple[Any, float, bool, bool, dict]:
        timestep = jax.tree.map(operator.itemgetter(0), timesteps)
        if self.render_mode == "human":
            self.render()
        info = {"action_mask": timestep.action_mask.astype(np.int8), "active": bool(timestep.active)}
        return (
            self._seat.shown.value(timestep.observation, timestep.action_mask),
            float(timestep.reward),
            False,
            bool(timestep.truncated),
            info,
        )


class SeatVectorEnv(_Seated, gymnasium.vector.VectorEnv):
    """A Gymnasium vector environment that steps many copies of `gymnasium.SeatEnv` in one compiled program.

    Args:
        game: An environment, or its id.
        num_envs: The number of copies, `E`.
        max_episode_steps: Truncate episodes after this many turns, without changing the game's `max_turns`.
        autoreset_mode: When an episode that has ended is reset: by the next step, in the same step, or only
            by `reset`.
        **options: The options of `gymnasium.SeatEnv`.
    """

    metadata = common.METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        game: Env | str = DEFAULT_ID,
        *,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self._limit = OrNone(Integer(1, MAX_TURNS))("max_episode_steps", max_episode_steps) or MAX_TURNS
        self._seat, self.num_envs = _Seat(game, **options), NUM_ENVS("num_envs", num_envs)
        mode = AUTORESET_MODE("autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode))
        self.metadata = self.metadata | {"autoreset_mode": AutoresetMode(mode)}
        self._has_ended = np.zeros(self.num_envs, bool)
        self.render_mode = self._seat.render_mode
        self.single_observation_space = self._seat.shown.space()
        self.single_action_space = gymnasium.spaces.Discrete(self._seat.guest.env.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[Any, dict]:
        """Start new episodes.

        Args:
            seed: One seed for all, or a list with one for each environment. Each then starts the episode that
                `SeatEnv` would with its seed.
            options: A dict whose `reset_mask`, booleans `[E]`, picks the environments to reset. By default
                all are.

        Returns:
            The observations, and a dict with `action_mask` and `active`.
        """
        chosen = (options or {}).get("reset_mask")
        if chosen is not None and (np.shape(chosen), np.asarray(chosen).dtype) != ((self.num_envs,), bool):
            raise ValueError(f"reset_mask must hold {self.num_envs} booleans, one for each environment")
        timesteps = self._seat.reset(self._keys(seed), None if chosen is None else np.asarray(chosen))
        self._has_ended = self._has_ended & (False if chosen is None else ~np.asarray(chosen))
        return self._handed_over(timesteps)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict]:
        """Play one turn in every environment.

        Args:
            actions: Integers `[E]`.

        Returns:
            `(observations, rewards, terminations, truncations, infos)`, with a row for each environment.
        """
        mode = self.metadata["autoreset_mode"]
        if mode is AutoresetMode.DISABLED and self._has_ended.any():
            raise RuntimeError("an episode has ended: with autoreset disabled, call reset with a reset_mask")
        played = self._seat.step(actions, (self.num_envs,), self._limit, mode is AutoresetMode.NEXT_STEP)
        self._has_ended = ended = np.array(played.truncated)
        if mode is AutoresetMode.SAME_STEP and ended.any():
            observations, infos = self._handed_over(
                self._seat.reset(common.begun(self._seat.episodes).key, ended)
            )
            infos |= _infos(
                ended, final_obs=self._last_observations(played), final_info=_flags(played, ended)
            )
        else:
            observations, infos = self._handed_over(played)
        return observations, np.array(played.reward, float), np.array(played.terminated), ended.copy(), infos

    def render(self) -> tuple:
        """Draw the current states as `render_mode` says.

        Returns:
            A tuple with what `SeatEnv.render` gives for each environment.
        """
        return tuple(map(self._seat.render, range(self.num_envs)))

    def action_masks(self) -> np.ndarray:
        """Find the actions that your agent may take now in each environment.

        Returns:
            Booleans `[E, A]`.
        """
        return np.array(common.begun(self._seat.action_masks))

    def _keys(self, seed: Any) -> PRNGKeyArray:
        if not np.iterable(seed):
            super().reset(seed=seed)
            self._is_seeded |= seed is not None
            return jax.random.split(common.key_from(self.np_random), self.num_envs)
        seeds = ListOf(OrNone(Integer(0, np.inf)))("seed", list(seed))
        if len(seeds) != self.num_envs:
            raise ValueError(f"seed must be one number, or a list of {self.num_envs}, not of {len(seeds)}")
        if None not in seeds:  # Later resets without a seed then follow from these.
            self.np_random = np.random.default_rng(seeds).spawn(1)[0]
        generators = (self.np_random if each is None else np.random.default_rng(each) for each in seeds)
        return jnp.stack(list(map(common.key_from, generators)))

    def _handed_over(self, timesteps: TimeStep) -> tuple[Any, dict]:
        if self.render_mode == "human":
            self.render()
        observations = self._seat.shown.value(timesteps.observation, timesteps.action_mask, self.num_envs)
        return observations, _flags(timesteps, np.ones(self.num_envs, bool))

    def _last_observations(self, timesteps: TimeStep) -> np.ndarray:
        """Return the final observations as Gymnasium does: one each, and None where the episode goes on."""
        last = np.full(self.num_envs, None, object)
        for at in np.flatnonzero(timesteps.truncated):
            own = jax.tree.map(operator.itemgetter(at), (timesteps.observation, timesteps.action_mask))
            last[at] = self._seat.shown.value(*own)
        return last


def _flags(timesteps: TimeStep, present: np.ndarray) -> dict[str, Any]:
    masks = np.array(timesteps.action_mask & present[:, None], np.int8)
    return _infos(present, action_mask=masks, active=timesteps.active & present)


def _infos(present: np.ndarray, **entries: Any) -> dict[str, Any]:
    """Beside each entry, Gymnasium notes which environments have it."""
    return entries | {f"_{name}": present.copy() for name in entries}


@partial(jit, static_argnames="flat")
def _reset(guest: Guest, keys: PRNGKeyArray, flat: bool) -> tuple[GuestState, TimeStep]:
    return _trimmed(guest, flat, *jax.vmap(guest.reset)(keys))


@partial(jit, static_argnames="flat")
def _restart(
    guest: Guest, before: GuestState, keys: PRNGKeyArray, chosen: Bool[Array, "E"], flat: bool
) -> tuple[GuestState, TimeStep]:
    episodes = restart_ended(lambda index: guest.reset(keys[index])[0], before, chosen)
    timesteps = jax.vmap(guest.timestep, (0, None))(episodes.state, no_events(guest.env.game))
    return _trimmed(guest, flat, episodes, timesteps)


@partial(jit, static_argnames=("restarts", "flat"))
def _step(
    guest: Guest,
    before: GuestState,
    actions: Int[Array, "*E"],
    forced: Int[Array, "E N"] | None,
    limit: int,
    restarts: bool,
    flat: bool,
) -> tuple[GuestState, TimeStep]:
    episodes, timesteps = jax.vmap(guest.step)(before, actions.ravel(), forced)
    after = episodes, timesteps.replace(truncated=timesteps.truncated | (episodes.state.turn >= limit))
    if restarts:
        has_ended = before.state.is_over | (before.state.turn >= limit)
        after = restart_ended(lambda index: guest.reset(before.key[index]), after, has_ended)
    return _trimmed(guest, flat, *after)


def _trimmed(
    guest: Guest, flat: bool, episodes: GuestState, timesteps: TimeStep
) -> tuple[GuestState, TimeStep]:
    """Drop all that is not handed over, so that it is not copied to the host."""
    observation = guest.env.flatten(timesteps.observation) if flat else timesteps.observation
    return episodes, timesteps.replace(observation=observation, events=None)


def _register(id: str, rules: dict[str, Any]) -> None:
    """Gymnasium has its own rules for ids. Another library's id is left as it is, and ours follows ours."""
    entries = {"entry_point": f"{__name__}:SeatEnv", "vector_entry_point": f"{__name__}:SeatVectorEnv"}
    if id in gymnasium.registry and gymnasium.registry[id].entry_point != entries["entry_point"]:
        warnings.warn(f"Gymnasium has another environment with the id {id!r}", stacklevel=3)
        return
    gymnasium.registry.pop(id, None)
    try:
        gymnasium.register(id, **entries, kwargs={"game": id, "_rules": {id: rules}})  # type: ignore[arg-type]
    except gymnasium.error.Error as error:
        warnings.warn(f"Gymnasium does not take the id {id!r}: {error}", stacklevel=3)
    else:
        gymnasium.registry[id] = words.storable(gymnasium.registry[id])


LISTENERS.append(_register)
for _entry in REGISTRY.items():
    _register(*_entry)
