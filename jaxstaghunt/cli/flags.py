"""Flags, made from the library's own declarations of options.

A flag that is not given overrides nothing. Values are checked by the library, so a flag, a config
file and a keyword accept the same things and refuse them in the same words.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import tyro

from jaxstaghunt.files.reading import parse_data, read_mapping
from jaxstaghunt.game.maps import is_path, read_map
from jaxstaghunt.game.parameters import Game
from jaxstaghunt.observations import ENCODERS, OWNERS
from jaxstaghunt.options import (
    SEED,
    Boolean,
    Choice,
    Integer,
    ListOf,
    Real,
    checked,
    mapping,
    option,
    options_of,
    plain,
    refuse_unknown,
    take,
    text,
)
from jaxstaghunt.registry import DEFAULT_ID, REGISTRY

Flags = Mapping[str, dataclasses.Field]


def _encoder_flag(name: str) -> dataclasses.Field:
    """Encoders may share an option's name, each with its own default."""
    fields = {owner: options_of(ENCODERS[owner])[name] for owner in OWNERS[name]}
    defaults = ", ".join(f"{owner}: {plain(field.default)}" for owner, field in fields.items())
    first = fields[OWNERS[name][0]].metadata
    return option(None, first["check"], f"{first['help']} ({defaults})")


COMMON: Flags = {
    "env": option(DEFAULT_ID, text, f"one of {', '.join(REGISTRY)}"),
    "config": option(None, text, "YAML or JSON file of these flags; a flag beats the file"),
    "seed": option(0, SEED, "seed of all randomness"),
    "json": option(False, Boolean(), "print one JSON object on standard output"),
}
ENVIRONMENT: Flags = {
    **options_of(Game),
    "observation": option("onehot", Choice(*ENCODERS), "what agents see"),
    **{name: _encoder_flag(name) for name in OWNERS},
}


def parse(command: str, description: str | None, flags: Flags, arguments: Sequence[str]) -> dict[str, Any]:
    """The settings that were given, by flag or in the config file, under the library's names."""
    fields = [(name, _annotation(name, field), _UNSET) for name, field in flags.items()]
    parsed: Any = tyro.cli(
        dataclasses.make_dataclass("Flags", fields),
        prog=f"jaxstaghunt {command}",
        description=description,
        args=list(_with_switches_spelled_out(_with_vary_once(arguments), flags)),
    )
    given = {name: value for name, value in vars(parsed).items() if value is not _UNSET}
    settings = _read_config(Path(given.pop("config")), flags) | given if "config" in given else given
    own = {name: field for name, field in flags.items() if name not in ENVIRONMENT}  # `make` checks the rest.
    return settings | checked(own, take(settings, own))


class _Unset:
    """The default of every flag, since None is a value that a flag can give."""


_UNSET = _Unset()


def _annotation(name: str, field: dataclasses.Field) -> Any:
    check = field.metadata["check"]
    constructor = tyro.constructors.PrimitiveConstructorSpec(
        nargs="*" if isinstance(check, ListOf) or check is variations else 1,
        metavar=_metavar(name, check),
        instance_from_str=partial(_value, check),
        is_instance=lambda _: True,
        str_from_instance=lambda _: ["unset"],
    )
    hint = "" if field.default in (None, ()) else f"(default: {plain(field.default)})"
    described = tyro.conf.arg(help=field.metadata["help"], help_behavior_hint=hint)
    markers = [tyro.conf.Positional] if name == "folder" else []
    return Annotated[Any, constructor, described, *markers]


def _metavar(name: str, check: Any) -> str:
    if check in (variations, mapping):
        return "NAME=JSON_LIST" if check is variations else "JSON"
    if isinstance(check, Choice):
        return "{" + ",".join(check.words) + "}"
    by_check = {Boolean: "[true|false]", Integer: "N", Real: "X", ListOf: "[ITEM ...]"}
    return by_check.get(type(check), name.split("_")[-1].upper())


def _value(check: Any, words: list[str]) -> Any:
    """Paths, names and choices, such as `none`, stay text. The rest is YAML, which includes JSON."""
    if check in (text, read_map) or isinstance(check, Choice):
        return words[0]
    if check is variations:
        return tuple(words)
    values = [None if word.lower() == "none" else parse_data(word, "the value") for word in words]
    if isinstance(check, ListOf):
        is_whole_list = len(values) == 1 and isinstance(values[0], list)
        return values[0] if is_whole_list else values
    return values[0]


def _with_switches_spelled_out(arguments: Sequence[str], flags: Flags) -> Iterator[str]:
    """Accept `--x` and `--no-x` beside `--x true` and `--x false`."""
    switches = {name for name, field in flags.items() if isinstance(field.metadata["check"], Boolean)}
    for argument, following in itertools.zip_longest(arguments, arguments[1:], fillvalue=""):
        name = argument[2:].replace("-", "_") if argument.startswith("--") else ""
        if name in switches and following.lower() not in ("true", "false", "yes", "no", "on", "off"):
            yield f"{argument}=true"
        elif name.startswith("no_") and name[3:] in switches:
            yield f"--{name[3:]}=false"
        else:
            yield argument


def variations(name: str, value: Any) -> dict[str, Any]:
    """The check of `vary`: a dict, or words from the command line. Its names may be spelt as flags are."""
    if isinstance(value, tuple):
        return _read_variations(value)
    return _by_name(mapping(name, value).items(), name)


def _read_variations(words: Sequence[str]) -> dict[str, Any]:
    pairs = [word.partition("=") for word in words]
    for name, equals, _ in pairs:
        if not equals:
            raise ValueError(f"write NAME=JSON_LIST, such as stag_reward=[6,100], not {name}")
    return _by_name(((name, parse_data(values, f"the list of {name}")) for name, _, values in pairs), "vary")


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


def _by_name(pairs: Iterable[tuple[Any, Any]], source: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        name = str(key).replace("-", "_")
        if name in values:
            raise ValueError(f"{source}: {name!r} is given twice")
        values[name] = value
    return values


def _read_config(path: Path, flags: Flags) -> dict[str, Any]:
    settings = _by_name(read_mapping(path).items(), path)
    refuse_unknown(settings, [name for name in flags if name != "config"], f"key in {path}:")

    def beside_config(source: Any) -> Any:
        return path.parent / source if isinstance(source, str) and is_path(source) else source

    if "map" in settings:
        settings["map"] = beside_config(settings["map"])
    if isinstance(vary := settings.get("vary"), dict) and isinstance(vary.get("map"), list):
        vary["map"] = list(map(beside_config, vary["map"]))
    return settings
