"""Means with their uncertainty."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit


def mean_with_interval(samples: ArrayLike) -> tuple[float, list[float]]:
    """The mean of independent samples, and its 95 % Student's t interval."""
    values = np.asarray(samples, np.float64)
    mean = float(values.mean())
    margin = float(stdtrit(values.size - 1, 0.975) * values.std(ddof=1) / np.sqrt(values.size))
    return mean, [mean - margin, mean + margin]
