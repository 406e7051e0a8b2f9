"""What a command was told: its flags, over any config file, with plugins' objects for their names."""

import argparse
import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from jaxstaghunt._core.documents import Section, as_name, parse_data, read_mapping
from jaxstaghunt._core.options import (
    Boolean,
    Check,
    Choice,
    ChoiceOrOwn,
    Integer,
    ListOf,
    Real,
    Word,
    checked,
    close_name,
    mapping,
    plain,
    refuse_unknown,
    subset,
    text,
)
from jaxstaghunt.cli.flags import ENVIRONMENT, POSITIONAL, Command, Flags, Settings, spelled, variations
from jaxstaghunt.game.maps import read_map, relative_to_file
from jaxstaghunt.runs.migrations import rename_config_keys
from jaxstaghunt.runs.plugins import Plugins

SORREL_SECTIONS = {"world", "model", "experiment", "probe_test"}
METAVARS = {Boolean: "[true|false]", Integer: "N", Real: "X", ListOf: "ITEM"}


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: Command) -> None:
        prog, description = f"jaxstaghunt {command.name}", command.summary
        super().__init__(prog, "%(prog)s [ARGUMENTS]", description, allow_abbrev=False)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # As in Python 3.14, `-1e3` is no flag.

    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}; see {self.prog} --help")


def parse(command: Command, words: Sequence[str]) -> dict[str, Any]:
    """Return the values of the flags that were given. They are checked later, by the library."""
    parser, flags = _Parser(command), command.flags
    for name, field in flags.items():
        names = name if name in POSITIONAL else spelled(name)
        parser.add_argument(names, default=argparse.SUPPRESS, **_declaration(name, field))
    given = vars(parser.parse_args(list(_in_one_spelling(words, flags))))
    return {name: _value(name, flags[name].metadata["check"], each) for name, each in given.items()}


def _declaration(name: str, field: dataclasses.Field) -> dict[str, Any]:
    """Return argparse's keywords for an option. Every flag gives a list of words."""
    check = field.metadata["check"]
    default = field.metadata["unset"] if field.default in (None, ()) else str(plain(field.default))
    metavar = METAVARS.get(type(check), name.split("_")[-1].upper())
    if name in POSITIONAL:
        metavar = name.upper()
    elif check in (variations, mapping):
        metavar = "NAME=JSON_LIST" if check is variations else "JSON"
    elif isinstance(check, Choice):
        metavar = "{" + ",".join(check.choices) + "}"
    return {
        "action": "extend" if name in ("vary", "plugin") else "store",
        "nargs": "*" if isinstance(check, ListOf) or check is variations else 1,
        "metavar": metavar,
        "help": (field.metadata["help"] + f" (default: {default})" * bool(default)).replace("%", "%%"),
    }


def _in_one_spelling(words: Sequence[str], flags: Flags) -> Iterator[str]:
    """Spell each flag with hyphens, and each switch with its value, so that it takes no word after it."""
    switches = {
        spelled(name) for name, field in flags.items() if isinstance(field.metadata["check"], Boolean)
    }
    known = ["--", "--help", *(spelled(name) for name in flags if name not in POSITIONAL)]
    for word, following in itertools.zip_longest(words, words[1:], fillvalue=""):
        name, equals, value = word.partition("=")
        flag = name.replace("_", "-")
        if not word.startswith("--"):
            yield word
        elif flag in switches and not equals and Word(following).truth is None:
            yield f"{flag}=true"
        elif flag.startswith("--no-") and not equals and (switch := flag.replace("no-", "", 1)) in switches:
            yield f"{switch}=false"
        else:
            refuse_unknown([flag], known, "flag")
            # After `--seeds=0`, argparse would take no more items. It also loses a value that is `--`.
            is_apart = value == "--" or (value and not value.startswith("-"))
            yield from (flag, value) if is_apart else (flag + equals + value,)


def _value(name: str, check: Check, words: list[str]) -> Any:
    """Read a flag's words. What is not text is YAML, which includes JSON."""
    if check is variations:
        return _variations(words)
    is_list = isinstance(check, ListOf) or name == "plugin"
    is_json_list = isinstance(check, ListOf) and name not in POSITIONAL and "".join(words).startswith("[")
    if (_is_verbatim(check) and not is_json_list) or check is read_map:
        return tuple(words) if is_list else words[0]
    read = partial(parse_data, source=spelled(name), has_lines=False)
    values = [None if word.lower() == "none" else read(word) for word in words]
    is_one_value = not is_list or (len(values) == 1 and isinstance(values[0], list))
    return values[0] if is_one_value else values


def _is_verbatim(check: Check) -> bool:
    """Tell whether an option is a path, a name or a choice, in which a word such as `none` stays text."""
    return check in (text, ListOf(text)) or isinstance(check, Choice)


def _variations(words: Sequence[str]) -> dict[str, Any]:
    lists: dict[str, Any] = {}
    for key, equals, values in (word.partition("=") for word in words):
        if not equals:
            raise ValueError(f"write NAME=JSON_LIST, such as stag_reward=[6,100], not {key}")
        if (name := as_name(key)) in lists:
            raise ValueError(f"vary: {name!r} is given twice")
        lists[name] = parse_data(values, f"the list of {name}", has_lines=False)
    return lists


# Config files


@contextlib.contextmanager
def with_config(flags: Flags, given: Settings) -> Iterator[Settings]:
    """Give this block the settings of any `--config`, with the flags that were given in front of them.

    A complaint starts with the name of its option. If that came from the file, its line is put in front.
    """
    config = _read_config(Path(given["config"]), flags) if "config" in given else Section()
    settings = {name: value for name, value in (config | dict(given)).items() if name != "config"}
    own = {name: field for name, field in flags.items() if not _is_checked_later(name, field)}
    try:
        yield settings | checked(own, subset(settings, own))
    except (ValueError, TypeError) as error:
        name = re.split(r"\W", str(error).removeprefix("unknown "), maxsplit=1)[0]
        name = "env" if name == "environment" else name
        with config.at(name) if name in config and name not in given else contextlib.nullcontext():
            raise


def _is_checked_later(name: str, field: dataclasses.Field) -> bool:
    """Tell whether an option is checked by `make`, or once the plugins have been imported."""
    return name in (*ENVIRONMENT, "plugin") or isinstance(field.metadata["check"], ChoiceOrOwn)


def _read_config(path: Path, flags: Flags) -> Section:
    if not (config := read_mapping(path)):
        raise ValueError(f"{path} holds no settings; write some in it, or leave out --config")
    rename_config_keys(config, flags)
    _refuse_sections(config, flags)
    for name, value in config.items():
        with config.at(name):
            if name == "plugin":
                raise ValueError("a config never imports code; give --plugin on the command line")
            refuse_unknown([name], [name for name in flags if name != "config"], "key")
        is_none = isinstance(value, Word) and value.lower() == "none"
        if is_none and not _is_verbatim(flags[name].metadata["check"]):
            config[name] = None
    if "map" in config:
        config["map"] = relative_to_file(path, config["map"])
    if isinstance(vary := config.get("vary"), dict) and isinstance(vary.get("map"), list):
        vary["map"] = [relative_to_file(path, source) for source in vary["map"]]
    return config


def _refuse_sections(config: Section, flags: Flags) -> None:
    sections = [name for name, value in config.items() if isinstance(value, Section) and name not in flags]
    if unknown := [name for name in sections if not close_name(name, flags)]:
        advice = f"configs are flat, so move the settings under {unknown[0]!r} to the top level"
        if SORREL_SECTIONS.intersection(sections):
            advice += "; for Sorrel's, see docs/sorrel.md first: six of its names mean something else here"
        with config.at(unknown[0]):
            raise ValueError(advice)


# Plugins


def with_plugins(flags: Flags, settings: Settings) -> Settings:
    """Import the plugins into the setting `plugin`, and turn words into their objects, except for players."""
    plugins = Plugins(settings.get("plugin", ()))

    def resolved(name: str, value: Any) -> Any:
        check = flags[name].metadata["check"] if name in flags else None
        if name == "rules" and value is not None:
            return [_named(name, plugins.rule, words) for words in ListOf(text)(name, value)]
        if name == "metrics" and value is not None:
            return {words: _named(name, plugins.get, words) for words in value}
        if isinstance(check, ChoiceOrOwn):
            return _named(name, partial(plugins.choice, check=check), value)
        return value

    result = {name: resolved(name, value) for name, value in settings.items()}
    if settings.get("vary"):
        result["vary"] = {
            name: [resolved(name, each) for each in values] if isinstance(values, list) else values
            for name, values in settings["vary"].items()
        }
    return result | {"plugin": plugins}


def _named(name: str, find: Callable[[str], object], words: str) -> object:
    try:
        return find(words)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name}: {error}") from None
