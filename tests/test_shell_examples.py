"""Every shell example of the manual passes the real parsers, and those of the first page run."""

import argparse
import ast
import importlib
import json
import re
import shlex
import sys
from unittest import mock

import pytest

import jaxstaghunt as jsh
from jaxstaghunt import cli
from jaxstaghunt._core.options import ChoiceOrOwn, subset
from jaxstaghunt.cli.flags import ENVIRONMENT
from jaxstaghunt.cli.settings import parse, with_config, with_plugins
from tests.manual import PAGES, ROOT, inline_commands, python_blocks, shell_lines

SCRIPTS = {"study": "studies", "benchmark": "benchmarks"}
DEFINITIONS = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef


class Parsed(Exception):
    """A script has read its arguments, and is stopped before it starts work."""


def check_script(module, words):
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse_args(parser, words)
        raise Parsed

    with mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop), pytest.raises(Parsed):
        importlib.import_module(module).main()


def check_command(name, words):
    """Read the flags, any config and any plugin as the command does, and make the game."""
    command = cli.COMMANDS[name]
    with with_config(command.flags, parse(command, [word for word in words if word != "--help"])) as given:
        settings = with_plugins(command.flags, given)
        for flag, value in subset(settings, command.flags).items():
            if isinstance(check_value := command.flags[flag].metadata["check"], ChoiceOrOwn):
                check_value(flag, value)
        jsh.make(settings.get("env", "StagHunt-v0"), **subset(settings, ENVIRONMENT))


def check(words, pytest_parser):
    match words:
        case [variable, *rest] if re.match(r"[A-Z_]+=", variable):
            check(rest, pytest_parser)
        case ["srun", *rest]:
            check(rest[rest.index("jaxstaghunt") :], pytest_parser)
        case ["pip", *_] | ["./run", "lint"] | ["./run", "docs"] | ["./run", "docs", "serve"]:
            pass  # `.ci/installs` and `test_run_script.py` try these.
        case ["./run", "test", *rest]:
            paths = pytest_parser.parse(rest).file_or_dir
            assert all(any(ROOT.glob(path)) for path in paths)
        case ["./run", "study" | "benchmark" as kind, name, *rest]:
            check_script(f"{SCRIPTS[kind]}.{name}", rest)
        case ["python", "-m", module, *rest]:
            check_script(module, rest)
        case ["./run" | "jaxstaghunt", name, *rest]:
            check_command(name, rest)
        case _:
            raise ValueError(f"no parser is known for {words[0]}")


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """An empty working directory, with the folders from which examples take their configs."""
    monkeypatch.chdir(tmp_path)
    for name in ("studies", "jaxstaghunt"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if shell_lines(page) or inline_commands(page)], ids=lambda page: page.name
)
def test_the_examples_parse(page, clone, pytestconfig):
    lines = shell_lines(page)
    assert bool(lines) == bool(re.search(r"```(sh|bash|shell|console)", page.read_text(encoding="utf-8")))
    statements = ast.parse("".join(python_blocks(page))).body
    definitions = (ast.unparse(each) for each in statements if isinstance(each, DEFINITIONS))
    (clone / "mine.py").write_text("\n".join(definitions))  # The plugin that the page tells you to save.
    for words in lines + inline_commands(page):
        print(shlex.join(words))  # The last line of a failure's output is the culprit.
        check(words, pytestconfig._parser)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("jaxstaghunt train --total-stpes 5", "unknown flag"),
        ("jaxstaghunt score --preset quick", "unknown flag"),
        ("./run train --preset quik", "preset"),
        ("./run train --env StagHunt-Pear-v0", "unknown environment"),
        ("srun -N 2 jaxstaghunt train --reward envious", "reward"),
        ("JAX_PLATFORMS=cpu ./run train --rules 'Talk(wrods=2)'", "wrods"),
        ("./run study stakes --sedes 1", "unrecognized arguments"),
        ("./run benchmark costs --quick", "unrecognized arguments"),
        ("./run test --sedes 20", "unrecognized arguments"),
        ("jaxstag train", "no parser"),
    ],
)
def test_a_wrong_example_fails(line, complaint, pytestconfig, capsys):
    with pytest.raises((ValueError, TypeError, SystemExit, pytest.UsageError)) as caught:
        check(shlex.split(line), pytestconfig._parser)
    assert complaint in str(caught.value) + capsys.readouterr().err


def test_the_first_page_runs(clone, monkeypatch):
    small = {
        "train": "--total-steps 32 --num-envs 2 --rollout-length 8 --minibatches 1 --max-turns 8",
        "score": "--episodes 8",
        "render": "--max-turns 8",
        "play": "--max-turns 8",
    }
    monkeypatch.setattr("jaxstaghunt.cli.training.DEFAULT_EPISODES", 8)
    (clone / "keys").write_text("w q")
    with (clone / "keys").open() as keys:
        monkeypatch.setattr(sys, "stdin", keys)
        for _, name, *words in shell_lines(ROOT / "docs" / "start.md"):
            assert cli.main([name, *words, *small.get(name, "").split()]) == 0, (name, *words)

    conditions = json.loads((clone / "scores.json").read_text())["conditions"]
    assert [len(each["scenarios"]) for each in conditions] == [12, 12]
    pictures = ["stags.gif", "let_down.gif", "scores.png", "runs/selfish/episode.gif"]
    assert all((clone / name).stat().st_size > 1000 for name in pictures)
