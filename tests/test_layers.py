"""Imports run downwards only."""

import ast
from pathlib import Path

import pytest

import jaxstaghunt

ROOT = Path(jaxstaghunt.__file__).parent
LAYERS = [
    "extras", "options", "files", "game", "observations", "env", "vector", "registry", "__init__",
    "render", "policies", "mappo", "adapters", "analysis", "cli", "__main__",
]  # fmt: skip


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda path: str(path.relative_to(ROOT)))
def test_a_module_imports_only_from_its_own_layer_and_below(path):
    layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for package, *rest in (name.split(".") for name in imports(path)):
        assert package != "jaxstaghunt" or rest[0] in allowed
        assert package != "tyro" or layer == "cli"
