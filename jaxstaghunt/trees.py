"""The leaves of a pytree by name."""

from typing import Any

import jax


def named(tree: Any) -> dict[str, Any]:
    """Under names such as `actor/output/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}
