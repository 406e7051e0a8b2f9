"""What a pytree holds: its leaves by name, and the classes of its nodes."""

from typing import Any

import jax


def named(tree: Any) -> dict[str, Any]:
    """Under names such as `actor/output/kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def classes_in(structure: Any) -> tuple[type, ...]:
    """Of a `PyTreeDef`, from the root down."""
    if (node := structure.node_data()) is None:
        return ()
    return node[0], *(each for child in structure.children() for each in classes_in(child))
