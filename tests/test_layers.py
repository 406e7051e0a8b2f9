"""Imports run downwards only, and each layer keeps to its job."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import jaxstaghunt
from docs.surface import surface

ROOT = Path(jaxstaghunt.__file__).parent
LAYERS = [
    "_core", "game", "observations", "rule", "channels", "env", "vector", "registry", "rules",
    "render", "acting", "training", "learners", "runs", "policies", "mappo", "iqn", "custom",
    "__init__", "adapters", "analysis", "cli", "__main__",
]  # fmt: skip
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in sorted(ROOT.rglob("*.py"))
}


def in_layers(*layers):
    return [path for name, path in MODULES.items() if name.split(".")[1] in layers]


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
        assert package != "jaxstaghunt" or (rest[0] in allowed if rest else layer == "rules")


def test_no_import_runs_in_a_circle_within_a_package():
    def modules_imported(path):
        return {
            found for name in imports(path) for found in (name, name.rpartition(".")[0]) if found in MODULES
        }

    graph = {name: modules_imported(path) for name, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_the_shipped_rules_use_public_names_only():
    public = {part.partition("(")[0] for parts in surface().values() for part in parts} | set(
        jaxstaghunt.__all__
    )
    for path in set(in_layers("rules")) - {ROOT / "rules" / "__init__.py"}:
        assert {name for name in imports(path) if name.startswith("jaxstaghunt")} == {"jaxstaghunt"}
        assert set(re.findall(r"\b(?:jsh|env|state)\.(\w+)", path.read_text())) <= public


def test_only_the_table_of_learners_names_one():
    for path in in_layers("training", "runs", "adapters", "analysis", "cli"):
        assert not [
            name for name in imports(path) if name.startswith(("jaxstaghunt.mappo", "jaxstaghunt.iqn"))
        ], path


def test_an_algorithm_touches_no_file_signal_or_host():
    for path in (path for path in in_layers("training", "mappo", "iqn") if path.name != "__init__.py"):
        for name in imports(path):
            assert not name.startswith(
                (
                    "os",
                    "pathlib",
                    "signal",
                    "jaxstaghunt.runs",
                    "jaxstaghunt._core.documents",
                    "jaxstaghunt._core.files",
                )
            ), path


def test_nothing_outside_the_game_reads_its_packed_words():
    for path in set(MODULES.values()) - set(in_layers("game")):
        assert not [name for name in imports(path) if name.startswith("jaxstaghunt.game.cells")], path
        reads = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute))
        assert {ast.unparse(node) for node in reads if node.attr == "words"} <= {"self.words"}, path
