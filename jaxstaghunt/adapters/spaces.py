"""Specs as Gymnasium's spaces, and observations as the NumPy values that lie in them."""

import copy
import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jaxstaghunt._core.options import Boolean, Choice, OrNone
from jaxstaghunt.env import Env
from jaxstaghunt.observations import Board, Individual
from jaxstaghunt.observations.encoder import Spec

MISSION = "hunt stags and hares"
MAX_CATEGORIES = 256  # A wider scalar is an amount, which nobody would want one-hot.
MASK_KEYS = {"action_mask": "observation", "mask": "obs"}  # With the key that goes with each.


@dataclasses.dataclass(frozen=True)
class Presentation:
    """How one agent's observation is handed over: as the encoder gives it, or as a `flat` float vector."""

    env: Env
    flat: bool
    text: bool
    mask_key: str | None

    def __post_init__(self) -> None:
        for name in ("flat", "text"):
            object.__setattr__(self, name, Boolean()(name, getattr(self, name)))
        object.__setattr__(self, "mask_key", OrNone(Choice(*MASK_KEYS))("mask_key", self.mask_key))

    @property
    def constants(self) -> dict[str, str]:
        """The strings that these encoders' original games put in each observation."""
        if not self.text or not isinstance(self.layout, dict):
            return {}
        if isinstance(self.env.encoder, Individual):
            return {"mission": MISSION}
        return {"game_env": self.env.id} if isinstance(self.env.encoder, Board) else {}

    @functools.cached_property
    def layout(self) -> Any:
        """The space of each array in an observation, in the observation's structure."""
        specs = self.env.observation_spec
        if self.flat:
            example = jax.tree.map(lambda spec: jax.ShapeDtypeStruct(spec.shape, spec.dtype), specs)
            return unbounded(jax.eval_shape(self.env.flatten, example).shape)
        return jax.tree.map_with_path(self._space_of, specs)

    def space(self) -> spaces.Space:
        texts = {
            name: spaces.Text(len(text), charset="".join(sorted(set(text))))
            for name, text in self.constants.items()
        }
        own = _nested(copy.deepcopy(self.layout))  # Each space has a generator of its own.
        mask = spaces.Box(0, 1, (self.env.num_actions,), np.int8)
        return _nested(self._beside(spaces.Dict({**own, **texts}) if texts else own, mask))  # type: ignore[dict-item]

    def value(self, observation: Any, action_mask: Any, batch: int | None = None) -> Any:
        """Copies that the caller may keep and change."""
        values = jax.tree.map(functools.partial(_value, batch), self.layout, observation)
        texts = {name: text if batch is None else (text,) * batch for name, text in self.constants.items()}
        return self._beside(values | texts if texts else values, np.array(action_mask, np.int8))

    def _beside(self, observation: Any, mask: Any) -> Any:
        return {MASK_KEYS[self.mask_key]: observation, self.mask_key: mask} if self.mask_key else observation

    def _space_of(self, path: Any, spec: Spec) -> spaces.Space:
        is_board, dtype = isinstance(self.env.encoder, Board), spec.dtype
        if _is_category(spec) and not (is_board and path == (jax.tree_util.DictKey("step_count"),)):
            return spaces.Discrete(int(spec.high) + 1)
        if is_board and dtype == np.uint8 and np.all(spec.high == 255):
            dtype = np.int16  # Bytes from 0 to 255 would be taken for a picture, and stored as a JPEG.
        shape = spec.shape if self.text else spec.shape or (1,)  # Stable-Baselines3 needs an axis too.
        low, high = (np.broadcast_to(end, shape).astype(dtype) for end in (spec.low, spec.high))
        return spaces.Box(low, high, shape, dtype)


def unbounded(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _is_category(spec: Spec) -> bool:
    is_whole_scalar = not spec.shape and np.issubdtype(spec.dtype, np.integer)
    return bool(is_whole_scalar and spec.low == 0 and spec.high < MAX_CATEGORIES)


def _nested(layout: Any) -> spaces.Space:
    if isinstance(layout, spaces.Space):
        return layout
    return spaces.Dict({name: _nested(each) for name, each in layout.items()})


def _value(batch: int | None, space: Any, array: Any) -> Any:
    values = np.array(array, space.dtype).reshape(space.shape if batch is None else (batch, *space.shape))
    return values[()] if isinstance(space, spaces.Discrete) else values
