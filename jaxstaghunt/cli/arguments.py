"""From the words of a command line to the values of the flags that were given."""

import argparse
import contextlib
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import tyro

from jaxstaghunt._core.documents import as_name, parse_data
from jaxstaghunt._core.options import (
    Boolean,
    Choice,
    Integer,
    ListOf,
    Real,
    Word,
    mapping,
    plain,
    refuse_unknown,
    text,
)
from jaxstaghunt.game.maps import read_map

Flags = Mapping[str, dataclasses.Field]
POSITIONAL = ("players", "sources", "folders")


def variations(name: str, value: Any) -> Mapping[str, Any]:
    """The check of `vary`, whose flag takes words such as `stag_reward=[6,100]`."""
    return mapping(name, value)


def parse(command: str, description: str | None, flags: Flags, arguments: Sequence[str]) -> dict[str, Any]:
    """A flag that is not given is not in the result. Values are checked later, by the library."""
    plugins, arguments = _plugins_apart(arguments)
    arguments = list(_with_switches_spelled_out(_with_vary_once(arguments), flags))
    named = [
        argument.partition("=")[0].replace("_", "-") for argument in arguments if argument.startswith("--")
    ]
    refuse_unknown(
        named, ["--", "--help", *(spelled(name) for name in flags if name not in POSITIONAL)], "flag"
    )
    fields = [(name, _annotation(name, field), None) for name, field in flags.items()]
    with _one_line_errors(command):
        parsed: Any = tyro.cli(
            dataclasses.make_dataclass("Flags", fields),
            prog=f"jaxstaghunt {command}",
            description=description,
            args=arguments,
        )
    given = {name: words for name, words in vars(parsed).items() if words is not None}
    values = {name: _value(name, flags[name].metadata["check"], words) for name, words in given.items()}
    return values | ({"plugin": plugins} if plugins else {})


def spelled(name: str) -> str:
    return "--" + name.replace("_", "-")


@contextlib.contextmanager
def _one_line_errors(command: str) -> Iterator[None]:
    """tyro draws a box round its complaint, and exits."""
    with contextlib.redirect_stderr(io.StringIO()) as box:
        try:
            yield
        except SystemExit as stop:
            if not stop.code:
                raise
            lines = (line.strip("│| ") for line in re.sub(r"\x1b\[[\d;]*m", "", box.getvalue()).splitlines())
            words = [line.rstrip(".") for line in lines if re.match(r"\w", line) and "--help" not in line]
            raise ValueError(f"{''.join(words[-1:])}; see jaxstaghunt {command} --help") from None


def _annotation(name: str, field: dataclasses.Field) -> Any:
    check = field.metadata["check"]
    constructor = tyro.constructors.PrimitiveConstructorSpec(
        nargs="*" if isinstance(check, ListOf) or check is variations else 1,
        metavar=_metavar(name, check),
        instance_from_str=tuple,
        is_instance=lambda _: True,
        str_from_instance=lambda _: ["unset"],
    )
    hint = "" if field.default in (None, ()) else f"(default: {plain(field.default)})"
    described = tyro.conf.arg(help=field.metadata["help"], help_behavior_hint=hint)
    return Annotated[Any, constructor, described, *([tyro.conf.Positional] if name in POSITIONAL else [])]


def _metavar(name: str, check: Any) -> str:
    if name in POSITIONAL:
        return f"{name.upper()[:-1]} ..."
    if check in (variations, mapping):
        return "NAME=JSON_LIST" if check is variations else "JSON"
    if isinstance(check, Choice):
        return "{" + ",".join(check.choices) + "}"
    by_check = {Boolean: "[true|false]", Integer: "N", Real: "X", ListOf: "[ITEM ...]"}
    return by_check.get(type(check), name.split("_")[-1].upper())


def is_verbatim(check: Any) -> bool:
    """Paths, names and choices, such as `none`, stay text."""
    return check in (text, ListOf(text)) or isinstance(check, Choice)


def _value(name: str, check: Any, words: tuple[str, ...]) -> Any:
    """What is not text is YAML, which includes JSON."""
    if check is variations:
        return _variations(words)
    is_json_list = isinstance(check, ListOf) and name not in POSITIONAL and "".join(words).startswith("[")
    if (is_verbatim(check) and not is_json_list) or check is read_map:
        return words if isinstance(check, ListOf) else words[0]
    values = [
        None if word.lower() == "none" else parse_data(word, spelled(name), has_lines=False) for word in words
    ]
    if isinstance(check, ListOf):
        is_whole_list = len(values) == 1 and isinstance(values[0], list)
        return values[0] if is_whole_list else values
    return values[0]


def _variations(words: Sequence[str]) -> dict[str, Any]:
    lists: dict[str, Any] = {}
    for key, equals, values in (word.partition("=") for word in words):
        if not equals:
            raise ValueError(f"write NAME=JSON_LIST, such as stag_reward=[6,100], not {key}")
        if (name := as_name(key)) in lists:
            raise ValueError(f"vary: {name!r} is given twice")
        lists[name] = parse_data(values, f"the list of {name}", has_lines=False)
    return lists


def _with_switches_spelled_out(arguments: Sequence[str], flags: Flags) -> Iterator[str]:
    """Accept `--x` and `--no-x` beside `--x true` and `--x false`."""
    switches = {name for name, field in flags.items() if isinstance(field.metadata["check"], Boolean)}
    for argument, following in itertools.zip_longest(arguments, arguments[1:], fillvalue=""):
        name = argument[2:].replace("-", "_") if argument.startswith("--") else ""
        if name in switches and Word(following).truth is None:
            yield f"{argument}=true"
        elif name.startswith("no_") and name[3:] in switches:
            yield f"--{name[3:]}=false"
        else:
            yield argument


def _plugins_apart(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """`--plugin` takes one word, and may be repeated."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--plugin", action="append", default=[])
    try:
        found, rest = parser.parse_known_args(arguments)
    except argparse.ArgumentError:
        raise ValueError("--plugin needs a .py file or the name of a module") from None
    return found.plugin, rest


def _with_vary_once(arguments: Sequence[str]) -> list[str]:
    """`--vary` may be repeated, and tyro would keep only the last."""
    rest, varied, is_in_vary = [], [], False
    for argument in arguments:
        flag, _, attached = argument.partition("=")
        is_in_vary = flag == "--vary" or (is_in_vary and not argument.startswith("-"))
        if not is_in_vary:
            rest.append(argument)
        elif argument != "--vary":
            varied.append(attached if flag == "--vary" else argument)
    return [*rest, "--vary", *varied] if varied else rest
