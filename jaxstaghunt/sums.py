"""Running sums that stay right over long episodes. In float32, a million costs of 0.1 add up to 100,958."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class Sum(NamedTuple):
    """Kahan's compensated sum, of arrays or of pytrees of them."""

    total: Any
    excess: Any  # What rounding has added to the total. It is taken off the next term.

    @classmethod
    def of_nothing(cls, like: Any) -> "Sum":
        zeros = jax.tree.map(jnp.zeros_like, like)
        return cls(zeros, zeros)

    def plus(self, term: Any) -> "Sum":
        term = jax.tree.map(jnp.subtract, term, self.excess)
        total = jax.tree.map(jnp.add, self.total, term)
        return Sum(total, jax.tree.map(lambda new, old, term: (new - old) - term, total, self.total, term))
