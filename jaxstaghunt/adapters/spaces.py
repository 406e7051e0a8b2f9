"""Specs as Gymnasium's spaces, and observations as the NumPy values that lie in them."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from jaxstaghunt.env import Env
from jaxstaghunt.observations import Board, Individual
from jaxstaghunt.observations.specs import Spec
from jaxstaghunt.options import Boolean

MISSION = "hunt stags and hares"
MAX_CATEGORIES = 256  # A wider scalar is an amount, which nobody would want one-hot.


@dataclasses.dataclass(frozen=True)
class Presentation:
    """How one agent's observation is handed over: as the encoder gives it, or as a `flat` float vector."""

    env: Env
    flat: bool
    text: bool

    def __post_init__(self) -> None:
        for name in ("flat", "text"):
            object.__setattr__(self, name, Boolean()(name, getattr(self, name)))

    @property
    def constants(self) -> dict[str, str]:
        """The strings that these encoders' original games put in each observation."""
        if self.flat or not self.text:
            return {}
        if isinstance(self.env.encoder, Individual):
            return {"mission": MISSION}
        return {"game_env": self.env.id} if isinstance(self.env.encoder, Board) else {}

    @functools.cached_property
    def specs(self) -> Any:
        """Without text, an amount that is a scalar gets an axis, which Stable-Baselines3 needs too."""

        def with_axis(spec: Spec) -> Spec:
            is_kept = self.text or spec.shape or _is_category(spec)
            return spec if is_kept else dataclasses.replace(spec, shape=(1,))

        return jax.tree.map(with_axis, self.env.observation_spec)

    def space(self) -> spaces.Space:
        specs = self.env.observation_spec if self.flat else self.specs
        if self.flat:
            example = jax.tree.map(lambda spec: jax.ShapeDtypeStruct(spec.shape, spec.dtype), specs)
            return unbounded(jax.eval_shape(self.env.flatten, example).shape)
        texts = {
            name: spaces.Text(len(text), charset="".join(sorted(set(text))))
            for name, text in self.constants.items()
        }
        return spaces.Dict({**_space(specs), **texts}) if texts else _space(specs)  # type: ignore[dict-item]

    def value(self, observation: Any, batch: int | None = None) -> Any:
        """Copies that the caller may keep and change."""
        if self.flat:
            return np.array(observation)
        values = jax.tree.map(functools.partial(_value, batch), self.specs, observation)
        texts = {name: text if batch is None else (text,) * batch for name, text in self.constants.items()}
        return values | texts if texts else values


def unbounded(shape: tuple[int, ...]) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _is_category(spec: Spec) -> bool:
    is_whole_scalar = not spec.shape and np.issubdtype(spec.dtype, np.integer)
    return bool(is_whole_scalar and spec.low == 0 and spec.high < MAX_CATEGORIES)


def _space(spec: Any) -> spaces.Space:
    if not isinstance(spec, Spec):
        return spaces.Dict({name: _space(each) for name, each in spec.items()})
    if _is_category(spec):
        return spaces.Discrete(int(spec.high) + 1)
    low, high = (np.broadcast_to(end, spec.shape).astype(spec.dtype) for end in (spec.low, spec.high))
    return spaces.Box(low, high, spec.shape, spec.dtype)


def _value(batch: int | None, spec: Spec, array: Any) -> Any:
    if _is_category(spec):
        return np.array(array, np.int64)[()]
    return np.array(array).reshape(spec.shape if batch is None else (batch, *spec.shape))
