"""The shape, dtype and bounds of an array."""

import dataclasses
import math
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Spec:
    """`low` and `high` are inclusive, and broadcast to `shape`."""

    shape: tuple[int, ...]
    dtype: Any
    low: float | np.ndarray
    high: float | np.ndarray

    @property
    def size(self) -> int:
        return math.prod(self.shape)
