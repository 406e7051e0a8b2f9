"""Tools for pytrees: leaves by name, the classes of nodes, and compensated sums."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PyTree


def named_leaves(tree: PyTree) -> dict[str, Any]:
    """A tree's leaves by their paths, such as `actor/output/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def classes_in(structure: Any) -> tuple[type, ...]:
    """The classes of the nodes of a `PyTreeDef`, from the root down."""
    if (node := structure.node_data()) is None:
        return ()
    return node[0], *(each for child in structure.children() for each in classes_in(child))


class Sum(NamedTuple):
    """Kahan's compensated sum, of arrays or of pytrees of them.

    It stays right over long episodes. In plain float32, a million costs of 0.1 add up to 100,958.
    """

    total: PyTree
    excess: PyTree  # What rounding has added to the total. It is taken off the next term.

    def plus(self, term: PyTree) -> "Sum":
        term = jax.tree.map(jnp.subtract, term, self.excess)
        total = jax.tree.map(jnp.add, self.total, term)
        return Sum(total, jax.tree.map(lambda new, old, term: (new - old) - term, total, self.total, term))
